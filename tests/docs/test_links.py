"""Every link in the manual leads to a file, and to a heading in it."""

import re
from urllib.parse import unquote, urlsplit

import pytest

from tests.docs.pages import PAGES, ROOT, inline_code, name, prose


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_broken(page, link):
    url = urlsplit(link)
    if url.scheme:
        return False
    target = page.parent / unquote(url.path) if url.path else page
    return not target.exists() or (bool(url.fragment) and url.fragment not in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_its_links_lead_somewhere(page):
    links = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    assert [link for link in links if is_broken(page, link)] == []


def test_a_missing_page_or_heading_is_noticed():
    links = ["jobs.md#phases", "jobs.md#nowhere", "nowhere.md", "#nowhere"]
    assert [is_broken(ROOT / "docs/up.md", link) for link in links] == [False, True, True, True]


def test_the_readme_leads_to_every_page():
    readme = (ROOT / "README.md").read_text(encoding="utf-8")
    assert [name(page) for page in ROOT.glob("docs/*.md") if f"]({name(page)}" not in readme] == []


def test_the_files_that_the_architecture_page_names_exist():
    """It names them from the nearest folder that its reader has in mind."""
    there = [f"/{name(path)}/" for top in ("src", "tests", "scripts") for path in (ROOT / top).rglob("*")]
    named = [code for code in inline_code(ROOT / "docs/architecture.md") if re.fullmatch(r"[\w/]+(\.py|\.sh|/)", code)]
    assert [code for code in named if not any(f"/{code.rstrip('/')}/" in path for path in there)] == []
