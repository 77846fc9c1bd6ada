"""What one load balancer may cost its node and the controller."""

from pathlib import Path
from types import SimpleNamespace

import pytest

from controller.lab.web import fetch
from node_shim.daemon import run
from node_shim.daemons import haproxy as haproxy_daemon
from tests.support.balancing import Balancer, Browser, Web


def haproxy_of(cloud, balancer):
    folder = cloud.lab.site.shim_state(balancer.node) / "namespaces" / balancer.port_id
    namespace, settings = SimpleNamespace(folder=folder, run=run), SimpleNamespace(state=folder.parents[1])
    return haproxy_daemon.Balancer(namespace, settings)


def test_the_largest_load_balancers_hold_up_nothing_after_a_restart(cloud):
    network = cloud.network()
    cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True)
    web = Web(cloud, cloud.guest(network, on="hv3"), "web")
    members = [web.as_member(), *(web.as_member(protocol_port=1000 + n, weight=0) for n in range(499))]
    pool = {"name": "all", "protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN", "members": members}
    listeners = [
        {"protocol": "HTTP", "protocol_port": n, "default_pool": {"name": "all"}} for n in range(1, 51)
    ]
    balancers = [Balancer(cloud, network, pools=[pool], listeners=listeners) for _ in range(4)]

    cloud.kill("controller1")
    cloud.start("controller1")

    guest = cloud.guest(network, dhcp=True)
    assert [fetch(guest.host, each.ip, 50) for each in balancers] == ["web"] * 4
    haproxy = haproxy_of(cloud, balancers[0])
    assert len(haproxy.ask("show stat -1 4 -1").strip().splitlines()[1:]) == 500
    assert len(list(haproxy.statuses())) == 50 + 2


def test_only_the_four_youngest_old_haproxies_stay(cloud):
    network = cloud.network("10.0.0.0/24")
    web, client = Web(cloud, cloud.guest(network, on="hv2"), "web"), cloud.guest(network, on="hv3")
    balancer = Balancer(cloud, network)
    listener, held = balancer.listen(80, web, protocol="TCP"), []
    daemon = haproxy_of(cloud, balancer).daemon

    for change in range(7):
        held.append(Browser(client, balancer.ip))
        assert held[-1].get() == "web"
        balancer.update("listener", listener["id"], connection_limit=100 + change)

    assert len(daemon._processes()) == 5
    assert [browser.get() for browser in held[3:]] == ["web"] * 4
    for browser in held[:3]:
        with pytest.raises(OSError):
            browser.get()
    assert "hard-stop-after 1h" in Path(daemon.pid_file).with_suffix(".conf").read_text()
