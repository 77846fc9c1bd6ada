"""Writers that have only their networks to themselves, on a real PostgreSQL."""

import asyncio
import logging
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from types import SimpleNamespace

import pytest
import sqlalchemy as sa

from baryon_plugins.qos.model import PortBinding
from controller.api.leader import LeaderLookup, PlanningCosts
from controller.model.network import Network
from controller.model.placement import GatewayHealth
from controller.model.port import Port
from controller.model.security_group import SecurityGroup
from controller.model.subnet import Subnet
from controller.services.caller import Caller
from controller.services.requests import Requests
from controller.settings import Settings
from controller.shares import Shares
from controller.store.errors import OutOfScope, StoreUnavailable
from controller.store.tables import rows_of, table_of
from tests.support.databases import on_postgresql
from tests.support.features import REGISTRY
from tests.support.races import race

pytestmark = on_postgresql
SETTINGS, RED = Settings(), Caller("red", frozenset({"member"}))


def ask(store, model):
    return Requests(SETTINGS, store, REGISTRY, model, RED)


def create(store, model, **fields):
    return ask(store, model).create([fields])[0]


@pytest.fixture
def networks(store):
    return [create(store, Network)["id"] for _ in range(2)]


def test_whatever_could_concern_another_network_is_refused_before_it_acts(store, networks):
    own, other = (create(store, Port, network_id=each)["id"] for each in networks)
    ports, members = table_of(Port), rows_of(Port, "security_groups")
    groups, head = table_of(SecurityGroup), store.head()
    with store.reading() as tx:
        foreign, [group] = tx.get(Port, other), tx.find(SecurityGroup)

    with store.writing_for("red", False, frozenset(networks[:1])) as tx:
        for step in (
            lambda: tx.get(Port, other),
            lambda: tx.get(PortBinding, other),
            lambda: tx.find(Port, name="not yet taken"),
            lambda: tx.among(Subnet, "network_id", networks),
            lambda: tx.scalars(sa.select(sa.func.count()).select_from(ports)),
            lambda: tx.scalars(sa.select(groups.c.id).where(groups.c.id.in_(sa.select(members.c.value)))),
            lambda: tx.execute(sa.text("SELECT 1")),
            lambda: tx.cursor("segments/vxlan/"),
            lambda: tx.insert([replace(foreign, id="new")]),
            lambda: tx.update([foreign]),
            lambda: tx.update([group]),
            lambda: tx.delete(Port, [other]),
            lambda: tx.replace({(GatewayHealth, "hv1"): GatewayHealth(id="hv1", down=True)}),
        ):
            with pytest.raises(OutOfScope):
                step()
        assert tx.find(Port, network_id=networks[0]) == [tx.get(Port, own)]
        assert tx.scalars(sa.select(groups.c.id)) == [group.id]

    assert store.head() == head


def test_the_usual_requests_keep_to_their_network_and_the_rest_start_again(store, networks, caplog):
    caplog.set_level(logging.DEBUG, "controller.services.requests")
    subnet = create(store, Subnet, network_id=networks[0], cidr="10.0.0.0/24", ip_version=4)
    port = create(store, Port, network_id=networks[0], mac_address="fa:16:3e:00:00:01")
    ask(store, Port).update(port["id"], {"fixed_ips": [{"ip_address": "10.0.0.77"}], "security_groups": []})
    ask(store, Port).retag(port["id"], lambda _: ["web"])
    ask(store, Network).update(networks[0], {"name": "front", "mtu": 1400})
    ask(store, Subnet).update(subnet["id"], {"name": "front"})
    ask(store, Port).delete(port["id"].upper())
    ask(store, Subnet).delete(subnet["id"])
    assert "alone" not in caplog.text

    with store.writing() as tx:
        tx.update([replace(group, default_of=None, name="old") for group in tx.find(SecurityGroup)])
    port = create(store, Port, network_id=networks[0])
    assert "alone: it writes security_groups" in caplog.text
    assert ask(store, SecurityGroup).show(port["security_groups"][0])["name"] == "default"


def test_two_networks_that_draw_one_mac_get_two(store, open_store, networks, database_url, monkeypatch):
    draws = iter([b"\0\0\1", b"\0\0\1", b"\0\0\2", b"\0\0\3"])
    monkeypatch.setattr("controller.ipam.macs.random.randbytes", lambda _: next(draws))

    with race(database_url) as writers:
        for each in networks:
            writers.enter(create, store, Port, network_id=each)

    assert len({port["mac_address"] for port in writers.outcomes}) == 2


def test_a_follower_misses_no_commit_and_no_key_is_given_twice(store, open_store):
    networks = [create(store, Network)["id"] for _ in range(6)]
    stores, revision, seen = [store, open_store()] * 3, store.head(), {}

    def write(store, network):
        return [create(store, Port, network_id=network)["id"] for _ in range(10)]

    with ThreadPoolExecutor(6) as threads:
        writers, over = [threads.submit(write, *each) for each in zip(stores, networks, strict=True)], False
        while not over:
            over = all(each.done() for each in writers)
            changes = store.changes_since(revision)
            revision, seen = changes.revision, seen | changes.records

    made = [[seen[Port, id_].key for id_ in each.result()] for each in writers]
    assert all(keys == sorted(keys) for keys in made)
    assert len({key for keys in made for key in keys}) == 60


def test_the_engine_passes_requests_that_wait(store, open_store, networks, database_url):
    first, second, order = open_store(), open_store(), []

    def write(name, transaction):
        with transaction as tx:
            order.append(name)
            tx.replace({(GatewayHealth, name): GatewayHealth(id=name, down=True)})

    with race(database_url) as writers:
        writers.enter(create, first, Port, network_id=networks[0])
        writers.enter(write, "request", second.writing_for("blue", False))
        writers.enter(second.record, {(GatewayHealth, "hv1"): GatewayHealth(id="hv1", down=True)})
        assert writers.committing == 2
        writers.enter(write, "engine", second.writing_as_leader())

    assert order == ["engine", "request"]


def test_a_new_leader_ends_the_writes_of_the_last(store, open_store):
    heir, fenced = open_store(), False
    with pytest.raises(StoreUnavailable), store.writing_as_leader() as tx:
        tx.replace({(GatewayHealth, "hv1"): GatewayHealth(id="hv1", down=True)})
        tx.connection.exec_driver_sql("SET LOCAL idle_in_transaction_session_timeout = 0")
        heir.fence(0)
        fenced = True
    assert fenced and not heir.snapshot().records


def test_a_project_pays_for_its_planning_in_the_process_where_it_wrote(store, open_store):
    shares = Shares(0.25)

    async def plan():
        lookup = LeaderLookup(open_store(), Settings(), shares)
        leader = SimpleNamespace(leads=True, tally=None)
        costs = PlanningCosts(store, leader, Shares(0.25))
        tasks = asyncio.gather(lookup.run(), costs.run())
        async with asyncio.timeout(60):
            await lookup.until(lambda: lookup.tally.apis)
            leader.tally = lookup.tally
            for project_id in ("red", "blue"):
                shares.charge(project_id, 0, wrote=True)
            costs.charge(time.monotonic(), {"red": 9.0, "blue": 0.1})
            await lookup.until(lambda: shares.rest_of("red"))
        tasks.cancel()

    asyncio.run(plan())
    assert not shares.rest_of("blue")
