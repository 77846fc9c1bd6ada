import asyncio
import json
from types import SimpleNamespace

import pytest

from controller.southbound.ovsdb import rpc

UPDATE = '{"method": "update2", "params": ["grüße }"], "id": null}'.encode()


def after(*parts):
    """The connection once it has been given these, and what it has sent."""

    async def feed():
        connection.connection_made(SimpleNamespace(write=sent.append, abort=lambda: None))
        for part in parts:
            connection.data_received(part)

    connection, sent = rpc.Rpc(60, lambda: None), []
    asyncio.run(feed())
    return connection, sent


def test_a_message_may_be_cut_anywhere_and_followed_by_more():
    for cut in range(1, len(UPDATE)):
        connection, _ = after(UPDATE[:cut], UPDATE[cut:] + b"\n" + UPDATE + UPDATE[:cut])
        assert [each["params"] for each in connection.input] == [["grüße }"]] * 2
        assert connection.is_amid_message and not after(UPDATE + b"\n")[0].is_amid_message


def test_an_echo_is_answered_and_goes_no_further():
    connection, sent = after(b'{"method": "echo", "params": [1], "id": "x"}')
    assert not connection.input
    assert json.loads(sent[0]) == {"id": "x", "result": [1], "error": None}


@pytest.mark.parametrize("sent", [b'{"no": "rpc"}', b"SSH-2.0", b'{"id": "' + b"x" * 99])
def test_what_is_no_message_ends_the_connection(monkeypatch, sent):
    monkeypatch.setattr(rpc, "LONGEST_MESSAGE", 50)
    assert "does not speak OVSDB" in after(sent)[0].failure
