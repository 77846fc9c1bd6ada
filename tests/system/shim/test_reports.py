import asyncio
import json

from baryon.v1.shim_pb2 import ShimReport
from controller.model.shim import Namespace
from controller.southbound.shim.messages import encode_update
from controller.southbound.shim.stream import ShimStream
from node_shim.keeper import Feed

COMMON = {"node_id": "hv1", "network_id": "", "mac": "", "mtu": 0, "addresses": (), "routes": ()}


def test_a_long_report_comes_in_parts_and_counts_only_when_whole():
    class Call:
        async def write(self, _):
            stream.close()

    wanted = {(Namespace, str(n)): Namespace(id=str(n), daemons={}, **COMMON) for n in range(40)}
    stream, feed = ShimStream("hv1", wanted.get), Feed(serial=1)
    stream.review(wanted, 0)
    asyncio.run(stream.send(Call(), lambda: True))
    rows = [ShimReport.Status(section="p" * 52, item=f"{n:036}", status="DOWN") for n in range(2000)]

    feed.report(ShimReport.Namespace(id=id_, statuses=rows) for _, id_ in wanted)

    *parts, last = (feed.reports.get() for _ in range(feed.reports.qsize()))
    assert sum(part.ByteSize() for part in parts) > 4 * 2**20
    assert max(part.ByteSize() for part in (*parts, last)) < 1.1 * 2**20
    assert not any(map(stream.take, parts)) and not stream.has_confirmed(0)
    assert [len(applied.statuses) for applied in stream.take(last).values()] == [2000] * 40
    assert stream.has_confirmed(0)


def test_the_first_daemons_keep_the_fields_that_older_shims_read():
    daemons = {"haproxy": "defaults", "metadata": "192.0.2.1", "other": {"key": 'a "b"'}}
    space = Namespace(id="port", daemons=daemons, **COMMON)

    [sent] = encode_update(1, {(Namespace, "port"): space}).namespaces

    numbered = {field.number: value for field, value in sent.ListFields()}
    assert (numbered[9], numbered[10]) == ("192.0.2.1", "defaults")
    assert {name: json.loads(text) for name, text in sent.daemons.items()} == {"other": daemons["other"]}
