"""flows, diff, status, topology and /metrics, on real switches."""

import json
import os
import pty
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pytest
from prometheus_client.parser import text_string_to_metric_families

from controller.cli.main import app
from controller.lab.api import ApiError
from controller.lab.frames import datagram
from controller.lab.lab import Lab
from controller.lab.openvswitch import Datapath
from controller.lab.waiting import wait_until
from tests.support.asking import ask, mistakes
from tests.support.cloud import LEARNED_COOKIE, Cloud

BARYON = (sys.executable, "-m", "controller.cli.main")
STRANGERS = [
    "table=7,priority=5,tcp,nw_dst=10.1.0.0/16,tp_dst=22,reg3=0x10/0xf0,actions=load:7->reg1[4..11],resubmit(,9)",
    "table=7,priority=6,ip,dl_vlan=5,actions=pop_vlan,ct(commit,zone=3,nat(src=10.0.0.9)),normal",
    "table=7,priority=7,arp,actions=move:arp_spa[]->arp_tpa[],output:reg2[0..15]",
]


def metric(cloud, name, **labels):
    families = text_string_to_metric_families(cloud.api.http.get("/metrics").text)
    samples = (sample for family in families for sample in family.samples if sample.name == name)
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def written(ovs, bridge):
    """Without what the switch learns, which it does whenever another node announces an address."""
    dump = ovs.ofctl("--no-stats", "--no-names", "dump-flows", bridge)
    return sorted(line for line in dump.splitlines() if not LEARNED_COOKIE.match(line))


def test_flows_are_shown_by_name_and_can_be_narrowed(sandbox, shop):
    own = sandbox.baryon("flows", "HV2", "--for", "db").stdout
    assert "br-int table 0 classify\nName the network and the port" in own
    assert re.search(
        r"in_port=db vlan=none +network:=back, source:=db, guest:=db, zone:=db.*connect_guest: port db", own
    )
    assert re.search(r"network=back mac=\S+ +target:=hv2", own)
    assert "web" not in own

    [key] = ask(sandbox, "flows", node="hv2", table="TUNNEL_KEY", resource="back")["flows"]
    assert re.search(r"tunnel_key=\d+\(back\)", key["match"]) and re.search(
        r"vlan:=\d+\(back\)", key["actions"]
    )
    first_tables = ask(sandbox, "flows", node="hv2", table="0")["flows"]
    assert {flow["table"] for flow in first_tables} == {"classify", "tunnel_classify", "provider"}
    [operators] = [
        f for f in ask(sandbox, "flows", node="hv2", bridge="br-ex")["flows"] if f["standing"] != "wanted"
    ]
    assert (operators["standing"], operators["actions"]) == ("foreign", "output normal")
    for query, said in (
        ({"table": "nope"}, "classify"),
        ({"bridge": "br9"}, "br-tun"),
        ({"resource": "x"}, "'x'"),
    ):
        with pytest.raises(ApiError, match=said):
            ask(sandbox, "flows", node="hv2", **query)


def test_raw_lines_rebuild_the_bridge(sandbox, shop):
    sandbox.forward(sandbox.floating_ip(shop.public, project_id="shop"), "tcp", 8443, shop.web, 443)
    sandbox.floating_ip(shop.public, shop.db)
    for node in map(sandbox.node, ("hv1", "hv2")):
        ovs = node.ovs
        for flow in STRANGERS:
            ovs.ofctl("add-flow", "br-int", flow)
        for bridge in ("br-int", "br-tun"):
            held = written(ovs, bridge)
            raw = sandbox.lab.site.folder / "raw"
            raw.write_text(sandbox.baryon("flows", node.name, "--bridge", bridge, "--raw").stdout)
            ovs.ofctl("--bundle", "replace-flows", bridge, str(raw))
            assert written(ovs, bridge) == held
    assert sandbox.baryon("flows", "hv1", "--table", "7").stdout.count("NOT BARYON'S") == len(STRANGERS)
    assert "hold what is wanted" in sandbox.baryon("diff", "--repair").stdout


def test_watch_shows_only_what_moves(sandbox, shop):
    with sandbox.lab.mgmt.spawn(
        *BARYON, "flows", "hv3", "--watch", "--json", "--table", "classify", "--for", "web"
    ) as watch:
        try:
            assert "Watching" in watch.stderr.readline()
            shop.web.send_to(shop.db)
            [moved] = json.loads(watch.stdout.readline())["flows"]
        finally:
            watch.send_signal(signal.SIGINT)
    assert (moved["match"], moved["packets"], watch.returncode) == ("in_port=web vlan=none", 1, 0)


