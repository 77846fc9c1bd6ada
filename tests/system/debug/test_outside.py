"""A member's trace may have one end outside the cloud, and tells nothing of what other projects have."""

from controller.model.errors import NotFound
from controller.services.caller import Caller
from tests.support.planned import PlannedRig


def test_a_member_traces_to_and_from_outside_addresses_and_no_further(tmp_path):
    with PlannedRig(tmp_path, nodes=3) as rig:
        api = rig.api
        public = rig.network(type="flat", physnet="public", name="public", **{"router:external": True})
        api.subnet(
            "203.0.113.0/24", public, allocation_pools=[{"start": "203.0.113.10", "end": "203.0.113.99"}]
        )
        rig.network("198.51.100.0/24", type="vlan", physnet="physnet1", name="secret-wire", project_id="blue")

        def site(project, prefix, number):
            """Both have the same addresses inside."""
            own = {"project_id": project}
            network = rig.network("10.0.0.0/24", name=f"{prefix}inside", **own)
            subnet = {"id": network["subnets"][0]}
            router = api.router(subnet, gateway={"network_id": public["id"]}, name=f"{prefix}edge", **own)
            port = rig.guest(
                network, "hv3", name=f"{prefix}web", fixed_ips=[{"ip_address": "10.0.0.5"}], **own
            )
            floating = {"floating_network_id": public["id"], "floating_ip_address": f"203.0.113.{number}"}
            api.create("floatingip", port_id=port["id"], **floating, **own)
            return router, port

        site("blue", "secret-", 50)
        router, web = site("red", "", 60)
        site("green", "secret-", 170)
        hidden = rig.network("10.9.0.0/24", name="secret-network", project_id="blue")
        api.attach(router, subnet_id=hidden["subnets"][0])
        rig.guest(hidden, "hv2", name="secret-db", fixed_ips=[{"ip_address": "10.9.0.5"}], project_id="blue")

        def said(source, target, traffic="icmp"):
            try:
                told = rig.trace(source, target, traffic, reader=[Caller("red", frozenset({"member"}))])
            except NotFound as refusal:
                return refusal.message
            assert not any(word in str(told) for word in ("secret", "hv1", "hv3", "br-", "another project"))
            return told.verdict

        for address in ("192.0.2.77", "203.0.113.1", "198.51.100.9"):
            assert said("web", address).startswith("Delivered to the physical network of network public")
            assert f"on port web allows tcp/22 from {address}" in said(address, "web", "tcp/22")
        api.create("security_group_rule", security_group_id=web["security_groups"][0], direction="ingress")
        assert said("192.0.2.77", "203.0.113.60", "tcp/22").startswith("Delivered to port web")
        assert "router edge" in said("192.0.2.77", "10.0.0.5")

        for taken, free in (
            ("203.0.113.50", "203.0.113.51"),
            ("203.0.113.170", "203.0.113.171"),
            ("10.9.0.5", "10.9.0.6"),
        ):
            for one, other in (
                (said("web", taken), said("web", free)),
                (said(taken, "web"), said(free, "web")),
            ):
                assert one.startswith("None of your project's ports") and one.replace(taken, free) == other
        for target in ("192.0.2.78", "203.0.113.50", "224.0.0.18"):
            assert said("192.0.2.77", target).startswith("None of your project's ports")
