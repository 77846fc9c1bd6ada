"""Open vSwitch takes every field and action, means by it what Baryon does, and gives the same bytes back."""

import asyncio
import re
from types import SimpleNamespace

import pytest

from controller.apps.switching.flows import tables as switching_tables
from controller.lab.openvswitch import OpenVSwitch
from controller.lab.waiting import wait_until
from controller.pipeline import actions as a
from controller.pipeline import fields as f
from controller.pipeline import tables as t
from controller.pipeline import values as v
from controller.pipeline.audience import Meter
from controller.pipeline.drops import Reason
from controller.pipeline.flow import Flow, Match
from controller.southbound.openflow import cookies, messages
from controller.southbound.openflow.encoder import encode_actions, encode_key, in_our_order
from controller.southbound.openflow.plain import is_plain
from tests.support.rig import dump, link_to

IPV4, IPV6 = {"eth_type": v.IPV4}, {"eth_type": v.IPV6}
ICMPV6 = IPV6 | {"ip_proto": v.ICMPV6}
SOLICITATION = ICMPV6 | {"icmpv6_type": v.NEIGHBOUR_SOLICITATION}
TRACKED = {"ct_state": v.ct_state(tracked=True, established=True)}
# What else a flow must match, by the start of a field's name. The first that fits counts.
PREREQUISITES = {
    ("ipv4", "fragment", "dscp", "ttl", "ip_"): IPV4,
    "vlan_priority": {"vlan": v.tagged(1)},
    "ipv6": IPV6,
    "tcp": IPV4 | {"ip_proto": v.TCP},
    "udp": IPV4 | {"ip_proto": v.UDP},
    "sctp": IPV4 | {"ip_proto": v.SCTP},
    "icmpv4": IPV4 | {"ip_proto": v.ICMPV4},
    "icmpv6": ICMPV6,
    "nd_tll": ICMPV6 | {"icmpv6_type": v.NEIGHBOUR_ADVERTISEMENT},
    "nd_": SOLICITATION,
    "arp": {"eth_type": v.ARP},
    "ct_ipv6": IPV6 | TRACKED,
    ("ct_ipv4", "ct_proto"): IPV4 | TRACKED,
    "ct_tp": IPV4 | TRACKED | {"ct_proto": v.TCP},
}
# Where 1 will not do.
VALUES = {"vlan": v.tagged(1), "eth_type": v.IPV4, "fragment": v.LATER_FRAGMENT, **TRACKED}
# What ovs-ofctl prints for the fields that Baryon has taught os-ken.
EXTENSION_FIELDS = {
    "ct_proto": "ct_nw_proto=1",
    "ct_ipv4_src": "ct_nw_src=0.0.0.1",
    "ct_ipv4_dst": "ct_nw_dst=0.0.0.1",
    "ct_ipv6_src": "ct_ipv6_src=::1",
    "ct_ipv6_dst": "ct_ipv6_dst=::1",
    "ct_tp_src": "ct_tp_src=1",
    "ct_tp_dst": "ct_tp_dst=1",
    "nd_flags": "nd_reserved=1",
    "nd_option": "nd_options_type=1",
}