def test_diff_finds_and_mends_flows_groups_and_meters(sandbox, shop):
    ovs, counted = sandbox.node("hv2").ovs, metric(sandbox, "baryon_drift_total")
    ovs.ofctl("add-flow", "br-ex", "priority=9,arp,actions=normal")
    sandbox.cleanup.callback(ovs.ofctl, "del-flows", "br-ex", "arp")
    wanted = sandbox.tables()
    assert "hold what is wanted" in sandbox.baryon("diff").stdout

    ovs.ofctl("add-flow", "br-int", STRANGERS[0])
    ovs.ofctl("mod-flows", "br-tun", "table=13,actions=drop")
    ovs.ofctl("del-flows", "br-ex", "in_port=br-ex-to-br-int")
    ovs.ofctl("add-group", "br-tun", "group_id=4,type=all,bucket=output:1")
    ovs.ofctl("add-meter", "br-int", "meter=999,pktps,band=type=drop,rate=5")
    found = sandbox.baryon("diff", "--json", check=False)
    differences = json.loads(found.stdout)["differences"]
    assert found.returncode == 1
    assert {(each["bridge"], each["kind"], each["standing"]) for each in differences} == {
        ("br-int", "flow", "foreign"),
        ("br-tun", "flow", "changed"),
        ("br-ex", "flow", "missing"),
        ("br-tun", "group", "foreign"),
        ("br-int", "meter", "foreign"),
    }
    assert ask(sandbox, "diff", node="hv1")["in_step"]
    # The plan is sound, and only the switch lacks it.
    assert sandbox.baryon("trace", "web", "db", "tcp/5432", check=False).returncode == 1
    assert "Delivered" in sandbox.baryon("trace", "web", "db", "tcp/5432", "--planned").stdout
    calls = metric(sandbox, "baryon_app_calls_total")
    assert "Differences put right: none" in sandbox.baryon("recompute").stdout
    assert metric(sandbox, "baryon_app_calls_total") > calls and metric(sandbox, "baryon_app_seconds_total")

    assert f"Repaired: {len(differences)}." in sandbox.baryon("diff", "hv2", "--repair").stdout
    assert sandbox.tables() == wanted
    assert metric(sandbox, "baryon_drift_total") == counted + len(differences)
    sandbox.kill("hv3")
    assert ask(sandbox, "diff") == {
        "in_step": False,
        "differences": [],
        "repaired": [],
        "unreachable": ["hv3"],
    }


def test_the_audit_mends_counts_and_logs_by_itself_in_json(open_vswitch, tmp_path):
    settings = {"audit_interval": 0.3, "log_format": "JSON"}
    with Lab.up(tmp_path / "lab", 1, Datapath.DUMMY, settings=settings) as lab:
        cloud = Cloud(lab)
        made = lab.api.http.post("/v2.0/networks", json={"network": {}})
        cloud.guest(cloud.network("10.0.0.0/24"))
        assert metric(cloud, "baryon_drift_total") == 0
        cloud.node("hv1").ovs.ofctl("add-flow", "br-int", STRANGERS[0])
        wait_until(lambda: metric(cloud, "baryon_drift_total", node="hv1") == 1, "the audit")
        log = lab.controllers["controller1"].server.log.read_text()
    records = [json.loads(line) for line in log.splitlines()]
    assert any(each["level"] == "warning" and "hv1: mended 1 " in each["message"] for each in records)
    [write] = [each for each in records if made.json()["network"]["id"] in each.get("resources", ())]
    assert write["request"] == made.headers["x-openstack-request-id"]


def test_metrics(sandbox, shop):
    shop.web.send_to(shop.db)
    shop.web.send(bytes.fromhex(shop.db.mac.replace(":", "")) + bytes(6) + b"\x88\xb5" + bytes(46))
    wait_until(lambda: metric(sandbox, "baryon_drops_total", reason="not_ip") > 0, "a drop to be counted")
    held = ask(sandbox, "flows", node="hv3")["flows"]
    assert metric(sandbox, "baryon_node_flows", node="hv3") == sum(
        flow["standing"] == "wanted" for flow in held
    )
    assert metric(
        sandbox, "baryon_api_request_seconds_count", method="POST", route="/v2.0/ports", status="201"
    )
    assert metric(sandbox, "baryon_convergence_seconds_count") > 0

    asked = metric(sandbox, "baryon_packet_ins_total", node="hv3")
    [interface, *_] = sandbox.api.list("port", network_id=shop.front.id, fixed_ips="ip_address=10.0.0.1")
    shop.web.send(datagram((shop.web.mac, shop.web.ip), (interface["mac_address"], "10.0.0.1"), b""))
    wait_until(lambda: metric(sandbox, "baryon_packet_ins_total", node="hv3") > asked, "a packet-in")

    sandbox.kill("hv3")
    sandbox.rule(shop.webs, protocol="icmp")
    wait_until(lambda: metric(sandbox, "baryon_node_lag_seconds", node="hv3") > 0, "hv3 to lag")
    wait_until(lambda: metric(sandbox, "baryon_node_connected") == 2, "hv3 to be missed")


