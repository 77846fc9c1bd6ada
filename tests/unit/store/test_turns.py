"""Who writes next, and what one writer can make the journal hold."""

import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import sqlalchemy as sa

from controller.lab.waiting import wait_until
from controller.model.placement import GatewayHealth
from controller.model.security_group import AddressGroup
from controller.store import store as store_module
from controller.store.store import giving_way
from controller.store.tables import journal
from controller.store.writer_queue import Rank, Writer, WriterQueue
from tests.support.databases import on_both_databases


def test_the_engine_goes_first_and_projects_take_turns():
    queue, order = WriterQueue(), []
    greedy, quiet = Writer(Rank.REQUEST, "greedy"), Writer(Rank.REQUEST, "quiet")

    def write(writer):
        with queue.turn(writer, 60):
            order.append(writer)

    with ThreadPoolExecutor(5) as threads, queue.turn(greedy, 60):
        for count, writer in enumerate([greedy, greedy, quiet, Writer(Rank.ENGINE), Writer(Rank.URGENT)], 1):
            threads.submit(write, writer)
            wait_until(lambda count=count: len(queue._waiting) == count, "it to wait")
        with queue.turn(quiet, 0) as came:
            assert not came

    assert order == [Writer(Rank.URGENT), Writer(Rank.ENGINE), quiet, greedy, greedy]


@on_both_databases
def test_a_long_request_gives_way_to_a_failover_at_either_controller(store, open_store):
    leader = open_store() if store.name.startswith("postgresql") else store
    writing, health = threading.Event(), GatewayHealth(id="hv1", down=True)

    def endless(gives_way):
        with store.writing_for("greedy", gives_way) as tx:
            tx.insert([AddressGroup(id="late")])
            writing.set()
            wait_until(lambda: tx.find(GatewayHealth), "the failover to be stored")

    with ThreadPoolExecutor() as request:
        done = request.submit(giving_way, endless)
        assert writing.wait(60)
        leader.record({(GatewayHealth, "hv1"): health})
        done.result()

    assert {id_ for _, id_ in store.snapshot().records} == {"hv1", "late"}


def journal_bytes(store):
    with store.reading() as tx:
        return tx.scalars(sa.select(sa.func.sum(sa.func.length(journal.c.changes))))[0]


def renamed(store, group, times):
    for number in range(times):
        with store.writing() as tx:
            [group] = tx.update([replace(group, name=str(number))])
    return group


def group_of(store, count):
    addresses = tuple(f"10.0.{n // 250}.{n % 250}/32" for n in range(count))
    with store.writing() as tx:
        return tx.insert([AddressGroup(id="big", addresses=addresses)])[0]


@on_both_databases
def test_the_journal_only_names_what_is_large(store):
    group, start = group_of(store, 10_000), store.head()

    group = renamed(store, group, 20)

    assert journal_bytes(store) < 2000
    assert store.changes_since(start).records == {(AddressGroup, "big"): group}
    assert store.touched_since(start) == (store.head(), {AddressGroup: {"big": None}})


@on_both_databases
def test_the_journal_is_bounded_in_bytes_and_watched_in_pages(store, monkeypatch):
    monkeypatch.setattr(store_module, "JOURNAL_BYTES", 100_000)
    monkeypatch.setattr("controller.store.journal._PAGE_BYTES", 30_000)
    group, start = group_of(store, 800), store.head()
    group, recent = renamed(store, group, 40), store.head()
    renamed(store, group, 5)

    assert journal_bytes(store) < 240_000
    assert store.changes_since(start) is None
    assert recent < store.touched_since(recent)[0] < store.head()
