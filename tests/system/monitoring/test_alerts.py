"""Each shipped alert fires in real Prometheus for its real fault, and none before or after it."""

import re
import ssl
import subprocess
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from socket import SOCK_DGRAM

import pytest

from controller import pki
from controller.api import tokens
from controller.api.audit_trail import BURST
from controller.lab.lab import Lab
from controller.lab.plan import UNDERLAY
from controller.lab.sessions import await_sessions
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name
from controller.store.store import Store
from tests.support.balancing import QUICK_MONITOR, Balancer, Web
from tests.support.client import Client, provider
from tests.support.cloud import Cloud
from tests.support.forking import run_baryon
from tests.support.monitoring import ALERTS, METRICS_TOKEN, QUERIES, Prometheus
from tests.support.server import BARYON, Server

pytestmark = pytest.mark.alerts
# The dashboard's queries that only the second test gives something to show.
OF_THE_CONTROLLER = {each for each in QUERIES if re.search("certificate|app_failing|worker_healthy", each)}

FAULTY_PLUGIN = """
from controller.model.network import Network
from controller.pipeline.program import app
from controller.plugin import Plugin
from controller.workers import Worker
import asyncio, sys

@app(Network)
def trip(view, network):
    assert network.name != "trips-the-app"
    yield from ()

class Tripping(Worker):
    async def run(self):
        while not any(each.name == "trips-the-worker" for each in self.window.every(Network)):
            await asyncio.sleep(0.2)
        raise RuntimeError("tripped")

PLUGIN = Plugin(apps=[sys.modules[__name__]], workers=[Tripping])
"""


class Drill:
    """Holds the alerts and `baryon status --check` against each other."""

    def __init__(self, prometheus, check):
        self.prometheus, self._check = prometheus, check
        self.answered = set()

    def is_healthy(self):
        self.prometheus.is_quiet()
        wait_until(lambda: self._check().returncode == 0, "the check to pass", 120)

    @contextmanager
    def fault(self, status_says, exits=1, **alerts):
        """The block makes it, and puts on the stack what mends it."""
        assert not self.prometheus.alerts()
        with ExitStack() as mending:
            yield mending
            for name, summary in alerts.items():
                self.prometheus.fires(name, summary)
            done = self._check()
            assert done.returncode == exits and status_says in done.stdout + done.stderr, done
            self.answered |= {each for each in set(QUERIES) - self.answered if self.prometheus.query(each)}
        self.is_healthy()


def test_every_alert_has_a_drill():
    drilled = set(re.findall(r'(?:(?<=, )|(?<=fires\("))([A-Z][a-z]\w+)[="]', Path(__file__).read_text()))
    assert drilled == {each["alert"].removeprefix("Baryon") for each in ALERTS}


