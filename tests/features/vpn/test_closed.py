"""What the flows do with a connection's traffic in each state of its service, on planned tables."""

from baryon_plugins.vpn.model import OWNER
from controller.model.derived import Verdict
from controller.model.shim import Applied, Namespace, Shim, applied_id
from tests.features.firewall.support import allow, firewall
from tests.features.vpn.support import CONNECTION, connect, serve
from tests.support.planned import PlannedRig


def test_its_traffic_takes_no_other_way_in_any_state(tmp_path):
    with PlannedRig(tmp_path, nodes=3) as rig:
        api, public = (
            rig.api,
            rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True}),
        )
        inside, beside = rig.network("10.1.0.0/24"), rig.network("10.9.0.0/24")
        router = api.router(
            *({"id": each["subnets"][0]} for each in (inside, beside)), gateway={"network_id": public["id"]}
        )
        open_to_all = {"port_security_enabled": False}
        ann, _ = (
            rig.guest(inside, "hv3", name="ann", **open_to_all),
            rig.guest(beside, "hv3", name="bob", **open_to_all),
        )
        floating = api.create("floatingip", floating_network_id=public["id"], port_id=ann["id"])
        service = serve(api, router, name="edge")
        connection = connect(api, service, inside["subnets"], "198.51.100.7", ["10.0.0.0/8"], name="office")
        [port] = api.list("port", f"device_owner={OWNER}")

        def fate(source="ann", target="10.2.0.5", traffic="icmp"):
            return rig.trace(source, target, traffic).reason

        def report(**said):
            space = rig.planner.view.need(Namespace, port["id"])
            id_ = applied_id(space.node_id, Namespace, space.id)
            rig.tell({(Applied, id_): Applied(id=id_, record=space, **said)})

        # No shim has started it. All else goes on, also to the router's subnet within the peer's CIDR.
        assert fate() == "vpn_not_running"
        assert "has no shim that answers" in rig.planner.view.need(Verdict, connection.id).reason
        assert {fate("ann", "198.51.100.9"), fate("ann", "bob"), fate("bob")} == {None}
        assert fate("10.2.0.5", floating["floating_ip_address"]) == "vpn_not_encrypted"
        assert fate("198.51.100.9", floating["floating_ip_address"]) is None

        # A shim that is too old makes the namespace, and says that it cannot run the daemon.
        for node in ("hv1", "hv2"):
            rig.plug(port, node)
        report(problem="it cannot run strongswan. Upgrade baryon-shim.")
        assert fate() == "vpn_not_running"
        report(statuses=(("strongswan", connection.id, "silent"),))
        # With no shim to ask, the daemon may have brought the tunnel up since.
        assert "if its tunnel is still up" in rig.trace("ann", "10.2.0.5").verdict
        rig.tell({(Shim, node["id"]): Shim(id=node["id"], node_id=node["id"]) for node in rig.nodes.values()})
        assert fate() == "vpn_tunnel_down"

        for kind, resource, fix in ((CONNECTION, connection, "office"), ("vpnservice", service, "edge")):
            api.update(kind, resource, admin_state_up=False)
            outcome = rig.trace("ann", "10.2.0.5")
            assert outcome.reason == "vpn_disabled" and outcome.fix.endswith(f"set --enable {fix}")
            api.update(kind, resource, admin_state_up=True)

        interfaces = [each["id"] for each in api.list("port", "device_owner=network:router_interface")]
        firewall(rig, interfaces, ingress=[allow("icmp")], egress=[allow("icmp")])
        assert (fate(), fate(traffic="tcp/22")) == ("vpn_tunnel_down", "firewall_no_rule")

        for node in ("hv1", "hv2"):
            api.update("node", rig.nodes[node], gateway=False, force=True)
        assert not rig.trace("ann", "10.2.0.5").delivered
