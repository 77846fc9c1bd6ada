"""Each port's conntrack zone gets a limit, where the switch's schema has one."""

import json
import subprocess

from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from tests.support.rig import Rig


def give_zones_a_limit(folder):
    """Make a switch's database with the column that Open vSwitch 3.3 added."""
    with OpenVSwitch(folder / "stock") as stock:
        schema = json.loads(subprocess.check_output(["ovsdb-client", "get-schema", stock.ovsdb]))
    schema["tables"]["CT_Zone"]["columns"].setdefault(
        "limit", {"type": {"key": "integer", "min": 0, "max": 1}}
    )
    (folder / "schema").write_text(json.dumps(schema))
    (folder / "hv1").mkdir()
    subprocess.run(["ovsdb-tool", "create", folder / "hv1/conf.db", folder / "schema"], check=True)


def test_a_ports_zone_is_limited_for_as_long_as_it_is_the_ports(tmp_path_factory):
    give_zones_a_limit(folder := tmp_path_factory.mktemp("rig"))
    with Rig(folder, nodes=1, connections_per_port=123) as rig:
        network = rig.network("10.0.0.0/24")

        def limits():
            query = json.dumps(["Open_vSwitch", {"op": "select", "table": "CT_Zone", "where": []}])
            reply = subprocess.check_output(["ovsdb-client", "query", rig.switches["hv1"].ovsdb, query])
            return [row["limit"] for row in json.loads(reply)[0]["rows"]]

        leaver, _ = rig.guest(network), rig.guest(network)
        wait_until(lambda: limits() == [123, 123], "both zones to be limited")
        rig.stop_engine()
        rig.api.remove("port", leaver)
        rig.start_engine()
        wait_until(lambda: limits() == [123], "the deleted port's limit to go")
