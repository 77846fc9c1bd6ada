"""Backups and restores. A backup is itself a SQLite database, whichever kind it was taken from."""

import os
import tempfile
import time
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from controller.store import journal, migrations
from controller.store.database import Database
from controller.store.election import FORGET_SILENT, RUNNING
from controller.store.home import NOWHERE, Identity, identify, move_home
from controller.store.tables import cloud, controllers, leadership

# A copy may take long, and must not be cut short by the limits that suit requests.
_TIMEOUT_SECONDS = 600.0
_GLANCE_SECONDS = 10.0
_ROWS_AT_ONCE = 2000
# The first is about processes. The second holds deleted secrets, and revisions that no reader may go on from.
_NOT_COPIED = {"controllers", "journal"}
_TOKENS = "tokens"


class TransferError(Exception):
    """Nothing was changed. The message names the cause and the way out."""


@dataclass(frozen=True)
class Restored:
    rows: int
    # A backup of what was replaced.
    kept: Path | None
    is_copy: bool


def exists(url: str) -> bool:
    """Whether Baryon has a database there. Asking makes none."""
    if url.startswith("sqlite") and not os.path.lexists(_file_of(url)):
        return False
    with closing(Database(url, _GLANCE_SECONDS)) as database, database.connect() as connection:
        return migrations.current(connection) is not None


def back_up(url: str, file: Path) -> int:
    """Copy the database as of one instant, while controllers go on using it. Returns the number of rows."""
    with closing(_open_existing(url)) as source, source.reading() as reader:
        _require_schema(source, reader)
        return _write_backup(reader, file)


def restore(file: Path, url: str, replace: bool, force: bool = False, keep: Path | None = None) -> Restored:
    """Fill the database from a backup and upgrade it, in one transaction."""
    with closing(_open_existing(_url_of(file))) as source, source.reading() as reader:
        _require_schema(source, reader)
        with closing(_open(url)) as target:
            if not target.is_shared and _file_of(url).resolve() == file.resolve():
                raise TransferError(f"{file} is the database itself. Name another with --database.")
            target.lock_file()
            beside = file if target.is_shared else _file_of(url)
            keep = keep or beside.with_name(time.strftime("replaced-%Y%m%d-%H%M%S-") + f"{os.getpid()}.db")
            with target.migrating() as writer:
                new, old = identify(reader), _held(target, writer)
                if old:
                    _check_replacing(target, writer, replace, force or old.cloud_id == new.cloud_id)
                    _write_backup(writer, keep, "Name a file for what is replaced with --keep.")
                rows = _overwrite(source, reader, writer, old if old and _stays_home(old, new) else None)
                return Restored(rows, keep if old else None, identify(writer).is_copy)


def take_over(url: str, keep_tokens: bool | None) -> None:
    """Make this the database that manages the nodes, in place of any other of its cloud."""
    with closing(_open(url)) as database, database.migrating() as connection:
        _migrate(database, connection, "head")
        if keep_tokens is None and identify(connection).is_copy and _has_rows(connection, _TOKENS):
            raise TransferError(
                f"{database.name} is a copy, and cannot know which of its tokens have been revoked since. "
                "Check `baryon token list` and add --keep-tokens, or add --revoke-tokens."
            )
        if keep_tokens is False:
            connection.execute(sa.delete(sa.table(_TOKENS)))
        connection.execute(FORGET_SILENT if database.is_shared else sa.delete(controllers))
        move_home(connection)


def upgrade(url: str) -> tuple[str | None, str | None]:
    """The schema's version before and after."""
    with closing(_open(url)) as database, database.migrating() as connection:
        before = migrations.describe(connection)
        _migrate(database, connection, "head")
        return before, migrations.describe(connection)


def _require_schema(database: Database, connection: sa.Connection) -> None:
    if migrations.current(connection) is None:
        raise TransferError(f"{database.name} is not a Baryon database.")


def _write_backup(reader: sa.Connection, file: Path, way_out: str = "Name a new file.") -> int:
    if os.path.lexists(file):
        raise TransferError(f"{file} exists. {way_out}")
    try:
        with tempfile.TemporaryDirectory(dir=file.parent) as folder:
            draft = Path(folder, file.name)
            draft.touch(0o600)
            with closing(_open(_url_of(draft))) as target, target.migrating() as writer:
                rows = _copy(reader, writer)
                if "home" in _table(writer, "cloud").c:
                    writer.execute(sa.update(cloud).values(home=NOWHERE))
            os.link(draft, file)
    except OSError as error:
        raise TransferError(f"{file} cannot be written: {error.strerror}. {way_out}") from None
    return rows


