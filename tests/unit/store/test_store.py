from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from controller.model.derived import Verdict
from controller.model.network import Network
from controller.model.node import BridgeMapping, Node
from controller.model.placement import Lease, NodeHealth
from controller.model.port import FixedIp, Port
from controller.model.subnet import AllocationPool, Subnet
from controller.model.values import Route
from controller.store.errors import ConstraintViolated
from controller.store.store import Changes
from tests.support.databases import on_both_databases

pytestmark = on_both_databases


def network(id_="net", **fields):
    return Network(id=id_, mtu=1500, network_type="local", **fields)


def port(id_="port", mac="fa:16:3e:00:00:01", address="10.0.0.5", network_id="net"):
    return Port(id=id_, network_id=network_id, mac_address=mac, fixed_ips=(FixedIp("sub", address),))


def lease(id_, number):
    return Lease(id=id_, node_id="hv1", pool="vlan", owner=id_, number=number)


def insert(store, *resources):
    with store.writing() as tx:
        return [tx.insert([resource])[0] for resource in resources]


SUBNET = Subnet(
    id="sub",
    network_id="net",
    ip_version=4,
    cidr="10.0.0.0/24",
    allocation_pools=(AllocationPool("10.0.0.2", "10.0.0.9"),),
    host_routes=(Route("10.1.0.0/16", "10.0.0.1"),),
)


def begun(store):
    """A revision at which the store is still empty."""
    store.record({(Lease, "none"): None})
    return store.head()


def test_records_come_back_equal_from_the_tables_and_from_the_journal(store, open_store):
    node = Node(
        id="n", name="hv1", ovsdb="unix:/a", tunnel_ip="10.9.0.1", bridge_mappings=(BridgeMapping("a", "b"),)
    )
    start = begun(store)
    written = insert(store, network(tags=("é",)), SUBNET, replace(port(), profile={"a": [1]}), node)
    written.append(NodeHealth(id="n", alive=True, since=1798230000.25, problems=("hv1: no br-ex",)))
    store.record({(NodeHealth, "n"): written[-1]})

    expected = Changes(store.head(), {(type(record), record.id): record for record in written})
    assert open_store().snapshot() == expected
    assert store.changes_since(start) == expected


def test_changes_are_folded_to_the_newest_value(store):
    assert store.changes_since(0) == Changes(0, {})
    kept, _, _ = insert(store, network("kept"), network("gone"), network("untouched"))
    start = store.head()
    for name in ("first", "second"):
        with store.writing() as tx:
            [kept] = tx.update([replace(kept, name=name)])
    with store.writing() as tx:
        tx.delete(Network, ["gone"])

    head = store.head()
    assert store.changes_since(start) == Changes(head, {(Network, "kept"): kept, (Network, "gone"): None})
    assert store.changes_since(head) == Changes(head, {})


def test_a_reader_behind_the_trimmed_journal_or_ahead_of_it_must_reload(open_store):
    store = open_store(journal_length=3)
    revisions = [insert(store, network(str(number))) and store.head() for number in range(9)]

    assert [store.changes_since(revision) for revision in (0, revisions[1], revisions[-1] + 1)] == [None] * 3
    assert len(store.changes_since(revisions[5]).records) == 3
    assert store.snapshot().revision == revisions[-1]


def test_revisions_grow_though_the_clock_goes_back(store, monkeypatch):
    first = begun(store)
    monkeypatch.setattr("time.time_ns", lambda: 0)
    assert first < begun(store) < begun(store)


def test_a_failed_transaction_leaves_nothing_and_wakes_nobody(store):
    commits = []
    store.on_commit(lambda: commits.append(store.snapshot().revision))
    with pytest.raises(ZeroDivisionError), store.writing() as tx:
        tx.insert([network("lost")])
        raise ZeroDivisionError
    insert(store, network("kept"))

    assert list(store.snapshot().records) == [(Network, "kept")]
    assert commits == [store.head()]


def test_a_key_is_never_reused(store):
    assert [each.key for each in insert(store, network("a"), network("b"))] == [1, 2]
    with store.writing() as tx:
        tx.delete(Network, ["b"])
    assert insert(store, network("c"))[0].key == 3


