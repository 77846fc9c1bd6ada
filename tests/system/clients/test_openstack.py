"""The stock command, on the extensions. test_openstack_core.py has the core resources."""

from tests.support.stock_client import openstack

COMMANDS = """
network create --external --default outside
subnet create --network outside --subnet-range 203.0.113.0/24 --service-type network:router_gateway gateways
subnet create --network outside --subnet-range 198.51.100.0/24 --service-type network:floatingip floating
subnet pool create --default --pool-prefix 10.8.0.0/16 --default-prefix-length 24 pool
network auto allocated topology create --check-resources
network auto allocated topology create
router create --availability-zone-hint nova edge
router set --external-gateway outside edge
default security group rule create --ingress --protocol tcp --dst-port 22 --for-custom-sg
security group create web
security group rule create --protocol icmp --remote-group web web
port create --network auto_allocated_network --security-group web web
floating ip create --port web outside
port create --network outside --no-fixed-ip one
port create --network outside --no-fixed-ip two
network trunk create --parent-port web --subport port=one,segmentation-type=vlan,segmentation-id=7 uplink
network trunk set --subport port=two,segmentation-type=vlan,segmentation-id=8 uplink
network trunk unset --subport one uplink
network trunk list --long
network rbac create --type security_group --action access_as_shared --target-all-projects web
network rbac list --type security_group -f value -c "Object Type"
floating ip list -f value -c "Floating IP Address"
security group rule list --protocol tcp web -f value -c "Port Range"
ip availability list --ip-version 4 -f value -c "Network Name" -c "Used IPs" --sort-column "Network Name"
availability zone list --network -f value -c "Zone Name"
network agent list --agent-type l3 -f value -c Host
network service provider list -f value -c Name
network log create --resource-type security_group --resource web --target web --event DROP web-log
network log set --disable --name quiet web-log
network log list --long -f value -c Name -c Enabled
network log show quiet -f value -c Event
network log delete quiet
network loggable resources list -f value
quota show --network --usage -f value --sort-column Resource
network subport list --trunk uplink -f value -c "Segmentation ID"
network trunk delete uplink
network create --transparent-vlan lab -f value -c is_vlan_transparent
network flavor create --service-type L3_ROUTER_NAT own
network flavor profile create --driver centralised --description own
router create --flavor centralised central -f value -c flavor_id
network flavor show centralised -f value -c id
network create inside
subnet create --network inside --ip-version 6 --use-prefix-delegation --ipv6-ra-mode slaac delegated
router add subnet central delegated
subnet show delegated -f value -c cidr -c subnetpool_id
"""


def test_the_stock_client_uses_the_extensions(deployment, tmp_path):
    deployment.admin.node("hv1", gateway=True)
    lines = openstack(COMMANDS, deployment.environment("ops", "admin", tmp_path))

    listed = lines[lines.index("security_group") :]
    assert listed[:8] == [
        *("security_group", "198.51.100.2", "22:22"),
        *("auto_allocated_network 2", "outside 3"),
        *("nova", "hv1", "baryon"),
    ]
    assert {"False quiet", "DROP", "firewall_group"} <= set(listed)
    assert "routers 10 2 0" in listed
    assert listed.count(deployment.admin.list("flavor", "name=centralised")[0]["id"]) == 2
    assert listed[-2:] == ["::/64", "prefix_delegation"]
    assert listed[listed.index("True") - 1] == "8"
