"""In random clouds, a trace's verdict is what real switches do with real packets."""

import os
import random
from collections import Counter
from contextlib import ExitStack

import pytest

from controller.apps.security.flows.tables import DENIED
from controller.lab.sessions import sessions
from controller.lab.waiting import wait_until
from controller.pipeline.tables import ALLOWED
from tests.support.asking import ask
from tests.system.debug.random_cloud import RandomCloud
from tests.system.debug.random_packets import random_cases
from tests.system.debug.raw_frames import TCP, UDP

LONG_RUN = int(os.environ.get("BARYON_TEST_TRACES", "0"))
FIRST_SEED = int(os.environ.get("BARYON_TEST_FIRST_SEED", "1"))
A_BATCH, MOST_FAILOVERS = 50, 6
BATCHES = 10 if LONG_RUN else 2
SEEDS = range(FIRST_SEED, FIRST_SEED + (-(-LONG_RUN // (A_BATCH * BATCHES)) or 2))


def is_delivered(case, fate):
    """As the manual defines it: with its reply, unless either ends at an instance that is only a next hop."""
    sender, packet = case.sender, case.packet
    if sender.group_mac(packet.destination):
        return bool(fate.request)
    if reply := fate.reply.get(sender):
        return reply.origin == packet.reply().origin
    return any(not host.ends(got) for host, got in (*fate.request.items(), *fate.reply.items()))


def disagreement(hosts, case, outcome, fate):
    said = {each["id"] for each in outcome["receivers"]} & {host.id for host in hosts}
    seen, delivered = {host.id for host in fate.request}, is_delivered(case, fate)
    if case.sender.group_mac(case.packet.destination):
        agrees = (outcome["delivered"], said) == (delivered, seen)
    else:
        # Where a hash chooses, this packet takes one of the ways.
        agrees = seen <= said and (
            outcome["partial"] or (outcome["delivered"], bool(said)) == (delivered, bool(seen))
        )
    if agrees:
        return None
    got = [{host.name: packet[:5] for host, packet in each.items()} for each in (fate.request, fate.reply)]
    said = f"{outcome['verdict']} {outcome['receivers']}"
    return f"{case.question}\n  trace: {said}\n  request and reply: {got}, sent to {fate.sent_to}"


def gateways(cloud):
    """Each BFD session's state, with its count of flaps, and the node of each router's gateway."""
    ports = cloud.api.list("port", device_owner="network:router_gateway")
    states = sorted(each for node in cloud.lab.nodes.values() for each in sessions(node))
    return states, {port["id"]: port["binding:host_id"] for port in ports}


def compare(cloud, world, cases):
    """Every trace comes first, so none sees what its own packet has taught the switches.

    On a crowded machine a gateway can fail over meanwhile. That voids the batch, before any verdict is read.
    """
    for _ in range(MOST_FAILOVERS):
        wait_until(lambda: all("forwarding=true" in each for each in gateways(cloud)[0]), "BFD to be up")
        cloud.converge()
        before = gateways(cloud)
        outcomes = [ask(cloud, "trace", **case.question) for case in cases]
        fates = world.raw.fates([(case.sender, case.packet) for case in cases])
        if gateways(cloud) == before:
            break
        print("a gateway failed over, so the batch is sent again")
        cases = [anew(world, case) for case in cases]
    else:
        pytest.fail("the gateways never kept still")
    return [
        (case, outcome, disagreement(world.hosts, case, outcome, fate))
        for case, outcome, fate in zip(cases, outcomes, fates, strict=True)
    ]


def anew(world, case, **question):
    return case._replace(
        packet=case.packet._replace(mark=world.raw.new_mark()), question=case.question | question
    )


@pytest.mark.parametrize("seed", SEEDS)
def test_a_trace_says_what_real_packets_do(cloud, seed):
    world = RandomCloud(cloud, random.Random(seed))
    results = [
        result for _ in range(BATCHES) for result in compare(cloud, world, random_cases(world, A_BATCH))
    ]
    wrong = [said for *_, said in results if said]
    tally = Counter(outcome["reason"] or "delivered" for _, outcome, _ in results)
    print(f"seed {seed}: {len(results)} packets, {len(wrong)} disagree, {dict(tally)}", end=" ")
    print(
        f"partial {sum(outcome['partial'] for _, outcome, _ in results)}",
        *wrong,
        sep="\n",
    )
    assert not wrong, "\n".join(wrong)
    assert 0.1 < tally["delivered"] / len(results) < 0.9
    if seed == SEEDS[0]:
        see_planted_faults(cloud, world, results)


def see_planted_faults(cloud, world, results):
    """The planned flows know nothing of one that is added by hand, so their verdicts become wrong."""
    for reason, table, actions in (
        (None, ALLOWED, "drop"),
        ("no_ingress_rule", DENIED, f"resubmit(,{ALLOWED.number})"),
    ):
        cases = [
            anew(world, case, planned=True)
            for case, outcome, _ in results
            if outcome["reason"] == reason and case.packet.protocol in (TCP, UDP)
            if reason or " lets it in " in str(outcome["request"])
        ]
        match = f"table={table.number},priority=60000"
        with ExitStack() as planted:
            for node in cloud.lab.nodes.values():
                node.ovs.ofctl("add-flow", "br-int", f"{match},actions={actions}")
                planted.callback(node.ovs.ofctl, "--strict", "del-flows", "br-int", match)
            cloud.converge()
            assert any(said for *_, said in compare(cloud, world, cases[:4])), f"{actions} went unnoticed"
