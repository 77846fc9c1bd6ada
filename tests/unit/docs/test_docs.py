"""The manual agrees with the code, and with itself."""

import re
from importlib.metadata import version

import pytest
from typer.testing import CliRunner

from controller.cli.main import app
from tests.support.manual import DOCS
from tests.unit.docs.references import PAGES, REFERENCE, commands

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


def test_every_page_that_the_source_names_exists():
    folders = "controller", "baryon_plugins", "node_shim", "benchmarks", "chaos", "stack", "deploy"
    files = [path for name in folders for path in (DOCS.parent / name).rglob("*.*") if path.suffix != ".pyc"]
    source = b"".join(path.read_bytes() for path in files if path.is_file())
    named = set(re.findall(rb"docs/[\w/-]+\.md", source))

    assert named
    assert [page for page in named if not (DOCS.parent / page.decode()).exists()] == []


def test_every_baryon_command_in_a_block_exists_with_its_options():
    options = {
        name: {flag for each in command.params for flag in (*each.opts, *each.secondary_opts)}
        for name, command in commands()
    }

    def exists(line):
        words = line.partition(" -- ")[0].split()
        known = options.get(" ".join(words[:2]), options.get(" ".join(words[:3])))
        return known is not None and {word for word in words if word.startswith("--")} <= known

    text = "".join(page.read_text() for page in MANUAL)
    scripts = "".join(re.findall(r"```(?:sh|console)\n(.*?)```", text, re.DOTALL))
    lines = re.findall(r"(?:^ *|\$ |&& |/run |bin/)(baryon [a-z][^\n#&|;]*)", scripts, re.MULTILINE)

    assert lines
    assert [line for line in lines if not exists(line)] == []


def test_the_readme_repeats_only_figures_of_their_page():
    table = README.read_text().partition("## Figures")[2].partition("\n## ")[0]
    cells = [
        cell for row in re.findall(r"^\| (.*) \|$", table, re.MULTILINE)[1:] for cell in row.split(" | ")[1:]
    ]
    figures = (REFERENCE / "figures.md").read_text()

    assert cells
    assert [cell for cell in cells if f"| {cell}" not in figures] == []


def test_the_version_is_the_packages():
    assert CliRunner().invoke(app, ["--version"]).output == f"baryon {version('baryon')}\n"
