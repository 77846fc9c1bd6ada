"""The manual agrees with the code, and with itself."""

import re

import pytest

from tests.support.manual import DOCS
from tests.unit.docs.references import PAGES, REFERENCE

README = DOCS.parent / "README.md"
MANUAL = sorted([*DOCS.parent.glob("*.md"), *DOCS.rglob("*.md")])


def prose(page):
    return re.sub(r"^ *```.*?^ *```", "", page.read_text(), flags=re.DOTALL | re.MULTILINE)


def links(page):
    return [link for link in re.findall(r"\]\(([^)]+)\)", prose(page)) if "://" not in link]


def anchors(page):
    headings = re.findall(r"^#+ (.+)", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("name", PAGES)
def test_the_references_are_current(name):
    assert (REFERENCE / name).read_text() == PAGES[name](), "Run: ./run generate"


def test_every_link_leads_somewhere():
    found = [(page, link) for page in MANUAL for link in links(page)]

    assert found
    assert [(page.name, link) for page, link in found if not leads_somewhere(page, link)] == []


def test_the_readme_lists_every_page():
    listed = {link.partition("#")[0] for link in links(README)}

    assert {str(page.relative_to(DOCS.parent)) for page in MANUAL} - listed == {"README.md"}