def test_the_database_itself_refuses_duplicates_and_dangling_references(store):
    insert(store, network(segment_key="vxlan::7"), SUBNET, port())
    other_mac = "fa:16:3e:00:00:02"
    for resource in (
        port("same-mac", address="10.0.0.6"),
        port("same-address", other_mac),
        port("no-network", other_mac, "10.0.0.6", network_id="nowhere"),
        network("same-segment", segment_key="vxlan::7"),
    ):
        with pytest.raises(ConstraintViolated):
            insert(store, resource)
    with pytest.raises(ConstraintViolated), store.writing() as tx:
        tx.delete(Subnet, ["sub"])

    insert(store, port("fine", other_mac, "10.0.0.6"))
    assert {id_ for _, id_ in store.snapshot().records} == {"net", "sub", "port", "fine"}


def test_leases_can_swap_numbers_but_not_share_one(store):
    store.record({(Lease, "a"): lease("a", 1), (Lease, "b"): lease("b", 2)})
    swapped = {(Lease, "a"): lease("a", 2), (Lease, "b"): lease("b", 1)}
    store.record(swapped)
    with pytest.raises(ConstraintViolated):
        store.record({(Lease, "c"): lease("c", 1)})
    assert store.snapshot().records == swapped

    store.record({(Lease, "b"): None, (Lease, "c"): lease("c", 1)})
    assert set(store.snapshot().records) == {(Lease, "a"), (Lease, "c")}


def test_statuses_skip_what_is_gone_or_unchanged(store):
    insert(store, network(), SUBNET, port())
    start = store.head()
    gone = [Verdict(id=f"gone{number}", model=Port, status="ACTIVE") for number in range(70_000)]
    active = Verdict(id="port", model=Port, status="ACTIVE")
    store.set_statuses([*gone, active, Verdict(id="net", model=Network, status="ACTIVE")])
    head = store.head()
    store.set_statuses([active])

    changes = store.changes_since(start)
    [changed] = changes.records.values()
    assert (changes.revision, changed.id, changed.status) == (head, "port", "ACTIVE")
    assert changed.revision_number == 2


def test_records_and_statuses_that_are_written_in_bulk_come_back_equal(store, open_store):
    ports = [port(f"p{n}", f"fa:16:3e:00:00:{n:02x}", f"10.0.0.{n}") for n in range(1, 5)]
    insert(store, network(), SUBNET, *ports)
    start = store.head()
    records = [lease(f"l{number}", number) for number in range(1030)]
    records += [
        NodeHealth(id=f"n{n}", alive=False, since=1798230000.25, problems=("é '\"",)) for n in range(30)
    ]
    written = {(type(each), each.id): each for each in records}
    statuses = {"p1": "ACTIVE", "p2": "ERROR", "p3": "ACTIVE"}

    store.record(written)
    store.set_statuses([Verdict(id=id_, model=Port, status=status) for id_, status in statuses.items()])

    stored = open_store().snapshot().records
    assert written.items() <= stored.items()
    journalled = store.changes_since(start, but=(Lease, NodeHealth)).records
    assert journalled == {(Port, id_): stored[Port, id_] for id_ in statuses}
    assert {each.id: each.status for each in journalled.values()} == statuses
    assert stored[Port, "p4"].revision_number == 1


def test_a_follower_misses_nothing_while_two_controllers_write(open_store):
    stores, seen = [open_store(), open_store()], {}
    revision = begun(stores[0])
    with ThreadPoolExecutor(6) as pool:
        writes = [pool.submit(insert, stores[number % 2], network(str(number))) for number in range(60)]
        for write in writes:
            write.result()
            changes = stores[0].changes_since(revision)
            revision, seen = changes.revision, seen | changes.records

    assert Changes(revision, seen) == stores[1].snapshot()
    assert sorted(record.key for record in seen.values()) == list(range(1, 61))


def test_a_read_sees_one_moment(store):
    with store.reading() as tx:
        assert tx.find(Network) == []
        insert(store, network())
        assert tx.find(Network) == []
    assert len(store.snapshot().records) == 1
