"""`baryon trace`: its words, its advice, and what it makes of drift."""

import json
import re
import shlex

import pytest

from controller.lab.api import ApiError
from controller.lab.waiting import wait_until
from tests.support.asking import trace


def test_a_trace_tells_the_way_there_and_back_and_ends_in_one_sentence(sandbox, shop):
    delivered = sandbox.baryon("trace", "WEB", shop.db.port.id, "TCP/5432").stdout.splitlines()
    assert delivered[0] == "tcp/5432 from web (10.0.0.5) to db (10.0.1.6)"
    assert "  hv3  router edge routes it to network back" in delivered
    assert any(
        re.search(r"dbs lets it in by rule \w+ \(tcp/5432 from security group webs\)", x) for x in delivered
    )
    assert delivered[-1] == "Delivered to port db on hv2, and the reply comes back."

    dropped = sandbox.baryon("trace", "web", "db", "--verbose", check=False)
    assert dropped.returncode == 1
    assert "br-int denied, if forged=0 ingress=1 guest=db: drop (no_ingress_rule)" in dropped.stdout

    floating = sandbox.floating_ip(shop.public, shop.web)
    inward = json.loads(sandbox.baryon("trace", "8.8.8.8", "web", "tcp/443", "--json").stdout)
    steps = [step["text"] for step in inward["request"]]
    assert f"router edge translates its destination {floating.ip} to 10.0.0.5" in steps
    assert [" lets it in " in step for step in steps if " lets it " in step] == [True]
    sandbox.delete(floating)
    shared = sandbox.floating_ip(shop.public, project_id="shop")
    sandbox.forward(shared, "tcp", 8443, shop.web, 443)
    sandbox.forward(shared, "tcp", 2222, shop.web, 22)
    steps = [step["text"] for step in trace(sandbox, "8.8.8.8", shared.ip, "tcp/8443")["request"]]
    assert [step for step in steps if "translates" in step] == [
        f"router edge translates its destination {shared.ip}:8443 to 10.0.0.5:443"
    ]
    assert "allows tcp/22 from 8.8.8.8" in trace(sandbox, "8.8.8.8", shared.ip, "tcp/2222")["verdict"]
    assert (
        trace(sandbox, "web", "10.0.0.1")["verdict"]
        == "Delivered to the interface of router edge, which answers."
    )
    assert "provided that 203.0.113.1 answers" in trace(sandbox, "db", "8.8.8.8")["verdict"]


def test_the_flows_of_a_trace_are_those_that_the_switch_itself_would_use(sandbox):
    red, blue = (
        sandbox.network(cidr, port_security_enabled=False) for cidr in ("10.0.0.0/24", "10.0.1.0/24")
    )
    sandbox.router(red, blue)
    web, db = sandbox.guest(red, name="web"), sandbox.guest(blue, name="db")
    [interface] = sandbox.api.list("port", network_id=red.id, device_owner="network:router_interface")
    steps = trace(sandbox, "web", "db", "udp/53", verbose=True)["request"]
    ours = [re.match(r"cookie=(\w+)", flow["raw"])[1] for step in steps for flow in step["flows"]]

    ovs = sandbox.node("hv1").ovs
    name = ovs.vsctl(
        "--bare", "--columns=name", "find", "Interface", f"external_ids:iface-id={web.port.id}"
    ).strip()
    packet = f"in_port={name},udp,dl_src={web.mac},dl_dst={interface['mac_address']},"
    packet += f"nw_src={web.ip},nw_dst={db.ip},nw_ttl=64,udp_dst=53"
    assert ours == re.findall(r"cookie (0x\w+)", ovs.appctl("ofproto/trace", "br-int", packet))
    assert len(ours) > 15


def test_the_advice_mends_it(sandbox, shop):
    def follow_advice(*question):
        advice = trace(sandbox, *question)["fix"]
        sandbox.lab.mgmt.run(*shlex.split(advice))
        sandbox.converge()
        assert trace(sandbox, *question)["delivered"], advice

    follow_advice("web", "fd00:b::6")
    island = sandbox.network("10.0.2.0/24", name="island", project_id="shop")
    sandbox.guest(island, name="far away")
    assert (
        "no router leads from network front to network island" in trace(sandbox, "web", "far away")["verdict"]
    )
    assert "no router has 10.0.2.1" in trace(sandbox, "far away", "web")["verdict"]
    follow_advice("web", "far away")


