"""Connections and transactions, and all that differs between SQLite and PostgreSQL.

Writers that conflict take turns on both, so a service can check a rule and then write without another request
getting in between. On SQLite all conflict. The journal is numbered in commit order. Readers never wait.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import orjson
import sqlalchemy as sa

from controller.store import locks
from controller.store.errors import ConstraintViolated, StoreUnavailable
from controller.store.writer_queue import Rank, Writer, WriterQueue

_BEGIN_READ = {"sqlite": "BEGIN", "postgresql": "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY"}
_BEGIN_SQLITE_WRITE = "BEGIN IMMEDIATE"
_CHANGES = sa.text("SELECT total_changes()")
_OPTIONS = {
    "isolation_level": "AUTOCOMMIT",  # transactions begin with our own statements
    "hide_parameters": True,
    "json_serializer": lambda value: orjson.dumps(value).decode(),
    "json_deserializer": orjson.loads,
}
LONGEST_PAUSE_SECONDS = 3.5
_ENGINE = Writer(Rank.ENGINE)


class Database:
    def __init__(self, url: str, timeout: float, longest_pause: float = LONGEST_PAUSE_SECONDS) -> None:
        """A writer that pauses for longer than `longest_pause` is taken for frozen, and loses its turn."""
        address = sa.make_url(url)
        self.name = name_of(url)
        self._timeout = timeout
        self._held = ExitStack()
        options = _OPTIONS | {"pool_size": 20, "max_overflow": 6, "pool_timeout": timeout}
        self.is_shared = address.get_backend_name() != "sqlite"
        # Threads queue here first: SQLite would make them poll, and PostgreSQL knows no projects. There a
        # request may wait for other processes during its turn here, so each rank has a queue of its own.
        only = WriterQueue()
        self._queues = {rank: WriterQueue() if self.is_shared else only for rank in Rank}
        if not self.is_shared:
            self._engine = _open_sqlite(address, timeout, options)
        else:
            from controller.store.postgresql import open_postgresql  # psycopg is slow to import

            self._engine = open_postgresql(address, timeout, min(timeout, longest_pause), options)

    def close(self) -> None:
        self._engine.dispose()
        self._held.close()

    @contextmanager
    def connect(self) -> Iterator[sa.Connection]:
        """A connection on which each statement is a transaction."""
        with self.failures(), self._engine.connect() as connection:
            yield connection

    @contextmanager
    def session(self) -> Iterator[sa.Connection]:
        """A connection that really ends afterwards, and its locks with it."""
        connection = self._engine.connect()
        try:
            yield connection
        finally:
            connection.invalidate()
            connection.close()

    def lock_file(self) -> None:
        """Keep other controllers off a SQLite file until this is closed."""
        if self.is_shared:
            return
        path = f"{Path(self._engine.url.database or '').resolve()}.lock"
        try:
            self._held.callback(os.close, lock := os.open(path, os.O_RDWR | os.O_CREAT, 0o600))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise self.unavailable(
                "a controller is using it. Stop that first; an HA pair needs PostgreSQL"
            ) from None
        except OSError as error:
            raise self.unavailable(f"{path} cannot be locked: {error.strerror}") from None

    @contextmanager
    def failures(self) -> Iterator[None]:
        """Turns the driver's errors into the store's."""
        try:
            yield
        except self._engine.dialect.loaded_dbapi.OperationalError as error:
            raise self.unavailable(_first_line(error)) from error
        except sa.exc.IntegrityError as error:
            raise ConstraintViolated(_first_line(error.orig)) from error
        except (sa.exc.DataError, sa.exc.ProgrammingError):
            raise  # a fault of ours, which a retry would not mend
        except (sa.exc.DBAPIError, sa.exc.TimeoutError) as error:
            raise self.unavailable(_first_line(getattr(error, "orig", error))) from error

    @contextmanager
    def reading(self) -> Iterator[sa.Connection]:
        with self._transaction(_BEGIN_READ[self._engine.dialect.name]) as connection:
            yield connection

    @contextmanager
    def writing(self, writer: Writer = _ENGINE) -> Iterator[sa.Connection]:
        writer = writer if self.is_shared else replace(writer, scope=None)
        with self._queues[writer.rank].turn(writer, self._timeout) as came:
            if not came:
                raise self.unavailable(f"earlier writes have taken more than {self._timeout:g} s")
            with self._transaction(
                locks.begin(writer) if self.is_shared else _BEGIN_SQLITE_WRITE
            ) as connection:
                yield connection

    def is_urgently_wanted(self, connection: sa.Connection) -> bool:
        """For a writer whose turn it is."""
        if self.is_shared:
            return bool(connection.scalar(locks.IS_URGENTLY_WANTED))
        return self._queues[Rank.URGENT].is_urgently_wanted

    @contextmanager
    def migrating(self) -> Iterator[sa.Connection]:
        """SQLite alters a table by replacing it, and would refuse that or delete what refers to its rows."""
        if self.is_shared:
            with self.writing() as connection:
                yield connection
            return
        with self.failures(), self.session() as connection, connection.begin():
            connection.exec_driver_sql("PRAGMA foreign_keys=OFF")
            connection.exec_driver_sql(_BEGIN_SQLITE_WRITE)
            unchanged = connection.scalar(_CHANGES)
            yield connection
            changed = connection.scalar(_CHANGES) != unchanged
            if changed and (dangling := connection.exec_driver_sql("PRAGMA foreign_key_check").first()):
                raise self.unavailable(f"a row of {dangling.table} refers to none of {dangling.parent}")

    def unavailable(self, cause: object) -> StoreUnavailable:
        return StoreUnavailable(f"the database {self.name} is unavailable: {cause}")

    @contextmanager
    def _transaction(self, begin: str) -> Iterator[sa.Connection]:
        with self.connect() as connection, connection.begin():
            locks.run(connection, begin)
            yield connection


@contextmanager
def open_scratch() -> Iterator[sa.Connection]:
    """An empty database in memory."""
    engine = sa.create_engine("sqlite://", poolclass=sa.NullPool, **_OPTIONS)
    with engine.connect() as connection:
        connection.exec_driver_sql("PRAGMA foreign_keys=ON")
        yield connection


def name_of(url: str) -> str:
    """The URL without its password."""
    return sa.make_url(url).set(query={}).render_as_string(hide_password=True)


def json_items(connection: sa.Connection, column: sa.ColumnElement[Any]) -> sa.TableValuedAlias:
    """The items of a JSON list of strings, as a table with the column `value`."""
    expand = sa.func.json_each if connection.dialect.name == "sqlite" else sa.func.json_array_elements_text
    return expand(column).table_valued("value")


def _open_sqlite(address: sa.URL, timeout: float, options: dict[str, Any]) -> sa.Engine:
    path = Path(address.database or "").expanduser()
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise StoreUnavailable(f"the database's folder {path.parent} cannot be made: {error}") from error
    # It will hold secrets, and SQLite would let everyone read it. Any other fault is SQLite's to name.
    with suppress(OSError):
        path.touch(0o600, exist_ok=False)
    engine = sa.create_engine(address.set(database=str(path)), connect_args={"timeout": timeout}, **options)

    @sa.event.listens_for(engine, "connect")
    def configure(connection: Any, _: object) -> None:
        connection.executescript("PRAGMA journal_mode=WAL; PRAGMA synchronous=FULL; PRAGMA foreign_keys=ON")

    return engine


def _first_line(error: object) -> str:
    return str(error).partition("\n")[0]
