"""A small cloud with one of everything. A new app needs something here that makes it write its flows."""


def furnish(rig):
    tenant = rig.network("10.0.0.0/24", "2001:db8:1::/64")
    public = rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True})
    vlan = rig.network("10.0.1.0/24", type="vlan", physnet="physnet1")
    local = rig.network("10.0.2.0/24", type="local")
    for node in rig.nodes:
        rig.guest(tenant, node)
    for network in (public, vlan, local):
        rig.guest(network, "hv1")
    rig.guest(tenant, "hv2", admin_state_up=False)
