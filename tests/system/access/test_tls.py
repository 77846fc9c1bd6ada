"""A cloud with TLS everywhere, on real Open vSwitch."""

import os
import re
import shutil
import ssl
import stat
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import grpc
import httpx
import pytest

from baryon.v1.shim_pb2 import ShimReport
from baryon.v1.shim_pb2_grpc import ShimStub
from controller import pki as authorities
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from controller.settings import SettingsError, load_settings
from tests.support.doors import Grpc
from tests.support.guarded import CHANNEL_OPTIONS
from tests.support.server import Server, free_address


@pytest.fixture(scope="module")
def pki(tmp_path_factory, baryon):
    folder = tmp_path_factory.mktemp("pki")
    baryon("pki", "init", "--folder", folder)
    baryon("pki", "controller", "one", "--address", "127.0.0.1", "--address", "Localhost", "--folder", folder)
    for name in ("hv1", "HV2"):
        baryon("pki", "node", name, "--folder", folder)
    return folder


def files(folder):
    return [str(folder / name) for name in ("key.pem", "cert.pem", "ca.pem")]


class SecureCloud:
    def __init__(self, stack, folder, pki, baryon):
        self.ca, self._baryon = pki / "authorities/controllers.pem", baryon
        server = Server(folder, ca=self.ca, tls=pki / "controllers/one", auth="token")
        self.server = stack.enter_context(server).answers("/readyz")
        create = "token", "create", "--project=ops", "--role=admin", f"--database={server.flags['database']}"
        self.token = baryon(*create).stdout.strip()
        self.switches, self.ovsdb = {}, {}
        for number, name in enumerate(("hv1", "hv2"), 1):
            home = stack.enter_context(tempfile.TemporaryDirectory())
            self.switches[name] = switch = stack.enter_context(OpenVSwitch(Path(home)))
            self.ovsdb[name] = f"ssl:{free_address()}"
            switch.vsctl("set-ssl", *files(pki / "nodes" / name))
            switch.vsctl("set-manager", f"pssl:{self.ovsdb[name].rpartition(':')[2]}:127.0.0.1")
            self.baryon("node", "add", name, "--ovsdb", self.ovsdb[name], "--tunnel-ip", f"192.0.2.{number}")
        self.baryon("wait", "--all")

    def baryon(self, *words, **changed):
        variables = {"BARYON_URL": self.server.url, "BARYON_CA": str(self.ca), "BARYON_TOKEN": self.token}
        return self._baryon(*words, **variables | changed).output


@pytest.fixture(scope="module")
def secure(open_vswitch, tmp_path_factory, pki, baryon):
    with ExitStack() as stack:
        yield SecureCloud(stack, tmp_path_factory.mktemp("server"), pki, baryon)


def test_switches_are_programmed_over_tls_and_a_port_comes_up(secure):
    http, hv1 = secure.server.http, secure.switches["hv1"]
    headers = {"X-Auth-Token": secure.token}
    network = http.post("/v2.0/networks", json={"network": {}}, headers=headers).json()["network"]
    ports = [{"network_id": network["id"]}] * 40  # so that their report takes several TLS records
    ports = http.post("/v2.0/ports", json={"ports": ports}, headers=headers).json()["ports"]
    plug = "-- add-port br-int tap{0} -- set Interface tap{0} type=dummy external_ids:iface-id={1}"
    hv1.vsctl(*" ".join(plug.format(number, port["id"]) for number, port in enumerate(ports)).split())
    secure.baryon("wait", "--all")

    statuses = {port["status"] for port in http.get("/v2.0/ports", headers=headers).json()["ports"]}
    assert statuses == {"ACTIVE"}
    assert hv1.vsctl("get-controller", "br-int") == f"ssl:{secure.server.flags['openflow']}"
    assert hv1.ofctl("dump-flows", "br-int").count("in_port=") >= len(ports)
    assert http.get("/").json()["versions"][0]["links"][0]["href"].startswith("https://")


