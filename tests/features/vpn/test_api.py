"""VPNaaS's API: defaults, refusals, what a service holds on to, privacy, and the stock client."""

from types import SimpleNamespace

import pytest

from baryon_plugins.vpn.model import IPsecSiteConnection
from tests.features.vpn.support import CONNECTION, connect, serve
from tests.support.client import path, refused
from tests.support.guarded import guarded_server
from tests.support.samples import MODELS
from tests.support.stock_client import openstack, without_auth


@pytest.fixture
def site(api):
    public, subnet = api.public(), api.subnet("10.1.0.0/24")
    router = api.router(subnet, gateway=public)
    return SimpleNamespace(public=public, subnet=subnet, router=router, service=serve(api, router))


def test_policies_have_neutrons_defaults_and_refuse_what_cannot_work(api):
    ike = api.create("ikepolicy")
    defaults = {"auth_algorithm": "sha1", "encryption_algorithm": "aes-128", "pfs": "group5"}
    assert (
        ike.items()
        >= (defaults | {"ike_version": "v1", "lifetime": {"units": "seconds", "value": 3600}}).items()
    )
    assert (
        api.update("ikepolicy", ike, lifetime={"value": "600"}, pfs="Group14")["lifetime"]["value"] == "600"
    )
    assert api.update("ikepolicy", ike, lifetime={"units": "seconds"})["lifetime"]["value"] == 600
    for kind, cause, fields in (
        ("ikepolicy", "IKEv1 has no aes-128-gcm-16", {"encryption_algorithm": "aes-128-gcm-16"}),
        ("ikepolicy", "lifetime.value", {"lifetime": {"value": 59}}),
        ("ipsecpolicy", "transform_protocol", {"transform_protocol": "ah"}),
        ("ipsecpolicy", "encapsulation_mode", {"encapsulation_mode": "transport"}),
        ("endpoint_group", "MissingEndpointForEndpointGroup", {"type": "cidr"}),
        ("endpoint_group", "twice", {"type": "cidr", "endpoints": ["fd00::/64", "FD00:0::/64"]}),
        ("endpoint_group", "NonExistingSubnetInEndpointGroup", {"type": "subnet", "endpoints": ike["id"]}),
    ):
        with refused(f"400 .*{cause}"):
            api.create(kind, **fields)


def test_a_connection_is_checked(api, site):
    local, peer = [site.subnet["id"]], "198.51.100.7"
    connection = connect(api, site.service, local, " VPN.Example.org ", ["0.0.0.0/0"], dpd={"interval": "10"})
    assert (connection["peer_address"], connection["psk"]) == ("vpn.example.org", "open sesame")
    dpd = api.update(CONNECTION, connection, dpd={"action": "restart"})["dpd"]
    assert dpd == {"action": "restart", "interval": 10, "timeout": 120}
    for cause, fields in (
        ("IPsecSiteConnectionDpdIntervalValueError", {"dpd": {"timeout": 10}}),
        ("PeerCidrsInvalid", {"peer_cidrs": ["10.2.0.0/24"]}),
        ("MissingRequiredEndpointGroup", {"peer_ep_group_id": None}),
        ("WrongEndpointGroupType", {"peer_ep_group_id": connection["local_ep_group_id"]}),
        ("ExternalNetworkHasNoSubnet", {"peer_address": "2001:db8::7"}),
        ("needs response-only", {"peer_address": "0.0.0.0"}),
        ("neither an IP address nor a host name", {"peer_address": "a, b"}),
        ("at most 120 bytes", {"peer_id": "ü" * 61}),
    ):
        with refused(f"400 .*{cause}"):
            api.update(CONNECTION, connection, **fields)
    second = api.subnet("10.1.1.0/24")
    with refused("400 SubnetIsNotConnectedToRouter"):
        connect(api, site.service, [second["id"]], peer, ["10.2.0.0/24"])
    api.attach(site.router, subnet_id=second["id"])
    for cause, cidrs in (
        ("MixedIPVersionsForIPSecConnection", ["fd00::/64"]),
        ("IPsecSiteConnectionPeerCidrError", ["10.1.0.128/25"]),
        ("LimitExceeded", [f"10.2.{number}.0/24" for number in range(51)]),
    ):
        with refused(f"400 {cause}"):
            connect(api, site.service, [*local, second["id"]], peer, cidrs)

    api.subnet("2001:db8:ff::/64", {"id": site.public["network_id"]})
    api.update(CONNECTION, connection, peer_address="2001:db8::7")
    assert api.show("vpnservice", site.service)["external_v6_ip"].startswith("2001:db8:ff:")

    with refused("400"):
        api.update(CONNECTION, connection, psk="sesame" * 50)
    trail = str(api.call("GET", "/baryon/v1/audit", params={"resource": connection.id}))
    assert "vpn.example.org" in trail and "sesame" not in trail