def test_status_finds_the_usual_mistakes(sandbox):
    assert "Mistakes: none" in sandbox.baryon("status").stdout
    network = sandbox.network("10.0.0.0/24")
    lost = sandbox.port(network, on="hv2", name="lost")
    for node, iface_id in ((sandbox.node("hv1"), "nonsense"), (sandbox.node("hv3"), lost.id)):
        node.add_interface("tap0", iface_id, lost["mac_address"], "type=dummy")
        sandbox.cleanup.callback(node.ovs.vsctl, "del-port", "tap0")
    sandbox.network(type="flat", physnet="nowhere", name="wan", **{"router:external": True})
    sandbox.network(type="flat", physnet="typo")
    sandbox.api.update("node", "hv3", bridge_mappings=[{"physical_network": "lan", "bridge": "br-lan"}])
    with pytest.raises(ApiError, match="hv1"):
        sandbox.api.update("node", "hv2", tunnel_ip=sandbox.node("hv1").tunnel_ip)
    wait_until(lambda: len(mistakes(sandbox)) == 5, "five mistakes")

    screen = sandbox.baryon("status").stdout
    assert re.search(r"hv1 +yes +no", screen)
    for said in (
        "ovs-vsctl add-br br-lan",
        "iface-id 'nonsense'",
        "port set --host hv3 lost",
        "wan has no gateway node",
        "Nodes map: lan, ",
        "--bridge-mapping typo:BRIDGE",
    ):
        assert said in screen


def test_status_shows_which_nodes_and_shims_take_no_new_work(sandbox):
    sandbox.api.update("node", "hv3", drained=True)
    sandbox.api.update("node", "hv2", admin_state_up=False)
    sandbox.converge()

    screen = sandbox.baryon("status").stdout
    assert re.search(r"NODE .* ENABLED +DRAINED\nhv2 .* no +no\nhv3 .* yes +yes\nhv1 .* yes +no\n", screen)


def on_a_terminal(cloud, *words):
    ours, theirs = pty.openpty()
    variables = os.environ | {"BARYON_URL": cloud.api.url, "no_proxy": "*", "TERM": "xterm", "COLUMNS": "200"}
    variables.pop("NO_COLOR", None)
    output = b""
    with subprocess.Popen([*BARYON, *words], stdout=theirs, env=variables), suppress(OSError):
        os.close(theirs)
        while chunk := os.read(ours, 1 << 16):
            output += chunk
    os.close(ours)
    return output.decode()


def test_topology_is_a_tree_or_a_graph_and_names_stay_text(sandbox, shop):
    sandbox.guest(shop.back, "10.0.1.7", on="hv2", name='[red]"x"\x1b[2J\n')
    escaped = r'[red]"x"\x1b[2J\n'
    tree = sandbox.baryon("topology").stdout
    assert re.search(r"^network public .*\n└── router edge 203.0.113.\d+ on hv\d ACTIVE\n", tree)
    assert re.search(r"── network front .*\n.*└── port web 10.0.0.5 fd00:a::5 on hv3 ACTIVE", tree)
    assert escaped in tree and "\x1b" not in tree
    graph = sandbox.baryon("topology", "--dot").stdout
    assert f'"{shop.router.id}" -- "{shop.back.id}"' in graph
    assert r'label="port [red]\"x\"\\x1b[2J\\n 10.0.1.7' in graph
    nothing = ask(sandbox, "topology", project="nobody")
    assert nothing["networks"] == nothing["routers"] == []

    table = on_a_terminal(sandbox, "flows", "hv2", "--table", "classify")
    assert "\x1b[1m" in table and "───" in table
    assert escaped in table and "\x1b[2J" not in table


def test_the_shell_completes_names(sandbox, shop):
    variables = {"_BARYON_COMPLETE": "complete_bash", "COMP_WORDS": "baryon trace w", "COMP_CWORD": "2"}
    variables |= {"BARYON_URL": sandbox.api.url, "no_proxy": "*"}
    assert subprocess.check_output(BARYON, env=os.environ | variables, text=True).split() == ["web"]


def test_help_has_examples_and_loads_nothing_heavy():
    commands = {each.callback.__name__: each.callback.__doc__ for each in app.registered_commands}
    for name in ("flows", "trace", "diff", "drops", "status", "topology"):
        assert f"Example: baryon {name}" in commands[name]
    run = subprocess.run(
        [sys.executable, "-X", "importtime", *BARYON[1:], "--help"], capture_output=True, text=True
    )
    assert "trace" in run.stdout
    assert not re.search(
        r"\| +(os_ken|sqlalchemy|fastapi|pydantic|httpx|rich|grpc)$", run.stderr, re.MULTILINE
    )