def _held(database: Database, connection: sa.Connection) -> Identity | None:
    """The cloud that a restore would replace."""
    if not sa.inspect(connection).get_table_names():
        return None
    if migrations.current(connection) is None:
        raise TransferError(f"{database.name} holds tables that are not Baryon's. Name an empty database.")
    if database.is_shared and connection.execute(RUNNING).scalar():
        raise TransferError(f"A controller or API-only process is using {database.name}. Stop it first.")
    return identify(connection) if journal.head(connection) else None


def _check_replacing(database: Database, connection: sa.Connection, replace: bool, wanted: bool) -> None:
    if not replace:
        raise TransferError(f"{database.name} already holds a cloud. To overwrite it, add --replace.")
    if not wanted and _has_rows(connection, "nodes"):
        raise TransferError(
            f"The backup is of another cloud than {database.name}, whose nodes would be left with no "
            "controller. Check both names. To overwrite it all the same, add --force."
        )


def _stays_home(old: Identity, new: Identity) -> bool:
    """A later epoch shows that another database has taken the nodes from this one."""
    return old.cloud_id == new.cloud_id and not old.is_copy and old.epoch >= new.epoch


def _overwrite(source: Database, reader: sa.Connection, writer: sa.Connection, home: Identity | None) -> int:
    """The cloud's own database keeps its nodes, and its tokens: the backup has some that were revoked."""
    found = _tables(writer)
    tokens = writer.execute(sa.select(found.tables[_TOKENS])).mappings().all() if home else []
    found.drop_all(writer)
    rows = _copy(reader, writer)
    _migrate(source, writer, "head")
    # It ends the lease of a leader that is frozen, and would otherwise go on.
    writer.execute(sa.update(leadership).values(generation=leadership.c.generation + 1, expires=0))
    writer.execute(
        sa.update(cloud).values({"home": home.place, "epoch": home.epoch} if home else {"home": NOWHERE})
    )
    if home:
        table = _table(writer, _TOKENS)
        writer.execute(sa.delete(table))
        if tokens:
            writer.execute(sa.insert(table), [dict(token) for token in tokens])
    return rows


def _copy(reader: sa.Connection, writer: sa.Connection) -> int:
    """The tables are those of the source's own version, so an old database is backed up as it is."""
    with suppress(migrations.UnknownVersion):  # a newer one is kept too, before going back to this version
        migrations.upgrade(writer, str(migrations.current(reader)))
    rows, theirs = 0, _tables(reader)
    _repeat_missing(theirs, writer)
    writer.execute(sa.delete(sa.table(migrations.VERSION_TABLE)))
    for table in _tables(writer).sorted_tables:
        if table.name not in _NOT_COPIED:
            selected = reader.execute(sa.select(theirs.tables[table.name])).mappings()
            for batch in selected.partitions(_ROWS_AT_ONCE):
                writer.execute(sa.insert(table), [dict(row) for row in batch])
                rows += len(batch)
    if journal.head(reader):
        journal.append(writer, b"[]")
    return rows


def _repeat_missing(tables: sa.MetaData, connection: sa.Connection) -> None:
    """Plugins' tables are made as they are found, so that they survive where a plugin is not installed."""
    for column in (column for table in tables.tables.values() for column in table.columns):
        # A default is in the other database's own dialect, and every row that is written has all its values.
        column.type, column.server_default = column.type.as_generic(), None
    tables.create_all(connection, checkfirst=True)


def _has_rows(connection: sa.Connection, table: str) -> bool:
    return bool(connection.scalar(sa.select(sa.exists().select_from(sa.table(table)))))


def _migrate(origin: Database, connection: sa.Connection, version: str) -> None:
    try:
        migrations.upgrade(connection, version)
    except migrations.UnknownVersion as error:
        raise TransferError(f"{origin.name} is from a newer Baryon ({error}). Use that version.") from None


def _table(connection: sa.Connection, name: str) -> sa.Table:
    return sa.Table(name, sa.MetaData(), autoload_with=connection)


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
    if url.startswith("sqlite") and not os.access(_file_of(url), os.R_OK):
        raise TransferError(f"There is no file {_file_of(url)} that this user can read. Check its name.")
    return _open(url)
