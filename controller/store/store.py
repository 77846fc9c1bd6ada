"""The store: durable transactions, and a journal of them for the engine to follow."""

import itertools
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa
from alembic.util import CommandError

from controller.model.declaration import stored_models
from controller.model.derived import Verdict
from controller.model.record import Record, RecordKey
from controller.store import journal, migrations
from controller.store.codec import Touched, decode_changes, decode_touched, encode_changes
from controller.store.database import Database
from controller.store.election import CHANNEL, IN_FORCE, Member, SharedElection, SoleElection
from controller.store.errors import StoreUnavailable
from controller.store.home import Identity, identify
from controller.store.tables import cloud, define_tables
from controller.store.transaction import Transaction

__all__ = ["Changes", "Store", "StoreUnavailable"]


@dataclass(frozen=True)
class Changes:
    revision: int
    # None stands for a deleted record.
    records: dict[RecordKey, Record | None]


class Store:
    """Every call blocks, is safe from any thread, and raises StoreUnavailable if the database fails.

    `timeout` bounds each wait for the database. The journal keeps `journal_length` transactions, and
    up to as many again for each process that writes.
    """

    def __init__(self, url: str, *, timeout: float = 10.0, journal_length: int = 5000) -> None:
        define_tables()
        self._database = Database(url, timeout)
        # Its URL, without the password.
        self.name = self._database.name
        self._journal_length = journal_length
        self._appended = itertools.count()
        self._callbacks: list[Callable[[], object]] = []
        # Known once the store is migrated.
        self.identity = Identity()
        self._generation: int | None = None

    def migrate(self) -> None:
        """Create or upgrade the schema, in one transaction."""
        with self._database.migrating() as connection:
            try:
                migrations.upgrade(connection)
            except CommandError as error:
                raise self._database.unavailable(f"a newer Baryon has upgraded it ({error})") from error
            if not connection.execute(sa.select(cloud.c.id)).scalar():
                connection.execute(sa.insert(cloud).values(id=str(uuid.uuid4())))
            self.identity = identify(connection)

    @property
    def cloud_id(self) -> str:
        return self.identity.cloud_id

    def close(self) -> None:
        self._database.close()

    def ping(self) -> None:
        self.head()

    def lock_file(self) -> None:
        self._database.lock_file()

    def election(self, me: Member) -> SharedElection | SoleElection:
        return (SharedElection if self._database.is_shared else SoleElection)(self._database, me)

    def fence(self, generation: int) -> None:
        """Write as this leader from now on. Returns once no write of an earlier one can commit."""
        self._generation = generation
        with self.writing_as_leader():
            pass

    @contextmanager
    def writing_as_leader(self) -> Iterator[Transaction]:
        """For what only the leader may decide. A deposed one finds the store unavailable."""
        with self.writing() as transaction:
            fenced = self._generation and self._database.is_shared
            if fenced and transaction.execute(IN_FORCE).scalar() != self._generation:
                raise self._database.unavailable("another controller has taken the lead")
            yield transaction

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Have `callback` called after each change by this process, from the thread that made it."""
        self._callbacks.append(callback)

    @contextmanager
    def reading(self) -> Iterator[Transaction]:
        """A consistent view."""
        with self._database.reading() as connection:
            yield Transaction(connection)

    @contextmanager
    def writing(self) -> Iterator[Transaction]:
        """A transaction that runs alone. It is durable when the block ends, or undone if that raises."""
        with self._database.writing() as connection:
            transaction = Transaction(connection)
            yield transaction
            if transaction.changes:
                self._append(connection, transaction)
        if transaction.changes:
            for callback in self._callbacks:
                callback()

    def snapshot(self) -> Changes:
        with self._database.reading() as connection:
            revision, transaction = journal.head(connection), Transaction(connection)
            records = [record for model in stored_models() for record in transaction.find(model)]
        return Changes(revision, {(type(record), record.id): record for record in records})

    def changes_since(self, revision: int) -> Changes | None:
        """The newest value of all that changed after a revision, or None if the journal has lost that."""
        since = self._entries_since(revision)
        return since and Changes(since[0], decode_changes(since[1]))

    def touched_since(self, revision: int) -> tuple[int, Touched] | None:
        """As `changes_since`, but with no values."""
        since = self._entries_since(revision)
        return since and (since[0], decode_touched(since[1]))

    def head(self) -> int:
        """The newest revision."""
        with self._database.connect() as connection:
            return journal.head(connection)

    def has_trimmed(self, revision: int) -> bool:
        with self._database.connect() as connection:
            return journal.has_trimmed(connection, revision)

    def record(self, records: Mapping[RecordKey, Record | None]) -> None:
        """Write or delete the engine's records."""
        with self.writing_as_leader() as transaction:
            transaction.replace(records)

    def set_statuses(self, verdicts: Collection[Verdict]) -> None:
        """Set resources' statuses, leaving out what is gone or has that status already."""
        with self.writing_as_leader() as transaction:
            for model in {verdict.model for verdict in verdicts}:
                wanted = {verdict.id: verdict for verdict in verdicts if verdict.model is model}
                found = transaction.among(model, "id", wanted)
                transaction.update([new for old in found if (new := wanted[old.id].applied_to(old)) != old])

    def _entries_since(self, revision: int) -> tuple[int, list[bytes]] | None:
        with self._database.connect() as connection:
            return journal.since(connection, revision)

    def _append(self, connection: sa.Connection, transaction: Transaction) -> None:
        journal.append(connection, encode_changes(transaction.changes, transaction.last_owners))
        if self._database.is_shared:
            connection.exec_driver_sql(f"NOTIFY {CHANNEL}")
        if next(self._appended) % self._journal_length == 0:
            journal.trim(connection, self._journal_length)
