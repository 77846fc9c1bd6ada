"""An import holds up no other writer, and loses nothing that they write."""

import pytest

from controller.model.errors import Conflict
from controller.model.network import Network
from controller.model.placement import GatewayHealth
from controller.model.port import Port
from controller.services.caller import Caller
from controller.services.requests import Requests
from controller.settings import Settings
from tests.support.databases import on_both_databases
from tests.support.features import REGISTRY
from tests.system.importing.neutron import recorded
from tests.system.importing.test_from_neutron import ADMIN, bring, stored


@on_both_databases
def test_others_write_while_it_runs_and_all_of_both_is_kept(open_store):
    store, made = open_store(timeout=2), []
    networks = Requests(Settings(default_quota=-1), store, REGISTRY, Network, Caller.admin("busy"))

    def meanwhile(step, done, total):
        store.record({(GatewayHealth, step): GatewayHealth(id=step, down=True)})
        made.extend(networks.create([{"provider:network_type": "local"}]))

    report = bring(store, recorded(), progress=meanwhile)

    held = stored(store, Network)
    assert len({network.key for network in held}) == len(held)
    assert {each["id"] for each in made} < {network.id for network in held}
    assert report.counts["network"].created == 6


def test_it_starts_again_if_what_it_stands_on_changes_and_in_the_end_gives_up(store):
    neutron, taken = recorded(), []
    [port, *_] = (each for each in neutron["port"] if each["device_owner"].startswith("compute:"))
    bring(store, neutron | {"port": [each for each in neutron["port"] if each is not port]})
    ports = Requests(Settings(), store, REGISTRY, Port, ADMIN)

    def rival(step, done, total, times):
        if step == "port" and done == total and len(taken) < times:
            taken.extend(ports.create([{"network_id": port["network_id"], "fixed_ips": []}]))

    with pytest.raises(Conflict, match="Nothing was imported"):
        bring(store, neutron, progress=lambda *at: rival(*at, times=99))
    assert not stored(store, Port, id=port["id"])

    taken.clear()
    assert bring(store, neutron, progress=lambda *at: rival(*at, times=1)).counts["port"].created == 1
    assert stored(store, Port, id=port["id"]) and stored(store, Port, id=taken[0]["id"])