# Every kind of action, and what ovs-ofctl prints for it.
ACTIONS = [
    (a.Set(f.IPV4_DST, 0x0A000001), "set_field:10.0.0.1->ip_dst"),
    (a.Set(f.DSCP, 26), "set_field:26->ip_dscp"),
    (a.Set(f.STAGES, 1 << 47), "set_field:0x800000000000/0xffffffffffff->metadata"),
    (a.Set(f.SOURCE, 5), "set_field:0x500000000/0xffffffff00000000->xreg0"),
    (a.Copy(f.SOURCE, f.TARGET), "move:OXM_OF_PKT_REG0[32..63]->OXM_OF_PKT_REG1[0..31]"),
    (a.Copy(f.IPV4_DST, f.ADDRESS), "move:NXM_OF_IP_DST[]->NXM_NX_XXREG3[0..31]"),
    (a.Resubmit(t.SWITCH), f"resubmit(,{t.SWITCH.number})"),
    (a.Output(7), "output:7"),
    (a.Output(a.BACK), "IN_PORT"),
    (a.Output(a.NORMAL), "NORMAL"),
    (a.OutputTo(f.SOURCE), "output:OXM_OF_PKT_REG0[32..63]"),
    (a.PushVlan(), "push_vlan:0x8100"),
    (a.PopVlan(), "pop_vlan"),
    (
        a.Learn(switching_tables.LEARNED_MACS, f.SOURCE, owner_key=3, limit=9, seconds=60),
        f"learn(table={switching_tables.LEARNED_MACS.number},hard_timeout=60,priority=1000,delete_learned,"
        "cookie=0xbb00000000000003,limit=9,OXM_OF_PKT_REG0[0..31],OXM_OF_PKT_REG2[0..47]=NXM_OF_ETH_SRC[],"
        "load:OXM_OF_PKT_REG0[32..63]->OXM_OF_PKT_REG1[0..31])",
    ),
    (
        a.Learn(
            switching_tables.LEARNED_MACS,
            f.SOURCE,
            owner_key=3,
            limit=9,
            seconds=60,
            while_used=True,
            succeeded=f.FORGED,
        ),
        f"learn(table={switching_tables.LEARNED_MACS.number},idle_timeout=60,priority=1000,delete_learned,"
        "cookie=0xbb00000000000003,limit=9,result_dst=OXM_OF_PKT_REG3[10],"
        "OXM_OF_PKT_REG0[0..31],OXM_OF_PKT_REG2[0..47]=NXM_OF_ETH_SRC[],"
        "load:OXM_OF_PKT_REG0[32..63]->OXM_OF_PKT_REG1[0..31])",
    ),
    (a.Ct(4, t.SWITCH, nat=a.Nat()), f"ct(table={t.SWITCH.number},zone=4,nat)"),
    (a.Ct(4, commit=True, nat=a.NULL_SNAT), "ct(commit,zone=4,nat(src))"),
    (a.Ct(4, commit=True, nat=a.Nat(source="10.0.0.1")), "ct(commit,zone=4,nat(src=10.0.0.1))"),
    (
        a.Ct(4, commit=True, nat=a.Nat(destination="10.0.0.1", port=80), mark=2),
        "ct(commit,zone=4,nat(dst=10.0.0.1:80),exec(set_field:0x2->ct_mark))",
    ),
    (
        a.Ct(4, commit=True, save_macs=True),
        "ct(commit,zone=4,exec(move:NXM_OF_ETH_SRC[]->NXM_NX_CT_LABEL[0..47],"
        "move:NXM_OF_ETH_DST[]->NXM_NX_CT_LABEL[64..111]))",
    ),
    (a.Hash(5, f.SERVICE), "multipath(symmetric_l3l4+udp,0,modulo_n,5,0,OXM_OF_PKT_REG3[32..47])"),
    (a.Hash(1, f.SERVICE, source_only=True), "multipath(nw_src,0,modulo_n,1,0,OXM_OF_PKT_REG3[32..47])"),
    (a.CtClear(), "ct_clear"),
    (a.Conjunction(9, 0, 3), "conjunction(9,1/3)"),
    (a.Clone((a.Ct(4, commit=True, force=True), a.CtClear())), "clone(ct(commit,force,zone=4),ct_clear)"),
    (a.Ct(4, commit=True, on_copy=True), "clone(ct(commit,zone=4))"),
    (a.Ct(f.ZONE, t.SWITCH), f"ct(table={t.SWITCH.number},zone=OXM_OF_PKT_REG5[48..63])"),
    (a.DecrementTtl(), "dec_ttl"),
    (a.CheckSize(1400, f.TOO_BIG), f"check_pkt_larger(1400)->OXM_OF_PKT_REG3[{f.TOO_BIG.offset}]"),
    (
        a.FindLive((7, 8, 9), f.MAC),
        "bundle_load(eth_src,0,active_backup,ofport,OXM_OF_PKT_REG2[0..47],members:7,8,9)",
    ),
    (a.ToController(meter=7), "controller(meter_id=7)"),
    (a.Police(7), "meter:7"),
    (a.Drop(Reason.UNKNOWN_PORT), "drop"),
]


class Bridge:
    def __init__(self, switch):
        self.switch = switch

    def use(self, work):
        async def connected():
            async with link_to(self.switch, "br0") as link:
                link.show_first_fragments()
                return await work(link)

        return asyncio.run(connected())

    def commit(self, *flows):
        adds = [encoded(flow) for flow in flows]
        if self.use(lambda link: link.commit([], adds)):
            return {}
        return self.use(lambda link: link.commit_with_reasons([], adds))

    def round_trip(self, flow):
        """Returns the flow as ovs-ofctl prints it."""
        assert not self.commit(flow)
        ((key, held),) = self.use(dump).items()
        assert in_our_order(key) == encode_key(flow)
        assert held == (cookies.OURS, messages.instructions(encode_actions(flow.actions)))
        return self.switch.ofctl("--no-stats", "--no-names", "dump-flows", "br0").strip()


def encoded(flow):
    return SimpleNamespace(
        key=encode_key(flow), actions=encode_actions(flow.actions), cookie=cookies.OURS, message=b""
    )


@pytest.fixture(scope="module")
def switch(open_vswitch, tmp_path_factory):
    with OpenVSwitch(tmp_path_factory.mktemp("ovs")) as switch:
        switch.add_bridge("br0", "fail_mode=secure")
        switch.ofctl("add-meter", "br0", "meter=7,pktps,band=type=drop,rate=1")
        yield switch


@pytest.fixture
def bridge(switch):
    switch.ofctl("del-flows", "br0")
    return Bridge(switch)


@pytest.mark.parametrize("name", [name for name in f.FIELDS if name != f.ARRIVAL_PORT.name])
def test_each_field_can_be_matched(bridge, name):
    needed = next((match for start, match in PREREQUISITES.items() if name.startswith(start)), {})
    text = bridge.round_trip(Flow(t.CLASSIFY, Match(**needed | {name: VALUES.get(name, 1)})))

    if name in EXTENSION_FIELDS:
        assert EXTENSION_FIELDS[name] in re.split("[, ]", text)


