"""The store: durable transactions, and a journal of them for the engine to follow."""

import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import sqlalchemy as sa

from controller import metrics
from controller.model.declaration import stored_models
from controller.model.derived import Verdict
from controller.model.record import Record, RecordKey
from controller.store import audit, journal, locks, migrations
from controller.store.codec import Touched, decode_changes, decode_touched, encode_changes
from controller.store.database import Database
from controller.store.election import IN_FORCE, ControllerInfo, SharedElection, SoleElection
from controller.store.errors import GaveWay, StoreUnavailable
from controller.store.home import Identity, identify
from controller.store.loading import load
from controller.store.observer import Observer, tell_costs
from controller.store.scope import NETWORK_FIELDS, ScopedTransaction
from controller.store.tables import cloud, define_tables, table_of
from controller.store.transaction import Transaction
from controller.store.writer_queue import Rank, Writer

__all__ = ["Changes", "Store", "StoreUnavailable", "giving_way"]

T = TypeVar("T")

JOURNAL_BYTES = 16 * 2**20
_QUICKLY_DECODED_BYTES = 2**20
# A request that has written for this long looks whether an urgent writer waits, and so on as it goes.
_GLANCE_SECONDS = 0.05
_MOST_WAYS_GIVEN = 3
# No request that has a scope writes the engine's records, so the two do not wait for each other.
_RECORDS = Writer(Rank.URGENT, scope=frozenset({"engine"}), as_leader=True)
# It needs no network, so it waits only for writers that run alone.
_AUDIT = Writer(Rank.REQUEST, scope=frozenset())
# A write that failed is shown for this long, unless a later one succeeds.
_FAILING_SECONDS = 60.0


def giving_way(attempt: Callable[[bool], T]) -> T:
    """Repeat what gave way to an urgent writer. The last attempt gives none, so that it is never starved."""
    for _ in range(_MOST_WAYS_GIVEN):
        with suppress(GaveWay):
            return attempt(True)
    return attempt(False)


@dataclass(frozen=True)
class Changes:
    revision: int
    # None stands for a deleted record.
    records: dict[RecordKey, Record | None]


