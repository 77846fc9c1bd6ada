"""`baryon serve --api-only`: two such processes and a controller, on a real PostgreSQL."""

import signal
import uuid
from contextlib import ExitStack
from dataclasses import dataclass

import grpc
import pytest

from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from tests.support.client import Client, Refused, addresses, refused
from tests.support.doors import Grpc
from tests.support.forking import run_baryon
from tests.support.guarded import CHANNEL_OPTIONS
from tests.support.races import race
from tests.support.server import Server
from tests.system.availability.test_history import has_flows_for, plug
from tests.unit.northbound.test_watch import Mirror


@dataclass
class Site:
    url: str
    servers: list
    clients: list

    def race(self, *writes):
        """Each is made through a process of its own, in this order. Gives their statuses."""
        with race(self.url) as writers:
            for write, client in zip(writes, self.clients, strict=True):
                writers.enter(write, client)
        return [str(each)[:3] if isinstance(each, Refused) else "ok" for each in writers.outcomes]


@pytest.fixture(scope="module")
def site(open_vswitch, postgresql, postgresql_template, tmp_path_factory):
    url = postgresql.new_database(like=postgresql_template)
    with ExitStack() as running:
        servers = [
            running.enter_context(Server(tmp_path_factory.mktemp("api"), database=url, api_only=True))
            for _ in range(2)
        ]
        clients = [Client(base_url=each.answers("/readyz").url, trust_env=False) for each in servers]
        yield Site(url, servers, list(map(running.enter_context, clients)))
    assert not any("Traceback" in each.log for each in servers)
    postgresql.drop_database(url)


def port_on(subnet, *wanted, **fields):
    return lambda api: api.port(subnet, *wanted, **fields)


def test_two_networks_are_written_at_once_and_one_in_turn(site):
    first, second = site.clients
    red, blue = first.subnet("10.0.0.0/24"), second.subnet("10.0.0.0/24")
    for other, at_once in ((blue, 2), (red, 1)):
        with race(site.url) as writers:
            writers.enter(first.port, red)
            writers.enter(second.port, other)
            assert writers.committing == at_once

    assert [addresses(each) for each in writers.outcomes] == [["10.0.0.3"], ["10.0.0.4"]]
    assert site.race(port_on(red, "10.0.0.9"), port_on(red, "10.0.0.9")) == ["ok", "409"]


def test_the_last_of_a_quota_goes_to_one_of_two_networks(site):
    api = site.clients[0]
    red, blue = api.subnet("10.0.0.0/24"), api.subnet("10.0.0.0/24")
    api.create("network", project_id="small")
    api.call("PUT", "/v2.0/quotas/small", {"quota": {"port": 1}})

    assert site.race(port_on(red, project_id="small"), port_on(blue, project_id="small")) == ["ok", "409"]
    assert len(api.list("port", "project_id=small")) == 1


@pytest.mark.parametrize("kind", ["security_group", "subnet"])
def test_what_a_new_port_names_is_deleted_before_it_or_not_at_all(site, kind):
    def entrants():
        subnet, group = site.clients[0].subnet("10.0.0.0/24"), site.clients[0].create("security_group")
        wanted = {"security_groups": [group["id"]], "fixed_ips": [{"subnet_id": subnet["id"]}]}
        return port_on(subnet, **wanted), lambda api: api.remove(kind, subnet if kind == "subnet" else group)

    assert site.race(*entrants()) == ["ok", "409"]
    assert site.race(*reversed(entrants())) == ["ok", "404"]


