"""The programs of the manual: as it shows them today, and as the first release showed them.

released/ has that release's pages, and what its commands generated for the plugin of extending.md. Users have
copied them, so they must keep working, and none is ever edited.
"""

import re
from pathlib import Path

import pytest

DOCS = Path(__file__).parents[2] / "docs"
RELEASED = Path(__file__).with_name("released")


def editions(page, extract, was=None):
    """What `extract` finds in each edition of the page, as parameters: one, while both are the same."""
    pages = DOCS / page, RELEASED / (was or Path(page).name)
    return both(*(extract(each.read_text()) for each in pages))


def both(today, released):
    if today == released:
        return [pytest.param(today, id="unchanged")]
    return [pytest.param(today, id="today"), pytest.param(released, id="released", marks=pytest.mark.repeat)]


def block(language, under=""):
    """Finds the first block in that language, after a heading if one is given."""

    def extract(page):
        return re.search(rf"^#+ {under}.*?^```{language}\n(.*?)^```", page, re.DOTALL | re.MULTILINE)[1]

    return extract
