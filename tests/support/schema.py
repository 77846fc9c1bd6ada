"""SQLite files that have their tables already, since migrating costs a second."""

import sqlite3
import tempfile
from contextlib import closing
from functools import cache
from pathlib import Path

from controller.store.store import Store


@cache
def _template():
    with tempfile.TemporaryDirectory() as folder:
        file = Path(folder, "baryon.db")
        with closing(Store(f"sqlite:///{file}", timeout=60)) as store:
            store.migrate()
        with closing(sqlite3.connect(file, isolation_level=None)) as connection:
            connection.execute("DELETE FROM cloud")  # so that each copy becomes a cloud of its own
        return file.read_bytes()


def sqlite_in(folder):
    """The URL of the folder's baryon.db, which is made if it is missing. Its store must still `migrate`."""
    if not (file := Path(folder, "baryon.db")).exists():
        file.parent.mkdir(parents=True, exist_ok=True)
        file.touch(0o600)
        file.write_bytes(_template())
    return f"sqlite:///{file}"
