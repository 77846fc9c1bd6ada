"""Writes the list of tables into docs/develop/pipeline.md."""

import re
import sys
from pathlib import Path

from controller.pipeline import tables
from controller.pipeline.table import TABLES, Bridge, Table
from tests.support import features  # noqa: F401  (loading them declares their tables)

PAGE = Path(tables.__file__).parents[2] / "docs/develop/pipeline.md"
BEGIN = "<!-- tables: written by `./run generate` -->"
END = "<!-- end of tables -->"
ELSEWHERE = {Bridge.TUNNEL: " (br-tun)", Bridge.PROVIDER: " (provider bridges)"}
_FEATURE = re.compile(r"(?:controller\.apps|baryon_plugins)\.(\w+)")


def _declared_in(module):
    return {each for each in vars(module).values() if isinstance(each, Table)}


def _feature_of(table):
    """No feature imports another, so only its own has the table. The rest belong to `controller.pipeline`."""
    for name, module in sorted(sys.modules.items()):
        if (feature := _FEATURE.match(name)) and table in _declared_in(module):
            return feature[1]
    return table.plugin


def _title(table):
    return f"{table.number} `{table.name}`{ELSEWHERE.get(table.bridge, '')}"


def table_list():
    ordered = sorted(TABLES.values(), key=lambda table: (ELSEWHERE.get(table.bridge, ""), table.number))
    shared, by_feature = _declared_in(tables), {}
    lines = ["| Shared table | Purpose |", "|---|---|"]
    for table in ordered:
        if table in shared or not (feature := _feature_of(table)):
            lines.append(f"| {_title(table)} | {table.purpose} |")
        else:
            by_feature.setdefault(feature, []).append(_title(table))
    lines += ["", "| Feature | Its own tables |", "|---|---|"]
    lines += (f"| {feature} | {', '.join(titles)} |" for feature, titles in sorted(by_feature.items()))
    return "\n".join([*lines, ""])


def up_to_date(page):
    before, rest = page.split(BEGIN)
    _, after = rest.split(END)
    return f"{before}{BEGIN}\n\n{table_list()}\n{END}{after}"


if __name__ == "__main__":
    PAGE.write_text(up_to_date(PAGE.read_text()))