def test_guests_of_a_removed_node_are_named_with_the_way_back(sandbox, shop):
    sandbox.guest(shop.back, on="hv2", name="cache")
    assert "carry nothing for instances" in sandbox.baryon("node", "remove", "hv2", "--force").stdout
    sandbox.converge()

    outcome = trace(sandbox, "web", "db", "tcp/5432")
    assert "port db is DOWN: it is bound to 'hv2', which is no node" in outcome["verdict"]
    assert outcome["fix"].startswith("baryon node add hv2 ")
    assert re.search(r"No node is called 'hv2', but .* and 1 more are bound", sandbox.baryon("status").stdout)

    sandbox.api.create("node", **sandbox.node("hv2").registration())
    wait_until(lambda: trace(sandbox, "web", "db", "tcp/5432")["delivered"], "db to be reached")
    assert "No node is called" not in sandbox.baryon("status").stdout


def test_it_names_the_port_or_node_that_is_not_there(sandbox, shop):
    sandbox.port(shop.back, name="idle")
    for question in (("web", "idle"), ("idle", "web"), ("db", "idle")):
        assert "port idle is unbound: it is not plugged" in trace(sandbox, *question)["verdict"]
    twin = sandbox.network("10.0.0.0/24", name="twin")
    sandbox.guest(twin, "10.0.0.5", name="double")
    sandbox.guest(shop.front, name="neighbour")
    assert "uses the same addresses as network twin" in trace(sandbox, "neighbour", "double")["verdict"]

    sandbox.update(shop.router, admin_state_up=False)
    assert trace(sandbox, "web", "db")["fix"] == "openstack router set --enable edge"
    sandbox.update(shop.router, admin_state_up=True)
    sandbox.kill("hv2")
    wait_until(lambda: "node hv2 is dead" in trace(sandbox, "web", "db", "tcp/5432")["verdict"], "its death")


def test_it_sees_drift(sandbox, shop):
    hv2, question = sandbox.node("hv2").ovs, ("web", "db", "tcp/5432")
    for meddling, said in (
        (
            ("add-flow", "br-tun", "table=10,priority=9000,actions=drop"),
            "check_peer has a flow that is not Baryon's",
        ),
        (
            ("mod-flows", "br-tun", "table=13,actions=drop"),
            "to_integration has a flow that was changed by hand",
        ),
        (("del-flows", "br-int", "table=81,ip"), "rules lacks a flow that Baryon wants"),
    ):
        hv2.ofctl(*meddling)
        outcome = trace(sandbox, *question)
        assert said in outcome["verdict"]
        sandbox.baryon(*outcome["fix"].split()[1:])
        assert trace(sandbox, *question)["delivered"]

    gateway = trace(sandbox, "web", "8.8.8.8")["request"][-1]["node"]
    sandbox.node(gateway).ovs.ofctl("add-flow", "br-ex", "priority=50000,icmp,actions=drop")
    sandbox.cleanup.callback(sandbox.node(gateway).ovs.ofctl, "del-flows", "br-ex", "icmp")
    assert "a flow of the operator's on br-ex" in trace(sandbox, "web", "8.8.8.8")["verdict"]
    assert trace(sandbox, "web", "8.8.8.8", "udp/53")["delivered"]


def test_a_wrong_question_is_refused(sandbox, shop):
    twin = sandbox.port(sandbox.network("10.0.0.0/24"), "10.0.0.5", name="db")
    refused = sandbox.baryon("trace", "web", "db", check=False)
    assert refused.returncode == 2
    assert twin.id in refused.stderr and shop.db.port.id in refused.stderr
    for *question, said in (
        ("10.0.0.5", "8.8.8.8", "icmp", twin.id),
        ("web", "nobody", "icmp", "No port has the name or id 'nobody'"),
        ("web", "8.8.8.8", "tcp/0", "from 1 to 65535"),
        ("web", "8.8.8.8", "tcp", "needs a port"),
        ("web", "8.8.8.8", "256", "names no protocol"),
        ("web", "8.8.8.8", "esp/1", "take a port"),
        ("web", "fd00:b::6", "ah", "extension header"),
        ("web", "10.0.0.256", "icmp", "not a valid IP address"),
        ("web", "web", "icmp", "the same"),
        ("224.0.0.1", "web", "icmp", "one host"),
        ("8.8.8.8", "fd00:b::6", "icmp", "same IP version"),
    ):
        with pytest.raises(ApiError, match=said):
            trace(sandbox, *question)


def test_it_follows_a_metadata_request_to_a_shim_that_status_shows(cloud):
    network = cloud.network()
    cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True)
    cloud.guest(network, on="hv3", name="web")
    cloud.converge()  # the shims may take longer than the port
    outcome = trace(cloud, "web", cloud.lab.status()["metadata_address"], "tcp/80")  # the lab's own
    assert re.fullmatch(r"Delivered to port \S+ on hv[12], and the reply comes back.", outcome["verdict"])
    screen = cloud.baryon("status").stdout
    assert re.search(
        r"SHIM +CONNECTED +NAMESPACES +BEHIND +ENABLED +DRAINED\nhv1 +yes +1 +0 +yes +no\n", screen
    )
    assert re.search(r"CONTROLLER .*\n\S+ +leader +yes", screen)
