"""`./run picture`: draws the README's picture of the web page, from a lab."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from controller.lab.lab import Lab
from tests.support.cloud import Cloud
from tests.support.manual import DOCS
from tests.system.page.page import Page


def build_shop(cloud):
    """Returns its instances by name. The web servers may call the API, and only that the database."""
    own = {"project_id": "shop"}
    public = cloud.public(name="public")
    networks = {
        name: cloud.network(f"10.0.{number}.0/24", name=name, **own)
        for number, name in enumerate(("web", "app", "data"), 1)
    }
    cloud.router(*networks.values(), gateway=public, name="edge")
    web, app, data = groups = [cloud.create("security_group", name=name, **own) for name in networks]
    for group, port, remote in ((web, 443, None), (app, 8080, web.id), (data, 5432, app.id)):
        cloud.rule(group, protocol="tcp", port_range_min=port, port_range_max=port, remote_group_id=remote)
    tiers = (("web-1", "web-2", "bastion"), ("api-1", "api-2"), ("db-1", "db-2"))
    guests = {
        name: cloud.guest(
            network,
            f"10.0.{number}.{10 + place}",
            on=f"hv{place}",
            name=name,
            device_id=name,
            security_groups=[group.id],
        )
        for number, (network, group, names) in enumerate(
            zip(networks.values(), groups, tiers, strict=True), 1
        )
        for place, name in enumerate(names, 1)
    }
    cloud.floating_ip(public, guests["bastion"])
    members = [{"address": guests[name].ip, "protocol_port": 443} for name in ("web-1", "web-2")]
    pool = {"protocol": "TCP", "lb_algorithm": "ROUND_ROBIN", "members": members}
    listener = {"name": "https", "protocol": "TCP", "protocol_port": 443, "default_pool": pool}
    place = {"vip_network_id": networks["web"].id, "vip_address": "10.0.1.80"}
    balancer = cloud.create("loadbalancer", name="storefront", listeners=[listener], **place, **own)
    cloud.create("floatingip", floating_network_id=public.id, port_id=balancer["vip_port_id"], **own)
    cloud.converge()
    return guests


def main(path=DOCS / "page.png"):
    with TemporaryDirectory() as folder, Lab.up(Path(folder)) as lab:
        guests = build_shop(Cloud(lab))
        with Page(lab.page_url(), Path(folder)) as page:
            page.resize(1360, 700)
            source, target = (guests[name].port.id for name in ("web-2", "db-1"))
            page.open(f"trace?project=shop&from={source}&to={target}&traffic=tcp/5432")
            page.shows(".mark-bad", "db-1")
            page.lacks(".trees .light:not(.good)")
            page.driver.refresh()
            page.shows(".mark-bad", "db-1")
            page.driver.save_screenshot(path)
    print(f"Wrote {path}")


if __name__ == "__main__":
    main(*sys.argv[1:])
