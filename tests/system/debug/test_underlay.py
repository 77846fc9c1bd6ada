"""Faults of the underlay that no switch's database shows, each held against real packets."""

from contextlib import ExitStack
from functools import partial

import pytest

from controller.lab.openvswitch import Datapath
from controller.lab.plan import UNDERLAY
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name
from tests.support.asking import mistakes, trace


@pytest.mark.kernel
def test_probes_find_a_link_that_is_too_small_and_one_that_is_cut(cloud):
    network, wires, hv3 = cloud.network("10.0.0.0/24"), cloud.lab.wires.netns, cloud.node("hv3")
    a, b = cloud.guest(network, name="a"), cloud.guest(network, name="b", on="hv3")
    assert wait_until(partial(a.pings, b.ip, 1450), "an answer")
    assert trace(cloud, "a", "b", size=1450)["delivered"]
    wait_until(lambda: not mistakes(cloud), "the status to be clean")

    # The kernel datapath's interface is on no bridge. Where it is on one, the far end of its cable shrinks.
    is_kernel = cloud.lab.plan.datapath is Datapath.SYSTEM
    host, link = (hv3.netns, UNDERLAY) if is_kernel else (wires, socket_name(hv3, UNDERLAY))
    with ExitStack() as mend:
        host.ip(f"link set dev {link} mtu 1400")
        mend.callback(host.ip, f"link set dev {link} mtu 1500")
        # In places, Linux leaves room for a VLAN tag.
        said = f"the underlay needs an MTU of 1500, but the link of hv3 ({hv3.tunnel_ip}) carries 1400"
        fix = "fix it with: ssh hv3 ip link set INTERFACE mtu 1500"

        def blames_hv3(planned):
            """Which end is at fault shows only while the third node answers promptly."""
            outcome = trace(cloud, "b", "a", size=1355, planned=planned)
            assert not outcome["delivered"]
            verdict = outcome["verdict"].replace("1404", "1400")
            return verdict == f"Dropped at hv3 because it is too large: {said}; {fix}"

        for planned in (False, True):
            wait_until(partial(blames_hv3, planned), "the trace to name the link")
        assert trace(cloud, "a", "b", size=1450)["reason"] == "link_mtu"
        assert trace(cloud, "a", "10.0.0.255", size=1450)["reason"] == "link_mtu"
        assert trace(cloud, "b", "a", size=1350)["verdict"].startswith("Delivered")
        assert wait_until(partial(b.pings, a.ip, 1350), "an answer")
        assert not a.pings(b.ip, 1450)
        wait_until(lambda: f"hv3: {said}, so large" in str(mistakes(cloud)), "the status to say so")
    wait_until(lambda: not mistakes(cloud), "the status to be clean")

    # The link stays up, so that the nodes see no fault of their own.
    port = socket_name(hv3, UNDERLAY)
    with ExitStack() as mend:
        wires.ip(f"link set dev {port} nomaster")
        mend.callback(wires.ip, f"link set dev {port} master {UNDERLAY}")
        outcome = trace(cloud, "a", "b")
        assert (outcome["delivered"], outcome["reason"]) == (False, "underlay")
        assert outcome["certain"] == ("no BFD" in outcome["verdict"]), outcome["verdict"]
        wait_until(lambda: "reaches hv3" in str(mistakes(cloud)), "the status to say so")
    wait_until(lambda: not mistakes(cloud), "the status to be clean")
    assert wait_until(partial(a.pings, b.ip), "an answer")
