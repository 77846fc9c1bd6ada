"""JSON-RPC as the `ovs` library speaks it, without its parser, which takes a character at a time."""

import codecs
import errno
import json
from collections import deque
from contextlib import suppress

from ovs import jsonrpc, stream

_READ_BYTES = 1 << 16
# Far above the first report of a switch with 60,000 ports.
LONGEST_MESSAGE = 64 << 20
_decode = json.JSONDecoder().raw_decode


class Rpc(jsonrpc.Connection):  # type: ignore[misc]
    def __init__(self, peer: stream.Stream) -> None:
        super().__init__(peer)
        # Whole messages that were not yet asked for, and the beginning of the next.
        self.input: deque[object] = deque()
        self.unfinished = ""
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")

    def recv(self) -> tuple[int, jsonrpc.Message | None]:
        if not (self.input or self.status):
            self._read()
            self._split()
        if self.status or not self.input:
            return self.status or errno.EAGAIN, None
        if isinstance(message := jsonrpc.Message.from_json(self.input.popleft()), jsonrpc.Message):
            return 0, message
        self.error(errno.EPROTO)
        return self.status, None

    def _read(self) -> None:
        while not self.status:
            error, data = self.stream.recv(_READ_BYTES)
            if error == errno.EAGAIN:
                return
            if not data or len(self.unfinished) > LONGEST_MESSAGE:
                self.error(errno.EMSGSIZE if data else error or jsonrpc.EOF)
                return
            self.received_bytes += len(data)
            self.unfinished += self._utf8.decode(data)
            if len(data) < _READ_BYTES:
                return

    def _split(self) -> None:
        with suppress(json.JSONDecodeError):  # the rest has yet to come
            while text := self.unfinished.lstrip():
                message, end = _decode(text)
                self.input.append(message)
                self.unfinished = text[end:]
