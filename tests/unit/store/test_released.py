"""What the first release wrote opens whole.

released/ has the dump of a lab's database, with every kind of record, and what that release's
API showed of each resource. Neither is ever written again.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
import sqlalchemy as sa
from typer.testing import CliRunner

from controller.api.rest.app import create_app
from controller.cli.main import app
from controller.settings import Settings
from controller.store.database import Database
from controller.store.store import Store
from tests.support.client import Client
from tests.support.features import PLUGINS
from tests.unit.store.test_migrations import differences

RELEASED = Path(__file__).with_name("released")
# All that differed in the dump of the backup which that release took of it.
AS_BACKUP = "UPDATE pools SET session_persistence = NULL;"


def released(file, as_backup=False):
    with closing(sqlite3.connect(file)) as connection:
        connection.executescript((RELEASED / "database.sql").read_text() + (AS_BACKUP if as_backup else ""))
    return file


def upgraded(old):
    """With the changes that CHANGELOG.md names."""
    if "provisioning_status" in old:
        old |= {name: old[name].removesuffix("Z") for name in ("created_at", "updated_at") if name in old}
    return {name: str(value) if name.endswith("_prefixlen") else value for name, value in old.items()}


def row_counts(url):
    with closing(Database(url, timeout=10)) as database, database.connect() as connection:
        tables = sa.inspect(connection).get_table_names()
        return {name: connection.scalar(sa.text(f"SELECT count(*) FROM {name}")) for name in tables}


def as_far_as(old, new):
    """`new` without the fields that have been added since."""
    if isinstance(old, dict) and isinstance(new, dict):
        return {name: as_far_as(old[name], new[name]) for name in old if name in new}
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return list(map(as_far_as, old, new))
    return new


@pytest.mark.parametrize("restored_into", [None, "sqlite", "postgresql"])
def test_every_resource_is_shown_as_it_was(restored_into, listener, tmp_path, request):
    file = released(tmp_path / "released.db", as_backup=bool(restored_into))
    url = f"sqlite:///{file}"
    before = row_counts(url)
    if restored_into:
        url = f"sqlite:///{tmp_path}/restored.db"
        if restored_into == "postgresql":
            url = request.getfixturevalue("postgresql").new_database()
        done = CliRunner().invoke(app, ["db", "restore", str(file), "--database", url])
        assert done.exit_code == 0, done.output

    with (
        closing(Store(url, timeout=60)) as store,
        Client(base_url=listener.url, headers={"X-Auth-Token": "sample"}, trust_env=False) as api,
    ):
        store.migrate()
        after = row_counts(url)
        assert [name for name in before if name != "journal" and after[name] < before[name]] == []
        assert store.snapshot().records and store.changes_since(store.head())
        listener.app = create_app(Settings(default_quota=-1, auth="token"), store, PLUGINS)
        for line in (RELEASED / "shown.jsonl").read_text().splitlines():
            path, shown = json.loads(line, object_hook=upgraded)
            assert as_far_as(shown, api.call("GET", path)) == shown, path
        api.port(api.list("subnet", "name=web")[0])
    with closing(Database(url, timeout=10)) as database, database.connect() as connection:
        assert differences(connection) == []
