import grpc
import pytest
import sqlalchemy as sa

from controller.api import tokens
from controller.api.grpc.watch import WATCHES_A_PROJECT
from controller.lab.waiting import wait_until
from controller.model.errors import Forgotten
from controller.model.network import Network
from controller.services.caller import Caller
from controller.services.feed import Feed
from controller.services.requests import Requests
from controller.services.watching import MOST_SHARED, Watcher
from controller.settings import Settings
from tests.support.databases import on_both_databases
from tests.support.doors import Grpc
from tests.support.features import REGISTRY
from tests.support.guarded import CHANNEL_OPTIONS


class Mirror:
    """What a client holds, by id."""

    def __init__(self, rpc, *collections, held=(), **request):
        self.held, self.told = dict(held), []
        self.stream = rpc("WatchService.Watch", collections=list(collections), **request)
        self.until(lambda: True)

    def until(self, condition):
        for reply in self.stream:
            for event in reply.events:
                self.told.append(event.id)
                if event.deleted:
                    self.held.pop(event.id, None)
                else:
                    self.held[event.id] = getattr(event, event.WhichOneof("resource"))
            if reply.HasField("revision") and condition():
                self.revision = reply.revision
                return
        pytest.fail("the stream ended")


def code_that_ends(stream):
    with pytest.raises(grpc.RpcError) as caught:
        list(stream)
    return caught.value.code().name


def test_a_snapshot_then_changes_then_what_was_missed(guarded, project, rpc):
    others = guarded.grpc("others").rpc
    network = rpc("NetworkService.Create", network={})
    ports = rpc("PortService.BatchCreate", ports=[{"network_id": network.id}] * 250).ports
    mirror = Mirror(rpc, "Ports")
    assert mirror.held == {port.id: port for port in ports}

    secret = others("PortService.Create", port={"network_id": others("NetworkService.Create", network={}).id})
    rpc("PortService.Delete", id=ports[0].id)
    renamed = rpc("PortService.Update", id=ports[1].id, port={"name": "web"})
    mirror.until(lambda: mirror.held[renamed.id] == renamed)
    assert mirror.told[250:] in ([ports[0].id, renamed.id], [renamed.id, ports[0].id])
    assert ports[0].id not in mirror.held and not renamed.HasField("binding_host_id")
    mirror.stream.cancel()

    others("PortService.Delete", id=secret.id)
    rpc("PortService.Delete", id=ports[2].id)
    late = rpc("PortService.Create", port={"network_id": network.id})
    resumed = Mirror(rpc, "ports", held=mirror.held, revision=mirror.revision)
    assert sorted(resumed.told) == sorted([ports[2].id, late.id])
    assert resumed.held == {port.id: port for port in rpc("PortService.List").ports}
    overseer = Mirror(guarded.grpc(project, "admin").rpc, "ports", revision=mirror.revision)
    assert sorted(overseer.told) == sorted([secret.id, ports[2].id, late.id])


def test_what_is_shared_comes_and_goes_though_it_does_not_change(guarded, rpc):
    admin = guarded.grpc("ops", "admin").rpc
    network = admin("NetworkService.Create", network={})
    subnet = admin(
        "SubnetService.Create", subnet={"network_id": network.id, "ip_version": 4, "cidr": "10.0.0.0/24"}
    )

    def share(shared):
        admin("NetworkService.Update", id=network.id, network={"shared": shared})

    mirror = Mirror(rpc)
    assert subnet.id not in mirror.held
    for shared in (True, False, True):
        share(shared)
        mirror.until(lambda shared=shared: (subnet.id in mirror.held) == shared)
    mirror.stream.cancel()
    share(False)
    shared = [f"subnets/{subnet.id}"]
    assert not Mirror(rpc, "subnets", held={subnet.id: subnet}, revision=mirror.revision, shared=shared).held


