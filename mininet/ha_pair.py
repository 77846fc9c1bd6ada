"""Two controllers on PostgreSQL, and two gateways: hv1 and hv2. The guests outlive one of each. Try:

openstack network agent list --router edge --long
link hv1 s1 down
client ping -c 3 outside
baryon status
baryon lab kill controller1
"""

from mininet.log import output
from mininet.topo import SingleSwitchTopo

from controller.lab.mininet import Cloud, Expectations, Tenant, main

FLOATING_IP = "203.0.113.80"


def build(cloud: Cloud) -> None:
    office = Tenant(cloud, "office")
    network = office.network("office", "10.0.0.0/24")
    office.router("edge", network, gateway=True)
    servers = office.security_group("servers")
    office.allow(servers, "icmp")
    office.allow(servers, "tcp", 5001, source="10.0.0.0/24")  # for iperf
    office.guest("client", network, on="hv3")
    office.floating_ip(office.guest("server", network, on="hv4", groups=[servers]), FLOATING_IP)


def check(cloud: Cloud, expect: Expectations) -> None:
    def all_is_well() -> None:
        expect.allowed("client", "server")
        expect.allowed("client", "outside")  # by source NAT, on the router's gateway
        expect.allowed("outside", "server", at=FLOATING_IP)
        expect.denied("outside", "server", 22, at=FLOATING_IP)

    all_is_well()

    gateway = cloud.gateway_of("edge")
    output(f"*** link {gateway} s1 down\n")
    cloud.configLinkStatus(gateway, "s1", "down")
    expect.that(f"the router leaves {gateway}", lambda: cloud.gateway_of("edge") != gateway)
    all_is_well()

    leader = cloud.leader()
    output(f"*** baryon lab kill {leader}\n")
    cloud.lab.kill(leader)
    expect.that("the other controller leads", lambda: cloud.leader() != leader)
    all_is_well()

    output("*** A new rule opens port 22\n")
    [servers] = cloud.api.list("security_group", name="servers")
    Tenant(cloud, "office").allow(servers, "tcp", 22)
    expect.allowed("outside", "server", 22, at=FLOATING_IP)


main(build, check, underlay=SingleSwitchTopo(4), controllers=2)