class Store:
    """Every call blocks, is safe from any thread, and raises StoreUnavailable if the database fails.

    `timeout` bounds each wait for the database. The journal keeps `journal_length` transactions or
    JOURNAL_BYTES, whichever is less, and up to as much again for each process that writes.
    """

    def __init__(self, url: str, *, timeout: float = 10.0, journal_length: int = 5000) -> None:
        define_tables()
        self._database = Database(url, timeout)
        # Its URL, without the password.
        self.name = self._database.name
        self._journal_length = journal_length
        # The entries and the bytes that may be appended before the next trim.
        self._room = 0, 0
        # Requests that run at once share their glances.
        self._glance_at, self._is_urgently_wanted = 0.0, False
        self._callbacks: list[Callable[[], object]] = []
        # Known once the store is migrated.
        self.identity = Identity()
        self._generation: int | None = None
        self._failure = 0.0, ""

    def migrate(self) -> None:
        """Create or upgrade the schema, in one transaction."""
        with self._database.migrating() as connection:
            try:
                migrations.upgrade(connection)
            except migrations.UnknownVersion as error:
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

    def election(self, me: ControllerInfo) -> SharedElection | SoleElection:
        return (SharedElection if self._database.is_shared else SoleElection)(self._database, me)

    def observer(self, rest: str, settings: str) -> Observer:
        return Observer(self._database, rest, settings)

    def tell_costs(self, costs: Mapping[str, float]) -> None:
        """To every observer."""
        with self._database.connect() as connection:
            tell_costs(connection, costs)

    def fence(self, generation: int) -> None:
        """Write as this leader from now on. Returns once no write of an earlier one can commit."""
        self._generation = generation
        if self._database.is_shared:
            # If the last leader is frozen, each of its writes would hold up this one in turn.
            with self._database.connect() as connection:
                connection.execute(locks.END_LEADERS_WRITES)
        with self._leading(_RECORDS):
            pass

    def writing_as_leader(self) -> AbstractContextManager[Transaction]:
        """For what only the leader may decide. A deposed one finds the store unavailable."""
        return self._leading(Writer(Rank.ENGINE, as_leader=True))

    def on_commit(self, callback: Callable[[], object]) -> None:
        """Have `callback` called after each change by this process, from the thread that made it."""
        self._callbacks.append(callback)

    def note_commit(self) -> None:
        """Call them, also for a change by another process."""
        for callback in self._callbacks:
            callback()

    @contextmanager
    def reading(self, patiently: bool = False) -> Iterator[Transaction]:
        """A consistent view. A patient one is not taken for frozen while it works on what it has read."""
        with self._database.reading() as connection:
            if patiently:
                self._be_patient(connection)
            yield Transaction(connection)

    def _be_patient(self, connection: sa.Connection) -> None:
        if self._database.is_shared:
            connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = '10min'")

    def writing(self) -> AbstractContextManager[Transaction]:
        """A transaction that runs alone. It is durable when the block ends, or undone if that raises."""
        return self._writing(Writer(Rank.ENGINE))

    def writing_for(
        self, project_id: str, gives_way: bool, networks: frozenset[str] | None = None
    ) -> AbstractContextManager[Transaction]:
        """The same for a request, which goes after the engine and in turn with other projects'.

        With `networks` it runs beside those that have other networks, and may raise OutOfScope.
        """
        return self._writing(Writer(Rank.REQUEST, project_id, networks), gives_way)

    def write_for(self, project_id: str, work: Callable[[Transaction], T]) -> T:
        """Alone. `work` starts again if it has given way."""

        def attempt(gives_way: bool) -> T:
            with self.writing_for(project_id, gives_way) as tx:
                return work(tx)

        return giving_way(attempt)

    @property
    def has_scopes(self) -> bool:
        """Whether writers can run side by side."""
        return self._database.is_shared

    def networks_of(self, model: type[Record], id_: str) -> frozenset[str]:
        """The scope of a change to a record: its network, or none if it is gone."""
        columns = table_of(model).c
        with self._database.connect() as connection:
            return frozenset(
                connection.scalars(sa.select(columns[NETWORK_FIELDS[model]]).where(columns.id == id_))
            )

    def snapshot(self) -> Changes:
        with self.reading(patiently=True) as transaction:
            revision = journal.head(transaction.connection)
            records = list(load(transaction.connection, stored_models()))
        return Changes(revision, {(type(record), record.id): record for record in records})

    def changes_since(self, revision: int, but: Collection[type[Record]] = ()) -> Changes | None:
        """The newest value of all that changed after a revision, or None if the journal has lost that."""
        with self.reading() as transaction:
            if (since := journal.since(transaction.connection, revision)) is None:
                return None
            if sum(map(len, since[1])) > _QUICKLY_DECODED_BYTES:
                self._be_patient(transaction.connection)
            records, named = decode_changes(since[1], but)
            for model in {model for model, _ in named}:
                ids = [id_ for each, id_ in named if each is model]
                records |= {(model, each.id): each for each in transaction.among(model, "id", ids)}
        return Changes(since[0], records)

    def touched_since(self, revision: int) -> tuple[int, Touched] | None:
        """As `changes_since`, but with no values, and only as far as one page of the journal goes."""
        with self._database.connect() as connection:
            since = journal.since(connection, revision, paged=True)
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
        with self._leading(_RECORDS) as transaction:
            transaction.replace(records)

    def append_audit(self, rows: Sequence[audit.Row]) -> None:
        """For records that go with no change."""
        with self._noting_failure(), self._database.writing(_AUDIT) as connection:
            audit.append(connection, rows)

    def delete_audit(self, ids: Sequence[str]) -> None:
        with self._noting_failure(), self._database.writing(_AUDIT) as connection:
            audit.delete(connection, ids)

    @property
    def write_failure(self) -> str:
        """Why this process's writes fail, if they do."""
        failed_at, cause = self._failure
        return cause if time.monotonic() < failed_at + _FAILING_SECONDS else ""

    def set_statuses(self, verdicts: Collection[Verdict]) -> None:
        """Set resources' statuses, leaving out what is gone or has that status already."""
        with self.writing_as_leader() as transaction:
            for model in {verdict.model for verdict in verdicts}:
                wanted = {verdict.id: verdict for verdict in verdicts if verdict.model is model}
                found = transaction.among(model, "id", wanted)
                changed = [new for old in found if (new := wanted[old.id].applied_to(old)) != old]
                transaction.update_alike(changed)

    @contextmanager
    def _leading(self, writer: Writer) -> Iterator[Transaction]:
        with self._writing(writer) as transaction:
            fenced = self._generation and self._database.is_shared
            if fenced and transaction.execute(IN_FORCE).scalar() != self._generation:
                raise self._database.unavailable("another controller has taken the lead")
            yield transaction

    @contextmanager
    def _writing(self, writer: Writer, gives_way: bool = False) -> Iterator[Transaction]:
        recorder = None if writer.as_leader else audit.recorder.get()
        with self._noting_failure(), self._database.writing(writer) as connection:
            give_way = self._way_giver(connection) if gives_way else None
            if writer.rank is Rank.REQUEST and writer.scope is not None:
                transaction: Transaction = ScopedTransaction(
                    self._database, connection, give_way, writer.scope
                )
            else:
                transaction = Transaction(connection, give_way)
            yield transaction
            if transaction.changes:
                rows = recorder.rows_for(transaction) if recorder else ()
                self._append(connection, transaction, audit.append(connection, rows, defer=True))
        if transaction.changes:
            self._failure = 0.0, ""
            self.note_commit()
            if recorder:
                recorder.note_commit()

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except StoreUnavailable as error:
            if error.__cause__:  # the database's own word, and not a lost turn or lead
                self._failure = time.monotonic(), str(error)
                metrics.WRITE_FAILURES.inc()
            raise

    def _way_giver(self, connection: sa.Connection) -> Callable[[], None]:
        first_glance_at = time.monotonic() + _GLANCE_SECONDS

        def give_way() -> None:
            if (now := time.monotonic()) < first_glance_at:
                return
            if now >= self._glance_at:
                self._glance_at = now + _GLANCE_SECONDS
                self._is_urgently_wanted = self._database.is_urgently_wanted(connection)
            if self._is_urgently_wanted and self._database.is_urgently_wanted(connection):
                raise GaveWay("an urgent write waits")

        return give_way

    def _append(self, connection: sa.Connection, transaction: Transaction, deferred: str) -> None:
        entry = encode_changes(transaction.changes, transaction.before)
        self._room = self._room[0] - 1, self._room[1] - len(entry)
        if min(self._room) <= 0:
            self._room = self._journal_length, JOURNAL_BYTES
            journal.trim(connection, *self._room)
        if self._database.is_shared:
            journal.append_and_commit(connection, entry, deferred)
        else:
            journal.append(connection, entry)
