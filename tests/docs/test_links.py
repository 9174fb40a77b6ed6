"""Links in the manual, and mentions of it in the sources, lead to pages and headings that exist."""

import re

import pytest

from harness import ROOT

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = sorted(ROOT.glob("*.md")) + MANUAL


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.M | re.S)


def links(page):
    """The file and the anchor of each link within the repository."""
    found = re.findall(r"[\w`+]\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(page))
    return [((page.parent / path).resolve() if path else page, anchor) for path, anchor in found]


def anchors(page):
    """As GitHub derives them from the headings."""
    headings = re.findall(r"^#+ (.*)$", prose(page), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in links(page):
        assert target.exists(), target
        assert not anchor or anchor in anchors(target), f"{target.name}#{anchor}"


def test_the_readme_links_every_page():
    assert set(MANUAL) - {target for target, _ in links(ROOT / "README.md")} == set()


def test_sources_name_pages_that_exist():
    folders = ("include", "tools", "examples", "scripts")
    files = [path for folder in folders for path in (ROOT / folder).rglob("*")]
    text = "".join(path.read_text() for path in files if path.suffix in (".hpp", ".cpp", ".py"))
    named = set(re.findall(r"(?<![\w/])docs/[\w-]+\.md", text))
    assert named and {name for name in named if not (ROOT / name).exists()} == set()
