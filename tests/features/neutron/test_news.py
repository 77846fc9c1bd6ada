"""A controller with a switch, as Neutron's driver and an operator see it."""

import asyncio
from collections import defaultdict
from unittest.mock import AsyncMock, Mock

from baryon_neutron.client import ROOT
from controller.apps.neutron.model import NeutronRecord
from controller.apps.neutron.news import NeutronNews
from controller.lab.guest import Guest
from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath
from controller.lab.waiting import wait_until
from controller.model.port import Port
from tests.features.neutron.source import Database
from tests.support.what_if import Change, what_if


def test_neutron_hears_of_statuses_and_the_tools_still_work(open_vswitch, tmp_path):
    with Lab.up(tmp_path, 1, Datapath.DUMMY, {"follow_neutron": True, "default_quota": 1}) as lab:
        api, neutron, bound = lab.api, Database(lab.api.url), {"binding:host_id": "hv1"}
        subnet, group = neutron.network(), neutron.add("security_group")
        neutron.rule(group, "egress")
        rule = neutron.rule(group, protocol="icmp")
        web, db = (neutron.port(subnet, number, group, **bound) for number in (5, 6))
        neutron.sync.resync(everything=False)
        api.converge()

        def news(listener="a"):
            return api.call("GET", f"{ROOT}/news", listener=listener)

        def vif(host):
            return api.call("GET", f"{ROOT}/vif", network_id=subnet["network_id"], host=host)["vif_type"]

        assert (vif("HV1"), vif("hv9")) == ("ovs", "binding_failed")
        assert news() == {"your_turn": True, "statuses": [], "dhcp_ports": {}}
        for number, port in enumerate((web, db)):
            Guest(f"guest{number}", lab.nodes["hv1"], port["id"]).plug(port["mac_address"], 1450)
            told = {"kind": "port", "id": port["id"], "revision": 1, "status": "ACTIVE"}
            wait_until(lambda told=told: told in news()["statuses"], "news of the port")
            neutron.change(port, status="ACTIVE")
            neutron.sync.push({"port": [port["id"]]})
        assert news()["statuses"] == []

        # Tempest waits for this, on a router that it leaves disabled.
        marks = {
            "device_owner": "network:router_interface",
            "device_id": neutron.add("router", admin_state_up=False)["id"],
        }
        interface = neutron.port(subnet, 1, **marks)
        neutron.sync.resync(everything=False)
        told = {"kind": "port", "id": interface["id"], "revision": 1, "status": "ACTIVE"}
        wait_until(lambda: told in news()["statuses"], "news of the interface")

        api.converge()
        ends = {"from": web["id"], "to": db["id"]}
        assert api.call("GET", "/baryon/v1/trace", **ends, traffic="icmp")["delivered"]
        assert not api.call("GET", "/baryon/v1/trace", **ends, traffic="tcp/80")["delivered"]
        over_quota = Change.create("port", network_id=subnet["network_id"], project_id="red")
        answer = what_if(api.http, Change.delete("security_group_rule", rule["id"]), over_quota).json()
        assert db["id"] in str(answer["lost"])
        assert web["id"] in str(api.call("GET", "/baryon/v1/topology", project="red"))
        api.call("POST", "/v2.0/log/logs", {"log": {"resource_type": "security_group", "project_id": "red"}})
        audited = {each["resource_type"] for each in api.call("GET", "/baryon/v1/audit")["records"]}
        assert {"port", "log"} <= audited
        assert "neutron_record" not in audited

        neutron.change(db, **{"binding:vnic_type": "direct"})
        for _ in range(2):
            neutron.sync.resync(everything=False)
        wait_until(lambda: "ERROR" in [each["status"] for each in news()["statuses"]], "news of the refusal")
        assert f"port {db['id']} is not as Neutron has it" in str(api.call("GET", "/baryon/v1/overview"))


def test_a_second_push_does_not_end_the_wait_for_a_migrations_destination():
    records = {
        Port: Port(id="web", network_id="red", mac_address="fa:16:3e:00:00:05", status="ACTIVE"),
        NeutronRecord: NeutronRecord(id="web", kind="port", status="DOWN"),
    }
    window = Mock(until=AsyncMock(), touched=[])
    window.view = Mock(records=defaultdict(dict), get=lambda model, id_: records.get(model))
    window.has_confirmed.return_value = False
    worker = NeutronNews(window)

    def statuses():
        return [each.status for each in asyncio.run(worker.listen("a", "", 0)).statuses]

    for number, touched in enumerate((["destination"], []), 1):
        window.pass_number, window.touched = number, touched
        worker.review({(NeutronRecord, "web")})
        assert statuses() == []
    window.has_confirmed.return_value = True
    assert statuses() == ["ACTIVE"]
