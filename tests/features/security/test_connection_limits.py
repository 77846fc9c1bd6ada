"""Each conntrack zone gets a limit, where the switch's schema has one."""

import json
import subprocess

from controller.debug.overview import overview
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from tests.support.rig import Rig


def make_databases(folder, nodes, with_limit):
    """With or without the column that Open vSwitch 3.3 added, whichever version is installed."""
    with OpenVSwitch(folder / "stock") as stock:
        schema = json.loads(subprocess.check_output(["ovsdb-client", "get-schema", stock.ovsdb]))
    columns = schema["tables"]["CT_Zone"]["columns"]
    columns.setdefault("limit", {"type": {"key": "integer", "min": 0, "max": 1}})
    if not with_limit:
        del columns["limit"]
    (folder / "schema").write_text(json.dumps(schema))
    for node in nodes:
        (folder / node).mkdir()
        subprocess.run(["ovsdb-tool", "create", folder / node / "conf.db", folder / "schema"], check=True)


def notices(rig):
    return rig.run(overview(rig.engine.window)).notices


def test_a_zone_is_limited_for_as_long_as_it_is_in_use(open_vswitch, tmp_path_factory):
    make_databases(folder := tmp_path_factory.mktemp("rig"), ["hv1"], with_limit=True)
    with Rig(folder, nodes=1, connections_per_port=123, connections_per_router=456) as rig:
        network = rig.network("10.0.0.0/24")

        def limits():
            query = json.dumps(["Open_vSwitch", {"op": "select", "table": "CT_Zone", "where": []}])
            reply = subprocess.check_output(["ovsdb-client", "query", rig.switches["hv1"].ovsdb, query])
            return sorted(row["limit"] for row in json.loads(reply)[0]["rows"])

        leaver, web = rig.guest(network), rig.guest(network)
        wait_until(lambda: limits() == [123, 123], "both zones to be limited")
        rig.stop_engine()
        rig.api.remove("port", leaver)
        rig.start_engine()
        wait_until(lambda: limits() == [123], "the deleted port's limit to go")

        rig.api.update("node", rig.nodes["hv1"], gateway=True)
        public = rig.network("203.0.113.0/24", **{"router:external": True})
        router = rig.api.create("router", external_gateway_info={"network_id": public["id"]})
        subnet = {"subnet_id": web["fixed_ips"][0]["subnet_id"]}
        rig.api.call("PUT", f"/v2.0/routers/{router['id']}/add_router_interface", subnet)
        wait_until(lambda: limits() == [123, 456], "the router's zone to be limited")
        rig.api.create("floatingip", floating_network_id=public["id"], port_id=web["id"])
        wait_until(lambda: limits() == [123, 123, 456], "the floating IP's zone to be limited")
        assert "ct-set-limits" not in str(notices(rig))


def test_the_status_names_nodes_that_cannot_be_told_until_their_operator_has_set_a_default(
    open_vswitch, tmp_path_factory
):
    folder = tmp_path_factory.mktemp("rig")
    make_databases(folder, ["hv1", "hv2", "hv3"], with_limit=False)
    with Rig(folder, nodes=3) as rig:
        assert not notices(rig)
        network = rig.network("10.0.0.0/24")
        rig.guest(network, on="hv1"), rig.guest(network, on="hv2")
        rig.converge()
        [line] = notices(rig)
        assert line.startswith("hv1, hv2: connections_per_port") and "ct-set-limits" in line

        words = line.partition("ovs-vsctl ")[2].replace("=N", "=65536").split()
        rig.switches["hv1"].vsctl(*words)
        wait_until(lambda: notices(rig)[0].startswith("hv2: "), "hv1 to be left out")
