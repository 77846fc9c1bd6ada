"""Writes the list of tables into docs/develop/pipeline.md."""

from pathlib import Path

from controller.pipeline import tables
from controller.pipeline.table import TABLES, Bridge
from tests.support import features  # noqa: F401  (loading them declares their tables)

PAGE = Path(tables.__file__).parents[2] / "docs/develop/pipeline.md"
BEGIN = "<!-- tables: written by `./run generate` -->"
END = "<!-- end of tables -->"
TITLES = {Bridge.INTEGRATION: "br-int", Bridge.TUNNEL: "br-tun", Bridge.PROVIDER: "Provider bridges"}


def table_list():
    lines = []
    for bridge, title in TITLES.items():
        lines += [f"### {title}", "", "| Table | Purpose |", "|---|---|"]
        for table in sorted(TABLES.values(), key=lambda table: table.number):
            if table.bridge is bridge:
                lines.append(f"| {table.number} `{table.name}` | {table.purpose} |")
        lines.append("")
    return "\n".join(lines)


def up_to_date(page):
    before, rest = page.split(BEGIN)
    _, after = rest.split(END)
    return f"{before}{BEGIN}\n\n{table_list()}\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text()))
