"""The store: durable transactions, and a journal of them for the engine to follow."""

import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass

import sqlalchemy as sa
from alembic.util import CommandError

from controller.model.declaration import stored_models
from controller.model.derived import Verdict
from controller.model.record import Record, RecordKey
from controller.store import migrations
from controller.store.codec import Touched, decode_changes, decode_touched, encode_changes
from controller.store.database import Database
from controller.store.election import CHANNEL, Member, SharedElection, SoleElection
from controller.store.errors import StoreUnavailable
from controller.store.tables import cloud, define_tables, journal, leadership
from controller.store.transaction import Transaction

__all__ = ["Changes", "Store", "StoreUnavailable"]

_HEAD = sa.select(sa.func.coalesce(sa.func.max(journal.c.revision), 0))
_APPEND = sa.insert(journal).values(revision=_HEAD.scalar_subquery() + 1).returning(journal.c.revision)
# The reader's own entry comes too, without its contents: it shows that nothing since was trimmed.
_SINCE = (
    sa.select(journal.c.revision, sa.case((journal.c.revision > sa.bindparam("since"), journal.c.changes)))
    .where(journal.c.revision >= sa.bindparam("since"))
    .order_by(journal.c.revision)
)


@dataclass(frozen=True)
class Changes:
    revision: int
    # None stands for a deleted record.
    records: dict[RecordKey, Record | None]


class Store:
    """Every call blocks, is safe from any thread, and raises StoreUnavailable if the database fails.

    `timeout` bounds each wait for the database. The journal keeps from `journal_length` transactions to
    twice as many.
    """

    def __init__(self, url: str, *, timeout: float = 10.0, journal_length: int = 5000) -> None:
        define_tables()
        self._database = Database(url, timeout)
        # Its URL, without the password.
        self.name = self._database.name
        self._journal_length = journal_length
        self._callbacks: list[Callable[[], object]] = []
        # Known once the store is migrated.
        self.cloud_id = ""
        self._generation: int | None = None

    def migrate(self) -> None:
        """Create or upgrade the schema, in one transaction."""
        with self._database.migrating() as connection:
            try:
                migrations.upgrade(connection)
            except CommandError as error:
                raise self._database.unavailable(f"a newer Baryon has upgraded it ({error})") from error
            if not (known := connection.execute(sa.select(cloud.c.id)).scalar()):
                connection.execute(sa.insert(cloud).values(id=(known := str(uuid.uuid4()))))
        self.cloud_id = known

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
            if self._generation and self._database.is_shared:
                current = transaction.scalars(sa.select(leadership.c.generation))
                if list(current) != [self._generation]:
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
        with self.reading() as transaction:
            revision = transaction.scalars(_HEAD)[0]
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
            return int(connection.execute(_HEAD).scalar_one())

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
            entries = connection.execute(_SINCE, {"since": revision}).all()
        if not entries:
            return None if revision else (0, [])
        if entries[0].revision != max(revision, 1):
            return None
        return entries[-1].revision, [entry for _, entry in entries if entry]

    def _append(self, connection: sa.Connection, transaction: Transaction) -> None:
        entry = encode_changes(transaction.changes, transaction.last_owners)
        revision = connection.execute(_APPEND, {"changes": entry}).scalar_one()
        if self._database.is_shared:
            connection.exec_driver_sql(f"NOTIFY {CHANNEL}")
        if revision % self._journal_length == 0:
            connection.execute(sa.delete(journal).where(journal.c.revision < revision - self._journal_length))
