"""Two tenants on the same addresses, who never meet. Try:

pingall
iperf red1 red2
baryon trace red1 blue2
link s1 s2 down
"""

from mininet.topo import LinearTopo

from controller.lab.mininet import Cloud, Expectations, Tenant, main


def build(cloud: Cloud) -> None:
    for name in ("red", "blue"):
        tenant = Tenant(cloud, name)
        network = tenant.network(name, "10.0.0.0/24")
        tenant.guest(f"{name}1", network, on="hv1", address="10.0.0.11")
        tenant.guest(f"{name}2", network, on="hv2", address="10.0.0.12")


def check(cloud: Cloud, expect: Expectations) -> None:
    for own, other in (("red", "blue"), ("blue", "red")):
        expect.allowed(f"{own}1", f"{own}2")
        expect.denied(f"{own}1", f"{other}2")


main(build, check, underlay=LinearTopo(2))