def test_faults_of_a_cloud(root, tmp_path):
    settings = {"node_timeout": 40, "gateway_timeout": 3, "metrics_token": METRICS_TOKEN}
    with ExitStack() as stack:
        lab = stack.enter_context(Lab.up(tmp_path / "lab", controllers=2, settings=settings))
        stack.enter_context((cloud := Cloud(lab)).cleanup)
        public, network = cloud.public(), cloud.network()
        subnet = cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True)
        cloud.router(network, gateway=public)
        client, server = cloud.guest(network, on="hv1"), cloud.guest(network, on="hv3")
        cloud.floating_ip(public, client)
        web = Web(cloud, server, "web")
        Balancer(cloud, network).listen(80, web, monitor=QUICK_MONITOR | {"url_path": "/health"})
        await_sessions(lab.nodes.values(), peers=2)
        targets = [each.endpoints["rest"] for each in lab.controllers.values()]
        prometheus = stack.enter_context(Prometheus(tmp_path, targets, host=lab.mgmt))
        drill = Drill(prometheus, lambda: cloud.baryon("status", "--check", check=False))
        hv1, hv3, wires = cloud.node("hv1"), cloud.node("hv3"), lab.wires.netns
        drill.is_healthy()

        with drill.fault("fails its health check", exits=0, MembersDown="1 members") as mend:
            web.health = 503
            mend.callback(setattr, web, "health", 200)
        with drill.fault("hv1: conntrack has room for", ConntrackFull="hv1") as mend:
            hv1.ovs.appctl("dpctl/ct-set-maxconns", "300")
            mend.callback(hv1.ovs.appctl, "dpctl/ct-set-maxconns", "3000000")
            sender = client.socket(SOCK_DGRAM)
            for port in range(20000, 20400):
                sender.sendto(b"x", (server.ip, port))
                cloud.api.http.get("/healthz")  # no faster than the switch reads
        with drill.fault("iface-id 'nonsense'", Mistakes="wrongly") as mend:
            hv3.add_interface("stray", "nonsense", "fa:16:3e:00:00:01", "type=internal")
            mend.callback(hv3.ovs.vsctl, "del-port", "stray")
        with drill.fault("hv1: every link of br-ex is down", UplinkDown="hv1") as mend:
            hv1.cut("public")
            mend.callback(hv1.mend, "public")
        with drill.fault("answers no gateway node", UpstreamSilent=public.id) as mend:
            lab.outside.netns.sysctl({"ipv4/conf/eth0/arp_ignore": 8})
            mend.callback(lab.outside.netns.sysctl, {"ipv4/conf/eth0/arp_ignore": 0})
        with drill.fault("hv1: BFD has lost this gateway", GatewayDown="hv1") as mend:
            hv1.cut(UNDERLAY)
            mend.callback(hv1.mend, UNDERLAY)
        with drill.fault("its BFD with hv3 is down", BfdSessionDown="hv") as mend:
            for node in (hv1, hv3):
                isolation = f"link set dev {socket_name(node, UNDERLAY)} type bridge_slave isolated"
                wires.ip(f"{isolation} on")
                mend.callback(wires.ip, f"{isolation} off")
        with drill.fault("has no session with 198.18.0.1", BgpSessionDown="198.18.0.1") as mend:
            speaker = cloud.create("bgp_speaker", local_as=64512)
            peer = cloud.create("bgp_peer", peer_ip="198.18.0.1", remote_as=64600)  # mgmt, which has no BGP
            cloud.act(speaker, "add_bgp_peer", bgp_peer_id=peer.id)
            mend.callback(cloud.delete, speaker)
        with drill.fault("hv3 has not confirmed a change", NodeLagging="hv3") as mend:
            hv3.ovs.switch.freeze()
            mend.callback(hv3.ovs.switch.thaw)
            cloud.api.update("port", server.port.id, allowed_address_pairs=[{"ip_address": "10.0.0.99"}])
        with drill.fault("hv3 is not connected", NodeDisconnected="hv3") as mend:
            lab.kill("hv3-ovs")
            mend.callback(lab.start, "hv3-ovs")
        with drill.fault("", exits=0, ShimBehind="hv2") as mend:
            lab.freeze("hv2-shim")
            mend.callback(lab.thaw, "hv2-shim")
            cloud.api.update("subnet", subnet.id, dns_nameservers=["10.0.0.53"])
        with drill.fault("its shim is not connected", ShimDown="hv", ResourcesInError="in ERROR") as mend:
            for name in ("hv1-shim", "hv2-shim"):
                lab.kill(name)
                mend.callback(lab.start, name)
        [standby] = [name for name in lab.controllers if lab.role_of(name) == "standby"]
        with drill.fault("does not run", NoStandby="standby", ControllerDown="9696") as mend:
            lab.kill(standby)
            lab.turn_to_living_controller()
            mend.callback(lab.start, standby)
        with drill.fault("No controller leads", NoLeader="No controller leads") as mend:
            lab.kill("database")
            mend.callback(lab.start, "database")

        assert set(QUERIES) - drill.answered <= OF_THE_CONTROLLER


@contextmanager
def small_disk(folder):
    folder.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", folder], check=True)
    try:
        yield folder
    finally:
        subprocess.run(["umount", "--lazy", folder], check=True)


def install_faulty_plugin(folder):
    (folder / "faulty").mkdir()
    (folder / "faulty/__init__.py").touch()
    (folder / "faulty/plugin.py").write_text(FAULTY_PLUGIN)
    (about := folder / "faulty-1.dist-info").mkdir()
    (about / "METADATA").write_text("Name: faulty\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[baryon.plugins]\nfaulty = faulty.plugin:PLUGIN\n")
    return {"PYTHONPATH": str(folder), "BARYON_PLUGINS": "faulty"}


