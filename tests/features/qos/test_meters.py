"""A limit that a node has no meter for lets nothing pass unlimited."""

from controller.lab.waiting import wait_until
from controller.pipeline.audience import Pool
from controller.pipeline.values import UDP
from controller.planner import leases
from tests.features.qos.support import policy
from tests.features.security.packets import opening
from tests.support.recompute import check_everything
from tests.support.rig import Rig


def test_a_port_that_gets_no_meter_is_in_error_and_closed_until_one_is_free(
    open_vswitch, tmp_path_factory, monkeypatch
):
    monkeypatch.setitem(leases.SIZES, Pool.METER, 1)
    with Rig(tmp_path_factory.mktemp("rig"), nodes=1) as rig:
        network, switch = rig.network("10.0.0.0/24", port_security_enabled=False), rig.switches["hv1"]
        gold = policy(rig.api, {"max_kbps": 1000})
        receiver, lucky = rig.guest(network), rig.guest(network, qos_policy_id=gold)
        rig.converge()
        unlucky = rig.guest(network, qos_policy_id=gold)
        check_everything(rig)
        names = {port_id: name for name, (_, port_id) in rig.plugged.items()}

        def delivered_after(*senders):
            def count():
                stats = switch.ofctl("dump-ports", "br-int", names[receiver["id"]])
                return int(stats.partition("tx pkts=")[2].partition(",")[0])

            before = count()
            for sender in senders:
                ends = (
                    (each["mac_address"], each["fixed_ips"][0]["ip_address"]) for each in (sender, receiver)
                )
                switch.appctl("netdev-dummy/receive", names[sender["id"]], opening(*ends, UDP, 9, 9).hex())
            return wait_until(lambda: count() - before, "a datagram")

        assert [rig.status(each) for each in (lucky, unlucky)] == ["ACTIVE", "ERROR"]
        assert delivered_after(unlucky, lucky) == 1

        rig.api.update("port", lucky, qos_policy_id=None)
        check_everything(rig)
        assert rig.status(unlucky) == "ACTIVE"
        switch.appctl("dpctl/del-flows")
        assert delivered_after(unlucky) == 1
