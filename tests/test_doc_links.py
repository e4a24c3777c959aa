"""The documentation's links lead somewhere, and the README leads to every page."""

import re
from urllib.parse import unquote, urlsplit

import pytest
from helpers import ROOT
from markdown_it import MarkdownIt

MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [*sorted(ROOT.glob("*.md")), *MANUAL, ROOT / "hbase_schema/README.md"]


def tokens_of(page):
    return MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))


def relative_links(page):
    """Yield the path and the anchor of each link and image that stays in the repository."""
    for block in tokens_of(page):
        for token in block.children or ():
            if token.type in ("link_open", "image"):
                url = urlsplit(token.attrGet("href") or token.attrGet("src"))
                if not url.scheme:
                    path = page.parent / unquote(url.path) if url.path else page
                    yield path.resolve(), unquote(url.fragment)


def anchors_of(page):
    """Return the anchors that GitHub gives to a page's headings."""
    tokens = tokens_of(page)
    headings = [tokens[number + 1].content for number, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    return [
        (path.name, anchor)
        for path, anchor in relative_links(page)
        if not path.exists() or (anchor and anchor not in anchors_of(path))
    ]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_and_anchors_exist(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    (tmp_path / "other.md").write_text("## Time, and `rate`\n\n```sh\n# comment\n```\n")
    page = tmp_path / "page.md"
    page.write_text(
        "# Top\n\n[fine](#top) [fine](other.md#time-and-rate) `[code](none.md)` ![image](gone.png)\n\n"
        "| table |\n|---|\n| [own page](#bottom) [no heading](other.md#comment) |\n"
    )
    assert broken_links(page) == [("gone.png", ""), ("page.md", "bottom"), ("other.md", "comment")]


def test_the_readme_links_every_page():
    linked = {path for path, _ in relative_links(ROOT / "README.md")}
    assert [page.name for page in [*MANUAL, ROOT / "CONTRIBUTING.md"] if page.resolve() not in linked] == []