@pytest.mark.parametrize(("action", "text"), ACTIONS, ids=[type(action).__name__ for action, _ in ACTIONS])
def test_each_action_means_what_it_says(bridge, action, text):
    flow = Flow(t.CLASSIFY, Match(eth_type=v.IPV4, ip_proto=v.TCP, vlan=v.tagged(1)), action)
    assert bridge.round_trip(flow).partition(" actions=")[2] == text


def test_no_kind_of_action_is_left_out():
    kinds = {kind for kind in vars(a).values() if isinstance(kind, type) and issubclass(kind, a.Action)}
    assert kinds - {a.Action} == {type(action) for action, _ in ACTIONS}


def test_a_bundle_with_a_bad_flow_changes_nothing_and_names_the_flow(bridge):
    good, bad = Flow(t.CLASSIFY, Match(in_port=1)), Flow(t.CLASSIFY, Match(tcp_dst=22))
    huge = Flow(t.CLASSIFY, Match(in_port=2), [a.Output(1)] * 5000)

    assert bridge.commit(good, bad) == {1: "OFPBMC_BAD_PREREQ(9)"}
    assert bridge.commit(huge, good) == {0: "it is too long"}
    assert not bridge.use(dump)


@pytest.mark.parametrize(
    "bad",
    [
        Flow(t.FDB, Match(mac=f.Masked(3, 1))),
        Flow(t.FDB, Match(mac=2), a.assign(target=1), a.assign(tcp_dst=1)),
        Flow(t.FDB, Match(mac=2), a.Police(404)),
        Flow(t.FDB, Match(mac=2), a.Conjunction(1, 2, 2)),
        Flow(t.FDB, Match(mac=2), a.Conjunction(1, 0, 2), a.assign(target=1)),
        Flow(t.FDB, Match(mac=2), a.assign(target=1), a.Conjunction(1, 0, 2)),
    ],
)
def test_only_what_no_switch_refuses_is_committed_without_awaiting_its_errors(bridge, bad):
    plain = [
        Flow(t.FDB, Match(network=1, mac="fa:16:3e:00:00:01"), a.assign(target=7), a.Resubmit(t.DELIVER)),
        Flow(t.RULES, Match(eth_type=v.IPV4, address="10.0.0.0/8"), a.Conjunction(1, 2, 3)),
        Flow(t.FDB, Match(network=2), a.assign(tunnel_dst="192.0.2.1"), a.OutputTo(f.SOURCE)),
    ]
    assert all(is_plain(each.key, each.actions) for each in map(encoded, plain))

    assert list(bridge.commit(*plain, bad)) == [3]
    assert not bridge.use(dump)
    assert not bridge.commit(*plain)
    assert len(bridge.use(dump)) == 3


def test_another_messages_error_does_not_fail_a_bundle(bridge):
    async def work(link):
        link.write_meters([Meter(404, 1, 1)], existing=[404])
        return await link.commit([], [encoded(Flow(t.CLASSIFY, Match()))])

    assert bridge.use(work)
    assert len(bridge.use(dump)) == 1


def test_a_dump_of_many_messages_is_cut_as_os_ken_parses_it(bridge):
    flows = [Flow(t.FDB, Match(mac=n), [a.Output(n)] * (n % 4), priority=n) for n in range(1, 1500)]
    assert not bridge.commit(*flows)
    replies = bridge.use(lambda link: link.dump(only_ours=True))

    assert len(replies) > 1
    theirs = [flow for reply in replies for flow in messages.parse(reply).body]
    for ours, parsed in zip(messages.dumped_flows(replies), theirs, strict=True):
        sent = encoded(flows[parsed.priority - 1])
        assert ours[:3] == (sent.key, parsed.cookie, messages.instructions(sent.actions))
    assert len(theirs) == len(flows)


def test_a_meter_is_read_back_as_it_was_written(bridge):
    async def work(link):
        link.write_meters([Meter(3, 100, 10)], existing=[])
        link.write_meters([Meter(3, 200, 20)], existing=[3])
        written = await link.meters()
        link.delete_meter(3)
        return written[3], 3 in await link.meters()

    assert bridge.use(work) == (Meter(3, 200, 20), False)


def test_flushing_a_zone_leaves_the_others(bridge, switch):
    def zones():
        return sorted(re.findall(r"zone=(\d+)", switch.appctl("dpctl/dump-conntrack")))

    async def flush(link):
        link.flush_zones([5])
        await link.connection.barrier()

    assert not bridge.commit(Flow(t.CLASSIFY, Match(**IPV4), a.Ct(5, commit=True), a.Ct(6, commit=True)))
    frame = "eth(src=02:00:00:00:00:01,dst=02:00:00:00:00:02),eth_type(0x0800),"
    frame += "ipv4(src=10.0.0.1,dst=10.0.0.2,proto=17,tos=0,ttl=64,frag=no),udp(src=1,dst=2)"
    switch.appctl("netdev-dummy/receive", "br0", frame)
    wait_until(lambda: zones() == ["5", "6"], "the connection to be in both zones")

    bridge.use(flush)
    assert zones() == ["6"]