def test_what_a_daemon_could_not_tell_apart_is_refused(api, site):
    def to_office(cidr, **fields):
        return connect(api, site.service, [site.subnet["id"]], "198.51.100.7", [cidr], **fields)

    to_office("10.2.0.0/24")
    for cause, cidr, fields in (
        ("another psk", "10.3.0.0/24", {"psk": "other"}),
        ("another psk", "10.3.0.0/24", {"psk": "other", "peer_id": "twin", "ike": {"ike_version": "v1"}}),
        ("another IKE policy", "10.3.0.0/24", {"ike": {"pfs": "group14"}}),
        ("the same local subnets", "10.2.0.0/16", {}),
        ("the same local subnets", "10.2.0.0/24", {"peer_id": "twin"}),
    ):
        with refused(f"409 .*{cause}"):
            to_office(cidr, **fields)
    to_office("10.3.0.0/24")
    to_office("10.0.0.0/8", peer_id="twin", psk="other")
    spare = to_office("10.2.0.0/24", admin_state_up=False)
    with refused("409 IPsecSiteConnectionConflict"):
        api.update(CONNECTION, spare, admin_state_up=True)


def test_what_is_in_use_stays(api, site):
    connection = connect(api, site.service, [site.subnet["id"]], "198.51.100.7", ["10.2.0.0/24"])
    [port] = api.list("port", f"device_id={site.service.id}")
    assert port["fixed_ips"][0]["ip_address"] == site.service["external_v4_ip"]
    ike, group = ({"id": connection[name]} for name in ("ikepolicy_id", "local_ep_group_id"))
    api.update("ikepolicy", ike, name="only a name")
    for cause, attempt in (
        ("409 IKEPolicyInUse", lambda: api.update("ikepolicy", ike, pfs="group14")),
        ("409 IPsecPolicyInUse", lambda: api.remove("ipsecpolicy", {"id": connection["ipsecpolicy_id"]})),
        ("400 EndpointGroupInUse", lambda: api.remove("endpoint_group", group)),
        ("409 VPNServiceInUse", lambda: api.remove("vpnservice", site.service)),
        (
            "409 SubnetInUseByIPsecSiteConnection",
            lambda: api.detach(site.router, subnet_id=site.subnet["id"]),
        ),
        ("409 RouterInUse", lambda: api.update("router", site.router, external_gateway_info=None)),
        ("409 ServicePortInUse", lambda: api.remove("port", port)),
        ("409 ServicePortInUse", lambda: api.update("port", port, device_owner="")),
        ("400 RouterIsNotExternal", lambda: serve(api, api.router())),
    ):
        with refused(cause):
            attempt()
    api.remove(CONNECTION, connection)
    api.detach(site.router, subnet_id=site.subnet["id"])
    with refused("409 SubnetInUseByEndpointGroup"):
        api.remove("subnet", site.subnet)
    with refused("409 RouterInUse"):
        api.remove("router", site.router)
    api.remove("vpnservice", site.service)
    with refused("404"):
        api.call("GET", path("port", port))
    api.remove("router", site.router)


def test_another_project_can_neither_use_a_service_nor_learn_a_key(tmp_path):
    with guarded_server(tmp_path) as guarded:
        red, blue = guarded.grpc("red", "member"), guarded.grpc("blue", "member")
        where = guarded.samples("red").make(IPsecSiteConnection, psk="sesame")
        shown = red.call(IPsecSiteConnection, "Get", where).ok()
        assert shown["psk"] == "sesame" and blue.call(IPsecSiteConnection, "List").ok() == []
        _, body = guarded.samples("blue").request(IPsecSiteConnection)
        for name in ("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id"):
            assert "could not be found" in str(
                blue.call(IPsecSiteConnection, "Create", body=body | {name: shown[name]})
            )
        router_id = red.call(MODELS["vpnservice"], "List").ok()[0]["router_id"]
        assert "could not be found" in str(
            blue.call(MODELS["vpnservice"], "Create", body={"router_id": router_id})
        )
        blue.call(IPsecSiteConnection, "Create", body=body).ok()


def test_the_stock_client(api, site, tmp_path):
    commands = f"""
        vpn ike policy create ike --ike-version v2 -f value -c "IKE Version"
        vpn ipsec policy create esp --encryption-algorithm aes-256-gcm-16 -f value -c Name
        vpn service create vpn --router {site.router["id"]} -f value -c Status
        vpn endpoint group create here --type subnet --value {site.subnet["id"]} -f value -c Type
        vpn endpoint group create there --type cidr --value 10.2.0.0/24 -f value -c Type
        vpn ipsec site connection create office --vpnservice vpn --ikepolicy ike --ipsecpolicy esp \
            --peer-address 198.51.100.7 --peer-id office --psk first \
            --local-endpoint-group here --peer-endpoint-group there -f value -c Name
        vpn ipsec site connection set office --disable --mtu 1300
        vpn ipsec site connection show office -f value -c MTU -c "Pre-shared Key"
        vpn ipsec site connection delete office
        vpn service delete vpn
    """
    printed = openstack(commands, without_auth(str(api.base_url), str(tmp_path)))
    assert printed == ["v2", "esp", "PENDING_CREATE", "subnet", "cidr", "office", "1300", "first"]
