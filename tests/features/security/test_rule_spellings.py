"""Rules that are written differently, and what each lets through."""

from controller.pipeline.values import TCP
from tests.features.security.packets import arrivals, end, opening


def test_any_protocol_opens_all_hopopt_only_its_own_and_a_twin_outlives_the_other(cloud):
    network, group = cloud.network("10.0.0.0/24"), cloud.create("security_group", stateful=False)
    server, client = cloud.guest(network, security_groups=[group.id]), cloud.guest(network)

    def allowed():
        frames = {protocol: opening(end(client), end(server), protocol, 7, 80) for protocol in (0, TCP)}
        return arrivals(client, server, frames)

    cloud.rule(group, direction="ingress", protocol="hopopt")
    assert allowed() == {0}
    first, second = (
        cloud.rule(group, direction="ingress", protocol="any", remote_ip_prefix=prefix)
        for prefix in ("10.0.0.0/24", "10.0.0.9/24")
    )
    cloud.delete(first)
    assert allowed() == {0, TCP}
    cloud.delete(second)
    assert allowed() == {0}