def test_faults_of_a_controller_with_tokens_and_tls(root, tmp_path):
    pki.create_authorities(tmp_path)
    tls, ca = (
        pki.issue(tmp_path, "controllers", "one", ["127.0.0.1"], 365, False),
        pki.authority(tmp_path, "controllers"),
    )
    variables = install_faulty_plugin(tmp_path) | {"BARYON_METRICS_TOKEN": METRICS_TOKEN}
    variables |= {"BARYON_VXLAN_RANGES": "1:12"}
    with ExitStack() as stack:
        disk = stack.enter_context(small_disk(tmp_path / "disk"))
        flags = {"tls": tls, "auth": "token", "database": f"sqlite:///{disk}/baryon.db"}
        server = stack.enter_context(Server(tmp_path, BARYON, variables, ca, **flags)).answers("/readyz")
        with closing(Store(flags["database"])) as store:
            token = tokens.issue(store, "ops", "admin", "on call", None)[1]
        trust = {"verify": ssl.create_default_context(cafile=ca), "trust_env": False}
        api = stack.enter_context(Client(base_url=server.url, headers={"X-Auth-Token": token}, **trust))
        access = {"BARYON_URL": server.url, "BARYON_CA": str(ca), "BARYON_TOKEN": token, "no_proxy": "*"}
        prometheus = stack.enter_context(Prometheus(tmp_path, [server.flags["rest"]], ca))
        drill = Drill(prometheus, lambda: run_baryon("status", "--check", **access))
        drill.is_healthy()

        with drill.fault("trip failed with", AppFailing="faulty.plugin.trip") as mend:
            mend.callback(api.remove, "network", api.create("network", name="trips-the-app"))
        with drill.fault("RuntimeError('tripped')", WorkerFailing="Tripping") as mend:
            mend.callback(api.remove, "network", api.create("network", name="trips-the-worker"))
        with drill.fault("1 of 12 vxlan segment ids", SegmentsLow="vxlan") as mend:
            for network in api.create_all("network", [{}] * 11):
                mend.callback(api.remove, "network", network)
        with drill.fault("pool has 1 of 13 IPv4 addresses", AddressesLow="pool") as mend:
            network = api.create("network", name="pool", shared=True, **provider("local"))
            api.subnet("192.0.2.0/28", network, enable_dhcp=False)
            for port in api.create_all("port", [{"network_id": network["id"]}] * 12):
                mend.callback(api.remove, "port", port)
        with drill.fault("database or disk is full", WritesFailing="does not take") as mend:
            subprocess.run(["dd", "if=/dev/zero", f"of={disk}/filler", "bs=4k"], capture_output=True)
            for _ in range(100):  # SQLite's log may have room for some
                if (reply := api.post("/v2.0/address-groups", json={"address_group": {}})).is_error:
                    break
            assert reply.status_code == 503
            mend.callback(api.create, "address_group")
            mend.callback((disk / "filler").unlink)
        request_id = reply.headers["x-openstack-request-id"]
        assert "503 ServiceUnavailable" in run_baryon("audit", "--request", request_id, **access).stdout
        with drill.fault("", exits=0, RefusalFlood="refuses writes"):

            def flood():
                for _ in range(BURST):
                    server.http.delete("/v2.0/networks/any")
                return "RefusalFlood" in prometheus.alerts()

            wait_until(flood, "the flood to show", 300)

        server.close()
        pki.issue(tmp_path, "controllers", "one", ["127.0.0.1"], 10, True)
        with Server(tmp_path, BARYON, variables, ca, **server.flags) as restarted:
            restarted.answers("/readyz")
            prometheus.fires("CertificateEnding", "cert.pem of a controller ends in 9d")
            done = run_baryon("status", "--check", **access)
            assert done.returncode == 1 and "cert.pem of a controller is valid until" in done.stdout
            drill.answered |= {each for each in QUERIES if prometheus.query(each)}
        assert drill.answered >= OF_THE_CONTROLLER