def test_a_watch_that_cannot_be_served_says_why(guarded, project, rpc):
    assert code_that_ends(guarded.grpc().rpc("WatchService.Watch")) == "UNAUTHENTICATED"
    assert code_that_ends(rpc("WatchService.Watch", collections=["agents"])) == "INVALID_ARGUMENT"
    assert code_that_ends(rpc("WatchService.Watch", revision=2**62)) == "OUT_OF_RANGE"
    assert code_that_ends(rpc("WatchService.Watch", revision=-1)) == "INVALID_ARGUMENT"
    held = {"revision": Mirror(rpc, "ports").revision, "shared": ["ports/x"] * (MOST_SHARED + 1)}
    assert code_that_ends(rpc("WatchService.Watch", **held)) == "OUT_OF_RANGE"

    token, secret = tokens.issue(guarded.store, project, "reader", "", None)
    mirror = Mirror(Grpc(guarded.channel, secret).rpc, "networks")
    tokens.revoke(guarded.store, token.id)
    rpc("NetworkService.Create", network={})
    with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
        next(mirror.stream)

    mirrors = [Mirror(rpc, "nodes") for _ in range(WATCHES_A_PROJECT)]
    assert code_that_ends(rpc("WatchService.Watch")) == "RESOURCE_EXHAUSTED"
    for each in mirrors:
        each.stream.cancel()


def test_a_slow_watcher_is_cut_off_and_holds_up_no_other(guarded, project, rpc):
    small_window = [*CHANNEL_OPTIONS, ("grpc.http2.bdp_probe", False)]
    with grpc.insecure_channel(guarded.server.flags["grpc"], small_window) as channel:
        slow = Mirror(Grpc(channel, guarded.token(project, "reader")).rpc, "address_scopes")
        quick = Mirror(rpc, "address_scopes")
        cut = guarded.server.log.count("Watch RESOURCE_EXHAUSTED")
        scope = {"ip_version": 4, "name": "n" * 255, "description": "d" * 255}
        rpc("AddressScopeService.BatchCreate", address_scopes=[scope] * 1000)
        quick.until(lambda: len(quick.held) == 1000)
        wait_until(lambda: guarded.server.log.count("Watch RESOURCE_EXHAUSTED") > cut, "the cut")
        with pytest.raises(grpc.RpcError, match="RESOURCE_EXHAUSTED"):
            slow.until(lambda: False)
    assert len(slow.held) < 1000
    assert Mirror(rpc, "address_scopes", held=slow.held, revision=slow.revision).held == quick.held


@on_both_databases
def test_a_watcher_that_the_journal_has_left_behind_is_told_so(open_store):
    store, caller = open_store(journal_length=2), Caller("red", frozenset({"member"}))
    networks = Requests(Settings(), store, REGISTRY, Network, caller)
    keeping_up, behind = (Watcher(Settings(), store, REGISTRY, caller, ["networks"]) for _ in range(2))
    networks.create([{}])
    assert list(keeping_up.catch_up()) == list(behind.catch_up())
    for _ in range(5):
        [made] = networks.create([{}])
        assert [event.view for batch in keeping_up.catch_up() for event in batch.events] == [made]
    with pytest.raises(Forgotten):
        list(behind.catch_up())


def test_a_projects_watchers_share_the_work_and_skip_what_was_not_touched(store):
    caller, feed, seen = Caller("red", frozenset({"member"})), Feed(store, 60), []
    networks = Requests(Settings(), store, REGISTRY, Network, caller)
    [made] = networks.create([{}])
    watchers = [Watcher(Settings(), store, REGISTRY, caller, [], feed) for _ in range(8)]
    for watcher in watchers:
        list(watcher.catch_up())

    def statements_of(some):
        seen.clear()
        for watcher in some:
            assert [event.view["name"] for batch in watcher.catch_up() for event in batch.events] == ["new"]
        return len(seen)

    def note(*arguments):
        seen.append(arguments[2])

    networks.update(made["id"], {"name": "new"})
    sa.event.listen(sa.Engine, "before_cursor_execute", note)
    try:
        assert 0 < statements_of(watchers[:1]) < 25
        assert statements_of(watchers[1:]) == 0
    finally:
        sa.event.remove(sa.Engine, "before_cursor_execute", note)


def test_a_watcher_that_is_far_behind_reads_the_journal_page_by_page(store, monkeypatch):
    monkeypatch.setattr("controller.store.journal._PAGE_BYTES", 1)
    caller = Caller("red", frozenset({"member"}))
    networks, watcher = (
        Requests(Settings(), store, REGISTRY, Network, caller),
        Watcher(Settings(), store, REGISTRY, caller, []),
    )
    networks.create([{}])
    watcher.resume(store.head(), ())
    made = [networks.create([{}])[0]["id"] for _ in range(6)]

    batches = list(watcher.catch_up())

    assert sorted(event.id for batch in batches for event in batch.events) == sorted(made)
    assert len(batches) == 3 and batches[-1].revision == store.head()
