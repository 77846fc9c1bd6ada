from controller.lab.waiting import wait_until
from node_shim.daemon import read


def test_a_restarted_shim_adopts_what_runs_and_removes_what_went_meanwhile(cloud, services):
    network = services.network("10.0.0.0/24", "2001:db8::/64")
    gone = services.network("10.0.1.0/24")
    guest = cloud.guest(network, "10.0.0.5", "2001:db8::5", on="hv3", dhcp=True, device_id="vm")
    servers, [leftover, _] = services.servers(network).values(), services.servers(gone).values()
    pids = [services.pids(port) for port in servers]

    cloud.kill("hv1-shim")
    cloud.kill("hv2-shim")
    cloud.delete(gone)
    cloud.kill("controller1")
    cloud.start("hv1-shim")
    assert services.renew(guest)["ip"] == "10.0.0.5"
    assert services.metadata(guest)["uuid"] == "vm"
    assert services.folder(leftover).exists()
    cloud.start("controller1")
    cloud.start("hv2-shim")

    assert [services.pids(port) for port in servers] == pids
    assert not services.folder(leftover).exists()
    assert cloud.status(guest.port) == "ACTIVE"
    assert services.renew(guest)["ip"] == "10.0.0.5"
    (guest.host.folder / "lease.6").unlink()
    guest.host.dhcp.ask_ipv6()
    assert guest.host.dhcp.lease(6)["new_ip6_address"] == "2001:db8::5"


def test_what_dies_is_started_again_without_a_controller(cloud, services):
    network = services.network("10.0.0.0/24")
    cloud.api.call("DELETE", f"/v2.0/agents/{services.agent('hv2')['id']}/dhcp-networks/{network.id}")
    cloud.converge()
    [server] = services.servers(network).values()
    guest = cloud.guest(network, "10.0.0.5", on="hv3", dhcp=True, device_id="vm")

    cloud.freeze("controller1")
    for daemon in ("dhcp", "dns", "metadata"):
        services.kill(server, daemon)
    wait_until(lambda: services.metadata(guest), "metadata to be served again")
    assert services.renew(guest)["ip"] == "10.0.0.5"
    wait_until(lambda: services.resolve(guest, "host-10-0-0-5") == {"10.0.0.5"}, "names to be served again")
    cloud.thaw("controller1")

    pid_file = services.folder(server) / "metadata.pid"
    before = read(pid_file)
    services.kill(server, "namespace")
    wait_until(lambda: read(pid_file) not in ("", before), "a new haproxy")
    wait_until(lambda: services.metadata(guest), "the new namespace to be plugged")


def test_one_networks_failure_shows_on_its_port_and_holds_back_no_other(cloud, services):
    broken = services.network("10.0.0.0/24")
    server = services.servers(broken)["hv1"]
    obstacle = services.folder(server) / "names.new"
    obstacle.mkdir()

    guest = cloud.guest(broken, dhcp=True)
    healthy = services.network("10.0.1.0/24")

    assert [port["status"] for port in services.servers(broken).values()].count("ERROR") == 1
    [error] = cloud.api.call("GET", "/baryon/v1/status")["errors"]
    assert server["id"] in error and "hv1" in error and "names.new" in error
    assert [port["status"] for port in services.servers(healthy).values()] == ["ACTIVE"] * 2
    assert guest.host.dhcp.lease()["ip"] == guest.ip
    obstacle.rmdir()
    wait_until(lambda: services.servers(broken)["hv1"]["status"] == "ACTIVE", "the port to recover")


def test_other_names_go_to_the_upstream_resolvers(cloud, services, monkeypatch):
    network = services.network("10.0.0.0/24")
    cloud.router(network, gateway=cloud.public("203.0.113.0/24"))
    guest = cloud.guest(network, on="hv3")
    options = ("--no-daemon", "--conf-file=/dev/null", "--no-resolv", "--address=/www.example/192.0.2.80")
    upstream = cloud.cleanup.enter_context(cloud.outside.host.spawn("dnsmasq", *options))
    cloud.cleanup.callback(upstream.kill)
    server = services.servers(network)["hv1"]["fixed_ips"][0]["ip_address"]

    def answer():
        return guest.host.run("busybox", "nslookup", "-type=a", "www.example.", server, check=False).stdout

    assert "REFUSED" in answer()
    cloud.kill("hv1-shim")
    with monkeypatch.context() as patch:
        patch.setenv("BARYON_SHIM_UPSTREAM_RESOLVERS", "203.0.113.1")
        cloud.start("hv1-shim")
    wait_until(lambda: "192.0.2.80" in answer(), "the upstream resolver's answer")
    cloud.kill("hv1-shim")  # so that it is started again with the lab's settings
