"""Users' text, made safe for each place that it goes to. Jinja escapes it for HTML."""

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
    """A leading apostrophe stops a spreadsheet from running the cell as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def for_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text.translate(LATEX))


def for_file(number: int, name: str) -> str:
    """The number keeps apart the names that differ only in what a file name cannot hold."""
    words = re.findall(r"[a-z0-9]+", name.lower())
    return "-".join([str(number), *words])[:40].rstrip("-")
