import os
import signal
from contextlib import ExitStack, closing

import pytest
import sqlalchemy as sa

from controller.model.placement import NodeHealth
from controller.store.election import ControllerInfo
from controller.store.store import Store, StoreUnavailable
from tests.support.databases import on_both_databases, on_postgresql

HEALTH = {(NodeHealth, "hv1"): NodeHealth(id="hv1", alive=True, since=1.0)}


@on_postgresql
def test_a_crashed_server_is_unavailable_and_then_has_everything(store, postgresql):
    store.record(HEALTH)
    postgresql.crash()
    try:
        for call in (
            store.ping,
            store.snapshot,
            lambda: store.changes_since(0),
            lambda: store.record(HEALTH),
        ):
            with pytest.raises(StoreUnavailable):
                call()
    finally:
        postgresql.start()
    assert store.snapshot().records == HEALTH


@on_postgresql
def test_a_frozen_server_is_given_up_on(open_store):
    store = open_store(timeout=2)
    with pytest.raises(StoreUnavailable, match="no answer"), store.reading() as tx:
        [backend] = tx.scalars(sa.select(sa.func.pg_backend_pid()))
        os.kill(backend, signal.SIGSTOP)
        try:
            tx.find(NodeHealth)
        finally:
            os.kill(backend, signal.SIGCONT)
    store.record(HEALTH)
    assert store.snapshot().records == HEALTH


@on_both_databases
def test_a_stuck_writer_fails_other_writers_but_no_reader(store, open_store):
    impatient = open_store(timeout=2)
    with store.writing() as tx:
        if store.name.startswith("postgresql"):  # which would end this writer after 3.5 s
            tx.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        with pytest.raises(StoreUnavailable):
            impatient.record(HEALTH)
        assert impatient.snapshot().records == {}
    impatient.record(HEALTH)
    assert store.snapshot().records == HEALTH


def test_a_file_that_is_no_database_is_named_and_left_alone(tmp_path):
    path = tmp_path / "notes.txt"
    path.write_text("my notes\n" * 100)
    with pytest.raises(StoreUnavailable, match=r"notes\.txt.*not a database"):
        Store(f"sqlite:///{path}").migrate()
    assert path.read_text() == "my notes\n" * 100


def test_an_error_does_not_show_the_password(tmp_path):
    with pytest.raises(StoreUnavailable) as raised:
        Store(f"postgresql://baryon:hunter2@/baryon?host={tmp_path}&password=hunter2").ping()
    assert "hunter2" not in str(raised.value)


def test_only_its_owner_can_read_a_new_file(tmp_path):
    Store(f"sqlite:///{tmp_path}/new.db").migrate()

    assert {path.stat().st_mode & 0o777 for path in tmp_path.glob("new.db*")} == {0o600}


@on_postgresql
def test_of_two_controllers_with_one_address_the_standby_says_so(store, monkeypatch):
    monkeypatch.setattr("controller.store.election.HEARTBEAT_SECONDS", 0)
    with ExitStack() as stack:
        leader, twin, other = (
            stack.enter_context(closing(store.election(ControllerInfo(address, address))))
            for address in ("tcp:one", "tcp:one", "tcp:two")
        )
        for election in (leader, twin, other, leader, other):
            assert election.hold_round(stand=True).leader == "tcp:one"
        with pytest.raises(StoreUnavailable, match="advertised_openflow"):
            twin.hold_round(stand=True)
        assert leader.hold_round(stand=True).lease_seconds
