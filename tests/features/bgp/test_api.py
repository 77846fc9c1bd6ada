"""Speakers and peers in the API."""

import logging

from baryon_plugins.bgp.model import BgpPeer
from controller.store.transfer import back_up
from tests.support.client import path, refused
from tests.support.stock_client import openstack, without_auth

ABSENT = "00000000-0000-4000-8000-000000000404"
SECRET = "open sesame"


def act(api, speaker, action, **body):
    return api.call("PUT", f"{path('bgp_speaker', speaker)}/{action}", body)


def routes(api, speaker):
    listed = api.call("GET", f"{path('bgp_speaker', speaker)}/get_advertised_routes")["advertised_routes"]
    return {each["destination"]: each["next_hop"] for each in listed}


def outside_address(router, version=4):
    addresses = (each["ip_address"] for each in router["external_gateway_info"]["external_fixed_ips"])
    return next(each for each in addresses if (":" in each) == (version == 6))


def scoped(api, scope, cidr, network=None):
    pool = api.create("subnetpool", name="pool", prefixes=[cidr], address_scope_id=scope["id"])
    return api.subnet(cidr, network, subnetpool_id=pool["id"])


def test_a_speaker_lists_floating_ips_and_the_prefixes_of_its_networks_scope(api):
    ours, theirs, ours6 = (api.create("address_scope", ip_version=each) for each in (4, 4, 6))
    network = api.create("network", **{"router:external": True})
    public, _ = scoped(api, ours, "203.0.113.0/24", network), scoped(api, ours6, "2001:db8:ff::/64", network)
    web, private = scoped(api, ours, "10.0.0.0/24"), api.subnet("10.0.2.0/24")
    others = scoped(api, theirs, "10.0.1.0/24"), scoped(api, ours6, "2001:db8:1::/64")
    # A second router on `web`, which its guests do not answer by.
    side = api.router(gateway=public)
    api.attach(side, port_id=api.port(web)["id"])
    router = api.router(web, private, *others, gateway=public)
    floating = api.create("floatingip", floating_network_id=network["id"], port_id=api.port(private)["id"])
    api.create("floatingip", floating_network_id=network["id"])
    unscoped = api.public("198.51.100.0/24")
    api.router(api.subnet("10.0.3.0/24"), gateway=unscoped)
    four, six = (api.create("bgp_speaker", local_as="64512", ip_version=each) for each in (4, 6))
    assert routes(api, four) == {}

    for speaker in (four, six):
        for each in (network["id"], unscoped["network_id"]):
            assert act(api, speaker, "add_gateway_network", network_id=each) == {"network_id": each}
    host, via = f"{floating['floating_ip_address']}/32", outside_address(router)
    assert routes(api, four) == {"10.0.0.0/24": via, host: via}
    assert routes(api, six) == {"2001:db8:1::/64": outside_address(router, 6)}

    api.update("bgp_speaker", four, advertise_tenant_networks=False)
    assert routes(api, four) == {host: via}
    api.update("bgp_speaker", four, advertise_tenant_networks=True, advertise_floating_ip_host_routes=False)
    assert routes(api, four) == {"10.0.0.0/24": via}
    api.update("router", router, admin_state_up=False)
    assert routes(api, four) == {"10.0.0.0/24": outside_address(side)}
    act(api, four, "remove_gateway_network", network_id=network["id"])
    assert routes(api, four) == {}


def test_peers_and_networks_are_bound_once_and_unbound_when_they_go(api):
    speaker, other = (api.create("bgp_speaker", local_as=each) for each in (64512, 2**32 - 1))
    peer, twin = (
        api.create("bgp_peer", peer_ip=each, remote_as=1) for each in ("2001:db8::A", "2001:db8:0::a")
    )
    public, inside = api.create("network", **{"router:external": True}), api.create("network")
    assert act(api, speaker, "add_bgp_peer", bgp_peer_id=peer["id"].upper()) == {"bgp_peer_id": peer["id"]}
    act(api, speaker, "add_gateway_network", network_id=public["id"])
    bound = api.show("bgp_speaker", speaker)
    assert (bound["peers"], bound["networks"]) == ([peer["id"]], [public["id"]])

    for target, action, body, refusal in (
        (speaker, "add_bgp_peer", {"bgp_peer_id": twin["id"]}, "409 DuplicateBgpPeerIpException"),
        (other, "add_bgp_peer", {"bgp_peer_id": peer["id"]}, f"409 .* {speaker['id']} already has a peer"),
        (speaker, "add_bgp_peer", {"bgp_peer_id": ABSENT}, "404 BgpPeerNotFound"),
        (speaker, "add_bgp_peer", {}, "400 .*bgp_peer_id"),
        (speaker, "remove_bgp_peer", {"bgp_peer_id": twin["id"]}, "404 BgpSpeakerPeerNotAssociated"),
        (speaker, "add_gateway_network", {"network_id": public["id"]}, "409 BgpSpeakerNetworkBindingError"),
        (speaker, "add_gateway_network", {"network_id": inside["id"]}, "400 .*not a valid external network"),
        (speaker, "add_gateway_network", {"network_id": ABSENT}, "404 NetworkNotFound"),
        (other, "remove_gateway_network", {"network_id": public["id"]}, "404 BgpSpeakerNetworkNotAssociated"),
    ):
        with refused(refusal):
            act(api, target, action, **body)
    with refused("404 .*bgp_dragent_scheduler"):
        api.call("POST", f"/v2.0/agents/{ABSENT}/bgp-drinstances", {"bgp_speaker_id": speaker["id"]})
    assert api.show("bgp_speaker", speaker) == bound

    api.remove("bgp_peer", peer)
    api.remove("network", public)
    assert api.show("bgp_speaker", speaker) == speaker


