"""Writes the list of tables into docs/pipeline.md."""

from pathlib import Path

from controller.installed import installed
from controller.pipeline import tables
from controller.pipeline.drops import DropReason
from controller.pipeline.table import TABLES, Bridge
from controller.plugin import load_plugins

PAGE = Path(tables.__file__).parents[2] / "docs/pipeline.md"
BEGIN = "<!-- tables: written by `./run generate` -->"
END = "<!-- end of tables -->"
TITLES = {Bridge.INTEGRATION: "br-int", Bridge.TUNNEL: "br-tun", Bridge.PROVIDER: "Provider bridges"}
COLUMNS = ("Number", "Table", "Purpose", "Matches", "Sets", "Leads to", "With no match")


def _row(*cells):
    return f"| {' | '.join(cells)} |"


def _names(names):
    return ", ".join(f"`{name}`" for name in names.split())


def _miss(table):
    if isinstance(table.miss, DropReason):
        return f"Dropped: {table.miss.value}"
    if table.miss:
        return f"On to `{table.miss}`"
    return "The operator's flows" if table.bridge is Bridge.PROVIDER else "Back to the caller"


def table_list():
    load_plugins()
    lines = []
    for bridge, title in TITLES.items():
        lines += [f"### {title}", "", _row(*COLUMNS), _row(*["---"] * len(COLUMNS))]
        for table in sorted(TABLES.values(), key=lambda table: table.number):
            if table.bridge is bridge and table.plugin not in installed():
                names = map(_names, (table.matches, table.sets, table.leads_to))
                lines.append(_row(str(table.number), _names(table.name), table.purpose, *names, _miss(table)))
        lines.append("")
    return "\n".join(lines)


def up_to_date(page):
    before, rest = page.split(BEGIN)
    _, after = rest.split(END)
    return f"{before}{BEGIN}\n\n{table_list()}\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text()))
