"""Writes the migration that the declarations need."""

import argparse
import subprocess
import sys

import sqlalchemy as sa
from alembic import command

from controller.installed import installed
from controller.store.migrations import CORE, configuration, upgrade, versions_folder


def main(message: str, plugin: str) -> None:
    if plugin:
        installed()[plugin].load()
    versions = versions_folder(plugin)
    versions.mkdir(exist_ok=True)
    number = f"{len(list(versions.glob('[0-9]*.py'))) + 1:04}"
    with sa.create_engine("sqlite://").begin() as connection:
        upgrade(connection)
        command.revision(configuration(connection, plugin), message, autogenerate=True, rev_id=number)
    [path] = versions.glob(f"{number}_*.py")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if "# ###" not in line))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m controller.store.migrations", description=__doc__)
    parser.add_argument("--plugin", choices=installed(), default=CORE)
    parser.add_argument("message", nargs="+")
    arguments = parser.parse_args()
    main(" ".join(arguments.message), arguments.plugin)
