"""A shop in three tiers: a load balancer and two web servers, an application, and a database.

Each tier has a network and a security group, and lets only the tier before it in. Try:

pingall
outside curl -s http://203.0.113.80/
iperf web1 app
baryon trace web1 db tcp/5432
openstack security group rule create --protocol icmp --remote-group web db
"""

from mininet.topo import SingleSwitchTopo

from controller.lab.mininet import Cloud, Expectations, Tenant, main

VIP, FLOATING_IP = "10.0.1.80", "203.0.113.80"
HTTP, APPLICATION, SQL, IPERF = 80, 8080, 5432, 5001


def build(cloud: Cloud) -> None:
    shop = Tenant(cloud, "shop")
    front = shop.network("front", "10.0.1.0/24")
    middle = shop.network("middle", "10.0.2.0/24")
    back = shop.network("back", "10.0.3.0/24")
    shop.router("edge", front, middle, back, gateway=True)

    web, app, db = map(shop.security_group, ("web", "app", "db"))
    shop.allow(web, "tcp", HTTP, source=VIP)
    for group, port, callers in ((app, APPLICATION, web), (db, SQL, app)):
        shop.allow(group, "tcp", port, source=callers)
        shop.allow(group, "tcp", IPERF, source=callers)
        shop.allow(group, "icmp", source=callers)

    servers = [shop.guest(f"web{n}", front, on=f"hv{n}", groups=[web]) for n in (1, 2)]
    shop.guest("app", middle, on="hv3", groups=[app])
    shop.guest("db", back, on="hv1", groups=[db])
    for server in servers:
        shop.web_server(server)
    shop.floating_ip(shop.load_balancer("shop", front, VIP, *servers), FLOATING_IP)


def check(cloud: Cloud, expect: Expectations) -> None:
    expect.served("outside", FLOATING_IP, by=["web1", "web2"])
    expect.allowed("web1", "app", APPLICATION)
    expect.allowed("web2", "app", APPLICATION)
    expect.allowed("app", "db", SQL)
    expect.allowed("db", "outside")
    expect.denied("web1", "db", SQL)
    expect.denied("web1", "app", 22)
    expect.denied("app", "web1", HTTP)
    expect.denied("db", "app")


main(build, check, underlay=SingleSwitchTopo(3))
