from tests.support.client import addresses
from tests.support.stock_client import openstack, without_auth

COMMANDS = """
network create --provider-network-type vlan --provider-physical-network physnet1 --provider-segment 7 red
network create --external --share --tag public outside
network set --mtu 1400 --description "the red one" --tag prod red
subnet pool create --pool-prefix 10.8.0.0/16 --default-prefix-length 26 pool
subnet create --network outside --subnet-pool pool --no-dhcp cut
subnet create --network red --subnet-range 10.0.0.0/24 --dns-nameserver 10.0.0.53 red4
subnet set --host-route destination=10.1.0.0/16,gateway=10.0.0.9 red4
port create --network red --fixed-ip subnet=red4,ip-address=10.0.0.5 --host hv1 web
port create --network red doomed
port set --disable --fixed-ip subnet=red4 web
port delete doomed
port list --fixed-ip ip-address=10.0.0.5 -f value -c Name -c Status
network list --external --tags public -f value -c Name
subnet show cut -f value -c cidr
network agent list --agent-type open-vswitch -f value -c Host
extension show provider -f value -c name
"""


def test_the_stock_client_manages_every_resource(api, listener, tmp_path):
    api.node("hv1")
    lines = openstack(COMMANDS, without_auth(listener.url, tmp_path))

    assert lines[-5:] == [
        "web DOWN",
        "outside",
        "10.8.0.0/26",
        "hv1",
        "Provider Network",
    ]
    [red], [web] = api.list("network", "tags=prod"), api.list("port")
    assert (red["name"], red["mtu"], red["provider:segmentation_id"]) == ("red", 1400, 7)
    assert (addresses(web), web["admin_state_up"]) == (["10.0.0.5", "10.0.0.3"], False)
