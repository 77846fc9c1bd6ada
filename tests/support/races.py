"""Makes writers on PostgreSQL overlap for certain: none can commit until all have gone as far as they can."""

import gc
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg

from controller.lab.waiting import wait_until
from controller.store.locks import JOURNAL_LOCK, holding

_WAITING = (
    "SELECT count(*) FROM pg_stat_activity "
    "WHERE datname = current_database() AND cardinality(pg_blocking_pids(pid)) > 0"
)


class Race:
    def __init__(self, session, threads):
        self._session, self._threads, self.entrants = session, threads, []

    def enter(self, write, *arguments, **options):
        """Returns when it waits in the database, or is over."""
        self.entrants.append(self._threads.submit(write, *arguments, **options))

        def all_stand():
            running = sum(not each.done() for each in self.entrants)
            return self._count(_WAITING) >= running

        wait_until(all_stand, "the writer to wait")

    @property
    def committing(self):
        """How many have done all their work."""
        return self._count(f"SELECT count(*) FROM ({holding(JOURNAL_LOCK, granted=False)}) AS waiting")

    @property
    def outcomes(self):
        return [each.exception() or each.result() for each in self.entrants]

    def _count(self, query):
        return self._session.execute(query).fetchone()[0]


@contextmanager
def race(database_url):
    """Each entrant needs a store or a process of its own, unless it is to pass the others."""
    with ThreadPoolExecutor(8) as threads, psycopg.connect(database_url, autocommit=True) as session:
        session.execute(f"SELECT pg_advisory_lock({JOURNAL_LOCK})")
        # A full collection of a test process's garbage can outlast the idle time that a writer is allowed.
        gc.disable()
        try:
            yield Race(session, threads)
        finally:
            gc.enable()
