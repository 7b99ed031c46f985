"""The manual's links lead somewhere, and its examples use real commands and flags."""

import re
import shlex
from pathlib import Path

import pytest
import typer.main

from reelkeep.cli.app import app

ROOT = Path(__file__).parents[1]
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
CODE_BLOCK = re.compile(r"^```.*?^```", re.DOTALL | re.MULTILINE)
COMMAND_LINE = re.compile(r"(?:^|-m )reelkeep (.+)", re.MULTILINE)

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


@each_page
def test_links_and_anchors_resolve(page):
    links = re.findall(r"\]\(([^):]+)\)", prose(page))  # An address with a scheme has a colon.
    assert [link for link in links if not resolves(link, page)] == []


@each_page
def test_examples_use_real_commands_and_flags(page, reelkeep):
    code = "\n".join(CODE_BLOCK.findall(page.read_text("utf-8"))).replace("\\\n", " ")
    for line in COMMAND_LINE.findall(code):
        name, *arguments = shlex.split(line, comments=True)
        command = reelkeep.get_command(None, name)
        assert command, line
        flags = {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        assert {word for word in arguments if word.startswith("--")} <= {*flags, "--help"}, line


@pytest.fixture(scope="module")
def reelkeep():
    return typer.main.get_command(app)


def prose(page):
    return CODE_BLOCK.sub("", page.read_text("utf-8"))


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def anchors(page):
    """Return the headings as GitHub spells them in links."""
    headings = re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