def test_bad_input_is_refused_by_name(api):
    valid = {"bgp_speaker": {"local_as": 64512}, "bgp_peer": {"peer_ip": "192.0.2.1", "remote_as": 64600}}
    for kind, fields, refusal in (
        *(("bgp_speaker", {"local_as": each}, "local_as") for each in (0, 2**32, 23456, True, "1.10", None)),
        ("bgp_speaker", {"ip_version": 5}, "ip_version"),
        ("bgp_speaker", {"peers": []}, "peers"),
        ("bgp_speaker", {"networks": [api.create("network")["id"]]}, "external"),
        *(
            ("bgp_peer", {"peer_ip": each}, "peer_ip")
            for each in ("router", "192.0.2.0/24", "0.0.0.0", "224.0.0.5", "fe80::1", "::ffff:192.0.2.1")
        ),
        ("bgp_peer", {"auth_type": "tcp-ao"}, "auth_type"),
        ("bgp_peer", {"auth_type": "md5"}, "needs a password"),
        ("bgp_peer", {"auth_type": "md5", "password": "é" * 41}, "1 to 80 bytes"),
        ("bgp_peer", {"password": SECRET}, "set auth_type to md5"),
    ):
        with refused(f"400 .*{refusal}"):
            api.create(kind, **valid[kind] | fields)
    assert api.list("bgp_speaker") == api.list("bgp_peer") == []

    speaker, peer = (api.create(kind, **fields) for kind, fields in valid.items())
    with refused("400 .*read-only attribute local_as"):
        api.update("bgp_speaker", speaker, local_as=1)
    with refused("404 BgpPeerNotAuthenticated"):
        api.update("bgp_peer", peer, password=SECRET)


def test_a_password_is_kept_and_never_told(api, store, caplog):
    caplog.set_level(logging.DEBUG, "controller")
    said = []
    api.event_hooks["response"].append(lambda reply: said.append(reply.read().decode()))
    peer = api.create("bgp_peer", peer_ip="192.0.2.1", remote_as=1, auth_type="MD5", password=f"{SECRET}1")
    api.update("bgp_peer", peer, password=SECRET)
    api.update("bgp_peer", peer, name="edge", password=None)
    assert api.list("bgp_peer", "fields=password&fields=name") == [{"name": "edge"}]
    for query in ("password=guess", "sort_key=password"):
        with refused("400"):
            api.list("bgp_peer", query)
    for bad in (SECRET * 20, [SECRET], f"{SECRET}\0"):
        with refused("400 .*password"):
            api.update("bgp_peer", peer, password=bad)

    with store.reading() as tx:
        [stored] = tx.find(BgpPeer)
    assert stored.password == SECRET
    assert peer["id"] in caplog.text and SECRET not in f"{said} {caplog.text} {stored}"


def test_a_backup_has_no_password_that_was_changed_or_deleted(api, store, tmp_path):
    def peer(address, password):
        return api.create("bgp_peer", peer_ip=address, remote_as=1, auth_type="md5", password=password)

    api.remove("bgp_peer", peer("192.0.2.1", "open barley"))
    api.update("bgp_peer", peer("192.0.2.2", "open wheat"), password=SECRET)
    back_up(store.name, tmp_path / "backup.db")

    held = (tmp_path / "backup.db").read_bytes()
    assert SECRET.encode() in held and b"open barley" not in held and b"open wheat" not in held


COMMANDS = """
bgp speaker create --local-as 4200000001 --no-advertise-floating-ip-host-routes cloud
bgp speaker create --local-as 64512 --ip-version 6 doomed
bgp peer create --peer-ip 192.0.2.1 --remote-as 64600 --auth-type md5 --password sesame1 edge
bgp peer create --peer-ip 192.0.2.2 --remote-as 64600 gone
bgp peer set --password sesame2 edge
bgp peer set --name border edge
bgp speaker set --advertise-floating-ip-host-routes cloud
bgp speaker add peer cloud border
bgp speaker add peer cloud gone
bgp speaker remove peer cloud gone
bgp speaker add network cloud public
bgp speaker add network doomed public
bgp speaker remove network doomed public
bgp peer delete gone
bgp speaker delete doomed
bgp speaker show cloud
bgp peer show border
bgp dragent list --bgp-speaker cloud
bgp speaker list -f value -c Name -c "Local AS"
bgp peer list -f value -c Name -c "Peer IP"
bgp speaker list advertised routes cloud -f value
"""


def test_the_stock_client_manages_speakers_and_peers(api, listener, tmp_path):
    public = api.subnet("203.0.113.0/24", api.create("network", name="public", **{"router:external": True}))
    router = api.router(inside := api.subnet("10.0.0.0/24"), gateway=public)
    floating = api.create(
        "floatingip", floating_network_id=public["network_id"], port_id=api.port(inside)["id"]
    )
    lines = openstack(COMMANDS, without_auth(listener.url, tmp_path))

    assert lines[-3:] == [
        "cloud 4200000001",
        "border 192.0.2.1",
        f"{floating['floating_ip_address']}/32 {outside_address(router)}",
    ]
    [speaker], [peer] = api.list("bgp_speaker"), api.list("bgp_peer")
    assert speaker["peers"] == [peer["id"]]
