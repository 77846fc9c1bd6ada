import errno
import socket

import pytest
from ovs import stream

from controller.southbound.ovsdb import rpc

ECHO = '{"method": "echo", "params": ["grüße }"], "id": "echo"}'.encode()


@pytest.fixture
def ends():
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.setblocking(False)
        yield rpc.Rpc(stream.Stream(ours, "test", 0)), theirs


def test_a_message_may_be_cut_anywhere_and_followed_by_more(ends):
    connection, server = ends
    for cut in range(1, len(ECHO)):
        server.sendall(ECHO[:cut])
        assert connection.recv() == (errno.EAGAIN, None)
        server.sendall(ECHO[cut:] + b"\n" + ECHO)
        assert [connection.recv()[1].params for _ in range(2)] == [["grüße }"]] * 2


@pytest.mark.parametrize(("sent", "error"), [(b'{"no": "rpc"}', errno.EPROTO), (b"x" * 99, errno.EMSGSIZE)])
def test_what_is_no_message_ends_the_connection(ends, monkeypatch, sent, error):
    connection, server = ends
    monkeypatch.setattr(rpc, "LONGEST_MESSAGE", 50)
    for _ in range(2):
        if not connection.get_status():
            server.sendall(sent)
            connection.recv()
    assert connection.get_status() == error
