"""What the tests of every resource and app need to know of BGP."""

POLICIES = dict.fromkeys(["bgp_speaker", "bgp_peer"], ("", ""))


def furnish(rig):
    external = [each["id"] for each in rig.api.list("network", "router:external=true")]
    rig.api.create("bgp_speaker", local_as=64512, networks=external)


def clean(api):
    for kind in ("bgp_speaker", "bgp_peer"):
        for resource in api.list(kind, fields="id"):
            api.delete(kind, resource["id"])


def populate(api):
    public = api.list("network", "router:external=true")[0]
    speaker = api.create("bgp_speaker", local_as=64512, networks=[public["id"]])
    peer = api.create("bgp_peer", peer_ip="127.0.0.77", remote_as=64513)
    api.call("PUT", f"/v2.0/bgp-speakers/{speaker['id']}/add_bgp_peer", {"bgp_peer_id": peer["id"]})
