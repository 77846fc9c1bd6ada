"""`python -m controller.store.migrations MESSAGE` writes the migration that the declarations need."""

import subprocess
import sys

import sqlalchemy as sa
from alembic import command

from controller.store.migrations import FOLDER, configuration, upgrade


def main(message: str) -> None:
    versions = FOLDER / "versions"
    versions.mkdir(exist_ok=True)
    number = f"{len(list(versions.glob('*.py'))) + 1:04}"
    with sa.create_engine("sqlite://").begin() as connection:
        upgrade(connection)
        command.revision(configuration(connection), message, autogenerate=True, rev_id=number)
    [path] = versions.glob(f"{number}_*.py")
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if "# ###" not in line))
    subprocess.run([sys.executable, "-m", "ruff", "format", "--quiet", path], check=True)


if __name__ == "__main__":
    main(" ".join(sys.argv[1:]))
