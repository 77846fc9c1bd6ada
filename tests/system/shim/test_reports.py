import asyncio

from baryon.v1.shim_pb2 import ShimReport
from controller.model.shim import Namespace
from controller.southbound.shim.stream import ShimStream
from node_shim.keeper import Feed


def test_a_long_report_comes_in_parts_and_counts_only_when_whole():
    class Call:
        async def write(self, _):
            stream.close()

    common = {"node_id": "hv1", "network_id": "", "mac": "", "mtu": 0, "addresses": (), "routes": ()}
    wanted = {(Namespace, str(n)): Namespace(id=str(n), **common) for n in range(40)}
    stream, feed = ShimStream("hv1", wanted.get), Feed(serial=1)
    stream.review(wanted, 0)
    asyncio.run(stream.send(Call(), lambda: True))
    rows = [ShimReport.Proxy(proxy="p" * 52, server=f"{n:036}", status="DOWN") for n in range(2000)]

    feed.report(ShimReport.Namespace(id=id_, proxies=rows) for _, id_ in wanted)

    *parts, last = (feed.reports.get() for _ in range(feed.reports.qsize()))
    assert sum(part.ByteSize() for part in parts) > 4 * 2**20
    assert max(part.ByteSize() for part in (*parts, last)) < 1.1 * 2**20
    assert not any(map(stream.take, parts)) and not stream.has_confirmed(0)
    assert [len(applied.statuses) for applied in stream.take(last).values()] == [2000] * 40
    assert stream.has_confirmed(0)
