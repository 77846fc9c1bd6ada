"""Members log and capture their own ports, here through an API-only process, and learn nothing of others."""

import json
from contextlib import ExitStack

from typer.testing import CliRunner

from controller.apps.capture.worker import CAPTURES_A_PROJECT
from controller.cli.main import app
from controller.lab.frames import BROADCAST, datagram
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from tests.features.capture.support import PATH, Listener
from tests.features.flowlog.support import log
from tests.support.client import Client, refused
from tests.support.frames import marker
from tests.support.server import Server


def test_a_member_sees_only_its_own(open_vswitch, postgresql, postgresql_template, tmp_path_factory):
    url, folder = postgresql.new_database(like=postgresql_template), tmp_path_factory.mktemp
    with ExitStack() as running:
        running.callback(postgresql.drop_database, url)
        start = running.enter_context
        leader = start(Server(folder("leader"), database=url, auth="token"))
        front = start(Server(folder("api"), database=url, auth="token", api_only=True))
        ovs = start(OpenVSwitch(folder("ovs")))
        leader.answers("/readyz"), front.answers("/readyz")

        def login(project, role="member"):
            words = ["token", "create", f"--project={project}", f"--role={role}", "--json"]
            token = json.loads(CliRunner().invoke(app, words, env={"BARYON_DATABASE": url}).stdout)["token"]
            return start(Client(base_url=front.url, headers={"X-Auth-Token": token}, trust_env=False))

        def plug(owner, name, **fields):
            port = owner.create("port", name=name, network_id=network["id"], **fields)
            ids = f"external_ids:iface-id={port['id']}"
            ovs.vsctl("add-port", "br-int", name, "--", "set", "Interface", name, "type=dummy", ids)
            wait_until(lambda: owner.show("port", port)["status"] == "ACTIVE", "the port")
            return port | {"end": (port["mac_address"], port["fixed_ips"][0]["ip_address"])}

        def send(port, to):
            ovs.appctl(
                "netdev-dummy/receive", port["name"], datagram(port["end"], to, mark := marker()).hex()
            )
            return mark

        def flow_log(reader, **query):
            return reader.call("GET", "/baryon/v1/flow-log", params=query)["entries"]

        def converge():
            admin.call("GET", "/baryon/v1/converged", params={"timeout": 50})
            ovs.appctl("dpctl/del-flows")

        admin, red, blue = login("operators", "admin"), login("red"), login("blue")
        admin.create("node", name="secret-node", ovsdb=ovs.ovsdb, tunnel_ip="192.0.2.1")
        wait_until(lambda: "br-int" in ovs.vsctl("list-br"), "the bridges")
        network = admin.create("network", shared=True)
        admin.subnet("10.0.0.0/24", network, enable_dhcp=False)
        web, theirs = plug(red, "web"), plug(blue, "secret-port")
        server = admin.create("port", network_id=network["id"], project_id="red", device_owner="network:dhcp")

        for words, port in (("404", theirs), ("403", server)):
            with refused(words):
                red.call("POST", PATH, params={"port": port["id"]})
        with refused("403"):
            login("red", "reader").call("POST", PATH, params={"port": "web"})
        for query, words in (({"port": theirs["id"]}, "404"), ({"project": "blue"}, "403")):
            with refused(words):
                flow_log(red, **query)
        log(red), log(blue)

        with ExitStack() as captures:
            own, *_ = [captures.enter_context(Listener(red, "web")) for _ in range(CAPTURES_A_PROJECT)]
            with refused("429"):
                red.call("POST", PATH, params={"port": "web"})
            captures.enter_context(Listener(blue, "secret-port"))
            converge()
            elsewhere = send(theirs, ("02:00:00:00:00:01", "10.0.0.99"))
            to_all, to_web = send(theirs, (BROADCAST, "255.255.255.255")), send(theirs, web["end"])
            own.wait_for(to_all), own.wait_for(to_web, reason="no_ingress_rule")
            assert not own.having(elsewhere) and "secret" not in json.dumps(own.packets)
        wait_until(lambda: "table=207" not in ovs.ofctl("dump-flows", "br-int"), "the captures' flows to go")

        (dropped,) = wait_until(lambda: flow_log(red), "red's entry")
        assert (dropped["port"]["name"], dropped["source"], dropped["peer"]) == (
            "web",
            theirs["end"][1],
            None,
        )
        assert {each["port"]["name"] for each in wait_until(lambda: flow_log(blue), "blue's")} == {
            "secret-port"
        }
        assert {each["project_id"] for each in flow_log(admin)} == {"red", "blue"}
        records = red.call("GET", "/baryon/v1/audit", params={"resource": web["id"]})
        assert json.dumps(records).count('"action": "capture"') >= CAPTURES_A_PROJECT

        with Listener(red, "web") as capture:
            red.remove("port", web)
            assert capture.until(lambda: capture.end)["cause"] == "port"
        assert flow_log(red, port=web["id"]) == [dropped]
        assert "Traceback" not in leader.log + front.log
