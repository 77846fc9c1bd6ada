"""Backups and restores. A backup is itself a SQLite database, whichever kind it was taken from."""

import os
import tempfile
from contextlib import closing
from pathlib import Path

import sqlalchemy as sa
from alembic.util import CommandError

from controller.store import migrations
from controller.store.database import Database
from controller.store.election import RUNNING

# A copy may take long, and must not be cut short by the limits that suit requests.
_TIMEOUT_SECONDS = 600.0
_ROWS_AT_ONCE = 2000
# Alembic writes the first, and the second is about processes rather than the cloud.
_NOT_COPIED = {"alembic_version", "controllers"}


class TransferError(Exception):
    """Nothing was changed. The message names the cause and the way out."""


def back_up(url: str, file: Path) -> int:
    """Copy the database as of one instant, while controllers go on using it. Returns the number of rows."""
    if file.exists():
        raise TransferError(f"{file} exists. Name a new file.")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.touch(0o600)
            with closing(_open_existing(url)) as source, closing(_open(_url_of(draft))) as target:
                rows = _copy(source, target, replace=False, upgrade=False)
            os.link(draft, file)
    except OSError as error:
        raise TransferError(f"{file} cannot be written: {error.strerror}.") from None
    return rows


def restore(file: Path, url: str, replace: bool) -> int:
    """Fill the database from a backup and upgrade it, in one transaction."""
    with closing(_open_existing(_url_of(file))) as source, closing(_open(url)) as target:
        if not target.is_shared and _file_of(url).resolve() == file.resolve():
            raise TransferError(f"{file} is the database itself. Name another with --database.")
        target.lock_file()
        return _copy(source, target, replace=replace, upgrade=True)


def upgrade(url: str) -> tuple[str | None, str | None]:
    """The schema's version before and after."""
    with closing(_open(url)) as database, database.migrating() as connection:
        before = migrations.describe(connection)
        _migrate(database, connection, "head")
        return before, migrations.describe(connection)


def _copy(source: Database, target: Database, replace: bool, upgrade: bool) -> int:
    """The tables are those of the source's own version, so an old database is backed up as it is."""
    with source.reading() as reader, target.migrating() as writer:
        if (version := migrations.current(reader)) is None:
            raise TransferError(f"{source.name} is not a Baryon database.")
        _empty(target, writer, replace)
        _migrate(source, writer, version)
        rows, theirs = 0, _tables(reader)
        _repeat_missing(_tables(reader), writer)
        for table in _tables(writer).sorted_tables:
            if table.name not in _NOT_COPIED:
                for batch in (
                    reader.execute(sa.select(theirs.tables[table.name])).mappings().partitions(_ROWS_AT_ONCE)
                ):
                    writer.execute(sa.insert(table), [dict(row) for row in batch])
                    rows += len(batch)
        if upgrade:
            _migrate(source, writer, "head")
        return rows


def _repeat_missing(tables: sa.MetaData, connection: sa.Connection) -> None:
    """Plugins' tables are made as they are found, so that they survive where a plugin is not installed."""
    for column in (column for table in tables.tables.values() for column in table.columns):
        column.type = column.type.as_generic()
    tables.create_all(connection, checkfirst=True)


def _empty(database: Database, connection: sa.Connection, replace: bool) -> None:
    found = _tables(connection)
    if not found.tables:
        return
    if migrations.current(connection) is None:
        raise TransferError(f"{database.name} holds tables that are not Baryon's. Name an empty database.")
    if database.is_shared and connection.execute(RUNNING).scalar():
        raise TransferError(f"A controller is using {database.name}. Stop it first.")
    if not replace and connection.execute(sa.select(found.tables["journal"].c.revision).limit(1)).first():
        raise TransferError(f"{database.name} already holds a cloud. To overwrite it, add --replace.")
    found.drop_all(connection)


def _migrate(origin: Database, connection: sa.Connection, version: str) -> None:
    try:
        migrations.upgrade(connection, version)
    except CommandError as error:
        raise TransferError(f"{origin.name} is from a newer Baryon ({error}). Use that version.") from None


def _tables(connection: sa.Connection) -> sa.MetaData:
    found = sa.MetaData()
    found.reflect(connection)
    for column in (column for table in found.tables.values() for column in table.columns):
        if isinstance(column.type, sa.JSON):
            column.type = sa.JSON(none_as_null=True)
    return found


def _url_of(file: Path) -> str:
    return sa.URL.create("sqlite", database=str(file)).render_as_string()


def _file_of(url: str) -> Path:
    return Path(sa.make_url(url).database or "").expanduser()


def _open(url: str) -> Database:
    return Database(url, _TIMEOUT_SECONDS, longest_pause=_TIMEOUT_SECONDS)


def _open_existing(url: str) -> Database:
    if url.startswith("sqlite") and not _file_of(url).is_file():
        raise TransferError(f"There is no file {_file_of(url)}. Check its name, or --database.")
    return _open(url)