def test_the_metrics_tell_when_each_certificate_ends(secure):
    def ends():
        text = secure.server.http.get("/metrics", headers={"X-Auth-Token": secure.token}).text
        return dict(re.findall(r'^baryon_certificate_expiry\S+name="(.+)"} (.+)', text, re.MULTILINE))

    wait_until(lambda: ends().keys() == {"cert.pem", "ca.pem", "peer-ca.pem", "hv1", "hv2"}, "both nodes")
    assert abs(float(ends()["hv1"]) - float(ends()["cert.pem"])) < 3600 < float(ends()["hv1"]) - time.time()


def test_hv2_refuses_the_certificate_of_hv1_and_accepts_a_controllers(secure, pki):
    def lists_bridges(folder):
        key, certificate, _ = files(folder)
        identity = ["-p", key, "-c", certificate, "-C", pki / "authorities/nodes.pem"]
        command = ["ovs-vsctl", "--timeout=20", f"--db={secure.ovsdb['hv2']}", *identity, "list-br"]
        return "br-int" in subprocess.run(command, capture_output=True, text=True).stdout

    assert lists_bridges(pki / "controllers/one")
    assert not lists_bridges(pki / "nodes/hv1")


def test_a_switch_with_another_nodes_certificate_is_refused(secure, pki):
    hv2 = secure.switches["hv2"]

    def restart_as(name):
        hv2.vsctl("set-ssl", *files(pki / "nodes" / name))
        hv2.kill()
        hv2.start()

    restart_as("hv1")
    refusal = "its certificate is that of 'hv1', not of hv2"
    wait_until(lambda: f"A switch was refused: {refusal}" in secure.server.log, "OpenFlow to be refused")
    wait_until(lambda: refusal in secure.baryon("node", "list"), "OVSDB to be refused")
    assert "cookie" not in hv2.ofctl("dump-flows", "br-int")

    restart_as("hv2")
    secure.baryon("wait", "--all")
    assert "cookie" in hv2.ofctl("dump-flows", "br-int")


def greeted(secure, folder):
    context = ssl.create_default_context(cafile=secure.ca)
    if folder:
        context.load_cert_chain(folder / "cert.pem", folder / "key.pem")
    host, port = secure.server.flags["openflow"].split(":")
    try:
        with context.wrap_socket(ssl.create_connection((host, port), 20), server_hostname=host) as peer:
            return bool(peer.recv(8))
    except (ssl.SSLError, ConnectionError):
        return False


def test_openflow_speaks_only_to_a_nodes_certificate(secure, pki):
    assert [greeted(secure, each) for each in (pki / "nodes/hv1", pki / "controllers/one", None)] == [
        True,
        False,
        False,
    ]


def channel(server, ca, listener, folder=None):
    own = [Path(name).read_bytes() for name in files(folder)[:2]] if folder else []
    credentials = grpc.ssl_channel_credentials(ca.read_bytes(), *own)
    return grpc.secure_channel(server.flags[listener], credentials, CHANNEL_OPTIONS)


def test_grpc_has_tls_and_needs_a_token_but_no_certificate(secure):
    with (
        channel(secure.server, secure.ca, "grpc") as tls,
        grpc.insecure_channel(secure.server.flags["grpc"], CHANNEL_OPTIONS) as plain,
    ):
        assert len(Grpc(tls, secure.token).rpc("NodeService.List").nodes) == 2
        with pytest.raises(grpc.RpcError, match="UNAUTHENTICATED"):
            Grpc(tls).rpc("NodeService.List")
        with pytest.raises(grpc.RpcError, match="UNAVAILABLE"):
            Grpc(plain, secure.token).rpc("NodeService.List")


