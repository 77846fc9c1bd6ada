import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from controller.store.database import Database
from controller.store.errors import StoreUnavailable
from controller.store.migrations import VERSION_TABLE
from controller.store.tables import define_tables
from tests.support.databases import on_both_databases

pytestmark = on_both_databases


@pytest.fixture
def connection(store, database_url):
    database = Database(database_url, timeout=10)
    with database.connect() as connection:
        yield connection
    database.close()


def differences(connection):
    options = {"include_name": lambda name, *_: not (name or "").startswith(VERSION_TABLE)}
    return compare_metadata(MigrationContext.configure(connection, opts=options), define_tables())


def test_the_migrations_build_exactly_the_declared_tables(connection):
    assert differences(connection) == []


def test_a_database_from_a_newer_version_is_refused(store, connection):
    connection.execute(sa.text("UPDATE alembic_version SET version_num = '9999'"))
    with pytest.raises(StoreUnavailable, match="a newer Baryon"):
        store.migrate()
