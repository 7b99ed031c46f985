"""Escaping users' text for CSV, LaTeX and file names. Jinja escapes it for HTML."""

import re

LATEX = str.maketrans(
    {character: "\\" + character for character in "#$%&_{}"}
    # After the `\\` that ends a row, a bare `[` or `*` would be read as its argument.
    | {character: "{" + character + "}" for character in "[]*`"}
    | {
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "±": r"$\pm$",
    }
)


def for_csv(text: str) -> str:
    """Prefix an apostrophe where a spreadsheet would run the cell as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(LATEX))


def for_file(number: int, name: str) -> str:
    """Return a safe file name. The number separates names that would otherwise become the same."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return "-".join([str(number), *words])[:40].rstrip("-")