def speaking_for_hv2(secure, listener, folder):
    def reports():
        yield ShimReport(node="HV2")
        done.wait()

    done = threading.Event()
    with channel(secure.server, secure.ca, listener, folder) as opened:
        try:
            return next(ShimStub(opened).Follow(reports(), timeout=60)).serial
        except grpc.RpcError as error:
            return error.code().name
        finally:
            done.set()


def test_a_shims_certificate_speaks_for_its_own_node_alone(secure, pki):
    assert speaking_for_hv2(secure, "shims", pki / "nodes/hv2") == 1
    assert speaking_for_hv2(secure, "shims", pki / "nodes/hv1") == "PERMISSION_DENIED"
    assert speaking_for_hv2(secure, "shims", None) == "UNAVAILABLE"
    assert speaking_for_hv2(secure, "grpc", None) == "PERMISSION_DENIED"


def test_the_real_shim_connects_with_its_folder(secure, pki, root):
    with tempfile.TemporaryDirectory(dir="/tmp") as state:
        options = ["--node=hv1", f"--controller={secure.server.flags['shims']}", f"--tls={pki}/nodes/hv1"]
        # No network here has a subnet, so it is asked to make nothing.
        command = [sys.executable, "-m", "node_shim.main", *options]
        with subprocess.Popen(command, env=os.environ | {"BARYON_SHIM_STATE": state}) as shim:
            try:
                wait_until(lambda: "hv1: its shim has connected" in secure.server.log, "the shim to connect")
            finally:
                shim.kill()


def test_a_pair_shares_tokens_and_watches_and_relays_over_tls(pki, baryon, postgresql, tmp_path_factory):
    database, ca = postgresql.new_database(), pki / "authorities/controllers.pem"
    token = baryon(
        "token", "create", "--project=ops", "--role=admin", f"--database={database}"
    ).stdout.strip()
    flags = {"ca": ca, "tls": pki / "controllers/one", "auth": "token", "database": database}
    with ExitStack() as stack:
        pair = [stack.enter_context(Server(tmp_path_factory.mktemp("pair"), **flags)) for _ in range(2)]
        for server in pair:
            server.answers("/readyz").http.headers["Authorization"] = f"Bearer {token}"
        assert [server.http.get("/baryon/v1/converged").status_code for server in pair] == [200, 200]
        assert {server.http.get("/baryon/v1/status").json()["role"] for server in pair} == {
            "leader",
            "standby",
        }

        doors = [Grpc(stack.enter_context(channel(server, ca, "grpc")), token) for server in pair]
        replies = doors[0].rpc("WatchService.Watch", collections=["networks"])
        assert not next(replies).events
        network = doors[1].rpc("NetworkService.Create", network={})
        assert next(event for reply in replies for event in reply.events).network == network


def test_the_command_line_says_which_credential_is_missing(secure, pki):
    assert "BARYON_CA" in secure.baryon("node", "list", BARYON_CA="", exits=3)
    assert "BARYON_CA" in secure.baryon("node", "list", BARYON_CA=str(pki / "absent"), exits=2)
    secure.baryon("node", "list", BARYON_CA=f"{secure.ca}\r", BARYON_TOKEN=f"{secure.token}\r")
    assert "BARYON_TOKEN" in secure.baryon("node", "list", BARYON_TOKEN="", exits=2)
    assert "BARYON_TOKEN" in secure.baryon("node", "list", BARYON_TOKEN="é", exits=2)
    with pytest.raises(httpx.TransportError):
        secure.server.http.get(secure.server.url.replace("https", "http"))


def test_a_node_without_tls_is_told_what_it_lacks(secure):
    with tempfile.TemporaryDirectory() as folder:
        host, port = free_address().split(":")
        with OpenVSwitch(Path(folder), listen=(host, port)):
            add = "node", "add", "hv3", f"--ovsdb=ssl:{host}:{port}", "--tunnel-ip=192.0.2.3"
            assert "hv3: cannot reach its Open vSwitch database" in secure.baryon(*add)
            secure.baryon("node", "remove", "hv3")