def test_every_route_is_served_and_only_the_engines_need_a_leader(site, tmp_path):
    (server, _), (api, other) = site.servers, site.clients
    assert api.call("GET", "/baryon/v1/status")["errors"] == ["No controller leads: none answers."]
    with ExitStack() as running:
        ovs = running.enter_context(OpenVSwitch(tmp_path / "ovs"))
        unlike = {"BARYON_DNS_DOMAIN": "example.org", "BARYON_LOG_LEVEL": "warning"}
        leader = running.enter_context(Server(tmp_path, variables=unlike, database=site.url)).answers(
            "/readyz"
        )
        api.create("node", name="hv1", ovsdb=ovs.ovsdb, tunnel_ip="198.19.0.1")
        rpc = Grpc(running.enter_context(grpc.insecure_channel(server.flags["grpc"], CHANNEL_OPTIONS))).rpc
        mirror = Mirror(rpc, "ports")
        network = rpc("NetworkService.Create", network={})
        subnet = other.subnet("10.9.0.0/24", {"id": network.id}, enable_dhcp=False)
        api.call("GET", "/baryon/v1/converged?all=true")
        ports = [plug(server, ovs, {"id": subnet["network_id"]}, name) for name in ("a", "b")]

        assert all(has_flows_for(ovs, each) for each in ports)
        mirror.until(lambda: ports[1]["id"] in mirror.held and mirror.held[ports[1]["id"]].status == "ACTIVE")
        mirror.stream.cancel()
        for words, shown in (
            (["trace", ports[0]["id"], ports[1]["id"]], "elivered"),
            (["node", "list"], "hv1"),
            (["status"], site.servers[1].url),
        ):
            done = run_baryon(*words, BARYON_URL=server.url)
            assert shown in done.stdout, done
        status = api.call("GET", "/baryon/v1/status")
        assert status["role"] == "api"
        assert [each["role"] for each in status["controllers"]] == ["leader", "api", "api"]
        mistakes = [
            each for each in api.call("GET", "/baryon/v1/overview")["mistakes"] if "leader has" in each
        ]
        assert sorted(each.partition(". Give")[0] for each in mistakes) == sorted(
            f'{each.url} has dns_domain = "openstacklocal", but the leader has "example.org"'
            for each in site.servers
        )
        assert ovs.vsctl("get-controller", "br-int").split() == [f"tcp:{leader.flags['openflow']}"]
        assert api.call("GET", "/openapi.json") == leader.http.get("/openapi.json").json()
        assert ports[0]["id"] in api.get("/baryon/v1/topology").text
        assert "baryon_api_request_seconds" in api.get("/metrics").text
        relayed = api.post("/baryon/v1/handover")
        assert (relayed.status_code, "NoStandby" in relayed.text) == (409, True)
        # Each process stores what it has waiting before it lists.
        for each in (api, leader.http):
            records = each.get("/baryon/v1/audit?refused=true").json()["records"]
        [record] = [each for each in records if each["operation"] == "POST /baryon/v1/handover"]
        assert record["request_id"] == relayed.headers["x-openstack-request-id"]
        assert record["forwarded_for"] == "127.0.0.1"
        leader.process.send_signal(signal.SIGKILL)

        wait_until(lambda: not api.call("GET", "/baryon/v1/status")["nodes"], "the leader to be missed")
        assert api.get("/readyz").is_success and api.port(subnet)
        brought = {"id": str(uuid.uuid4()), "name": "brought", "project_id": "red"}
        inventory = {"source": "http://192.0.2.1:9696", "resources": {"address_group": [brought]}}
        report = api.post("/baryon/v1/import", json=inventory).text
        assert other.names("address_group") == ["brought"], report
        [imported] = other.call("GET", "/baryon/v1/audit?resource=brought")["records"]
        assert (imported["operation"], imported["project_id"]) == ("POST /baryon/v1/import", "red")
        assert api.get("/ui/").is_success
        with refused("503 NoLeader"):
            api.call("GET", "/baryon/v1/converged")


def test_sqlite_is_refused(tmp_path):
    done = run_baryon("serve", "--api-only", "--database", f"sqlite:///{tmp_path}/baryon.db")

    assert done.returncode == 2 and "needs PostgreSQL" in done.stderr
    assert not list(tmp_path.iterdir())
