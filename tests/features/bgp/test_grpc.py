"""The same API by gRPC."""

from baryon_plugins.bgp.model import BgpPeer, BgpSpeaker
from tests.support.guarded import guarded_server
from tests.support.samples import MODELS


def test_grpc_lists_routes_and_keeps_a_password(tmp_path):
    with guarded_server(tmp_path) as guarded:
        admin, samples = guarded.grpc("ops", "admin"), guarded.samples("red")
        samples.make(MODELS["port_forwarding"])
        [floating] = admin.call(MODELS["floatingip"], "List").ok()
        body = {"local_as": 2**32 - 1, "networks": [floating["floating_network_id"]]}
        speaker = admin.call(BgpSpeaker, "Create", body=body).ok()
        [route] = admin.call(BgpSpeaker, "GetAdvertisedRoutes", {"id": speaker["id"]}).ok()[
            "advertised_routes"
        ]
        assert route["destination"] == f"{floating['floating_ip_address']}/32"

        body = {"peer_ip": "192.0.2.1", "remote_as": 1, "auth_type": "md5", "password": "sesame"}
        replies = admin.call(BgpPeer, "Create", body=body).ok(), admin.call(BgpPeer, "List").ok()
        assert str(replies).count("192.0.2.1") == 2 and "sesame" not in str(replies)