def test_pki_keeps_keys_private_and_overwrites_nothing_unasked(pki, baryon, tmp_path):
    assert {stat.S_IMODE(key.stat().st_mode) for key in pki.rglob("*key.pem")} == {0o600}
    for words, advice in {
        ("init",): "already has authorities",
        ("node", "hv1"): "--replace",
        ("node", "vh1", "--replace"): "Check the name",
        ("controller", "noe", "--address", "10.0.0.1", "--replace"): "Check the name",
        ("node", "../hv9"): "letters, digits",
        ("controller", "two", "--address", "10.0.0.1:9696"): "no port",
    }.items():
        assert advice in baryon("pki", *words, "--folder", pki, exits=2).output
    assert "pki init" in baryon("pki", "node", "hv1", "--folder", tmp_path, exits=2).output

    baryon("pki", "node", "spare", "--folder", pki)
    first = (pki / "nodes/spare/key.pem").read_text()
    baryon("pki", "node", "spare", "--replace", "--folder", pki)
    assert (pki / "nodes/spare/key.pem").read_text() != first


@pytest.mark.parametrize("listener", ["rest", "grpc", "openflow"])
def test_listening_beyond_loopback_needs_tls_or_the_setting(listener, pki):
    remote = {listener: "192.0.2.10:7000", "auth": "token"}
    with pytest.raises(SettingsError, match=f"{listener}: .*allow_remote_without_tls"):
        load_settings(None, **remote)
    with pytest.raises(SettingsError, match=r"tls: .*baryon pki controller"):
        load_settings(None, **remote, tls=pki)
    assert load_settings(None, **remote, allow_remote_without_tls=True).openflow_target.startswith("tcp:")
    assert load_settings(None, **remote, tls=pki / "controllers/one").openflow_target.startswith("ssl:")


def test_a_revoked_certificate_is_shut_out_of_every_channel(open_vswitch, pki, baryon, tmp_path):
    shutil.copytree(pki, own := tmp_path / "pki")
    stolen = shutil.copytree(own / "nodes/hv2", tmp_path / "stolen")
    baryon("pki", "node", "spare2", "--folder", own)
    assert "crl.pem" in baryon("pki", "node", "hv2", "--replace", "--folder", own).output
    baryon("pki", "revoke", "Spare2", "--folder", own)  # the list keeps what it had
    assert "Check the name" in baryon("pki", "revoke", "hv9", "--folder", own, exits=2).output

    with ExitStack() as stack:
        cloud = SecureCloud(stack, tmp_path, own, baryon)
        assert [greeted(cloud, each) for each in (own / "nodes/hv2", stolen, own / "nodes/spare2")] == [
            True,
            False,
            False,
        ]
        assert speaking_for_hv2(cloud, "shims", own / "nodes/hv2") == 1
        assert speaking_for_hv2(cloud, "shims", stolen) == "PERMISSION_DENIED"

        hv2 = cloud.switches["hv2"]
        hv2.vsctl("set-ssl", *files(stolen))
        hv2.kill()
        hv2.start()
        wait_until(lambda: "certificate revoked" in cloud.baryon("node", "list"), "OVSDB to be refused")
        assert "cookie" not in hv2.ofctl("dump-flows", "br-int")


def test_a_revocation_list_of_another_authority_is_refused(pki, tmp_path):
    authorities.create_authorities(tmp_path)
    authorities.issue(tmp_path, "nodes", "hv1", [], days=1, replace=False)
    authorities.revoke(tmp_path, "hv1")
    later = authorities.issue(tmp_path, "controllers", "later", ["127.0.0.1"], days=1, replace=False)
    other = shutil.copytree(pki / "controllers/one", tmp_path / "other")
    shutil.copy(later / "crl.pem", other)

    assert load_settings(None, tls=later)
    with pytest.raises(SettingsError, match="is not a revocation list of the CA"):
        load_settings(None, tls=other)
