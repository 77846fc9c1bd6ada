"""What a process does with a request that only the leader can answer."""

import asyncio
from types import SimpleNamespace

from starlette.requests import Request

from controller.api.rest.relay import Relay
from controller.settings import Settings


def test_a_long_poll_ends_when_the_process_stops():
    async def poll():
        asked = asyncio.Queue()
        async with await asyncio.start_server(lambda _, it: asked.put_nowait(it), "127.0.0.1", 0) as silent:
            leader = SimpleNamespace(rest=f"http://127.0.0.1:{silent.sockets[0].getsockname()[1]}")
            lead = SimpleNamespace(leads=False, lease=0, trouble="", other_leader=leader)
            relay = Relay(Settings(), lead, lambda _: asyncio.Event().wait())
            scope = {"type": "http", "method": "GET", "headers": [], "raw_path": b"/", "query_string": b""}
            answer = asyncio.create_task(relay.answer(Request(scope), b""))
            connection = await asked.get()
            relay.close()
            reply = await answer
            connection.close()
            return reply

    reply = asyncio.run(asyncio.wait_for(poll(), 120))
    assert reply.status_code == 503 and b"is stopping" in reply.body
