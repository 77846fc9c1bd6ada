"""JSON-RPC on the event loop. It answers echoes, and sends its own, without waking any task."""

import asyncio
import codecs
import json
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, cast

import orjson

from controller.southbound.watchdog import Watchdog

Message = dict[str, Any]

# Far above the first report of a switch with 60,000 ports.
LONGEST_MESSAGE = 64 << 20
# A longer text is parsed only when it may be whole, or each part of it would cost as much as all before.
_PARSED_EAGERLY = 1 << 16
_ECHO = "echo"
# Over all nodes. The longest pause is shorter than the `inactivity_probe` that deploy/ovsdb.sh sets.
_ECHOES_A_SECOND, _LONGEST_QUIET_SECONDS = 100, 50.0
_ECHO_REQUEST = orjson.dumps({"method": _ECHO, "params": [], "id": _ECHO})
_NOT_OVSDB = "what answers there does not speak OVSDB"
_decode_first = json.JSONDecoder().raw_decode


def _decode(text: str) -> tuple[Any, int]:
    """The first message and its end. orjson is quicker and shares its keys, but takes only one alone."""
    try:
        return orjson.loads(text), len(text)
    except orjson.JSONDecodeError:
        return _decode_first(text)


class Rpc(asyncio.Protocol):
    def __init__(self, quiet: float, on_input: Callable[[], None]) -> None:
        """It sends an echo every `quiet` seconds, and fails if nothing has come by the next."""
        self.input: deque[Message] = deque()
        # Why nothing more will come.
        self.failure = ""
        self._quiet, self._on_input = quiet, on_input
        self._unfinished = ""
        self._utf8 = codecs.getincrementaldecoder("utf-8")("replace")

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self.transport = cast(asyncio.Transport, transport)
        self._watchdog = Watchdog(self._quiet, 0.9 * self._quiet, self._probe, self.close)

    def share_probes(self, nodes: int) -> None:
        """In a cloud of many nodes it looks less often. OpenFlow's probes still show a dead host as soon."""
        self._watchdog.interval = max(self._quiet, min(nodes / _ECHOES_A_SECOND, _LONGEST_QUIET_SECONDS))

    def connection_lost(self, exc: Exception | None) -> None:
        self.close()

    def send(self, message: Message) -> None:
        if not self.failure:
            self.transport.write(orjson.dumps(message))

    def close(self, failure: str = "it closed the connection or stopped answering") -> None:
        if not self.failure:
            self.failure = failure
            self._watchdog.stop()
            self.transport.abort()
            self._on_input()

    def data_received(self, data: bytes) -> None:
        self._watchdog.owed_since = None
        self._unfinished += self._utf8.decode(data)
        if len(self._unfinished) > LONGEST_MESSAGE:
            self.close(_NOT_OVSDB)
        elif len(self._unfinished) <= _PARSED_EAGERLY or data.rstrip().endswith(b"}"):
            with suppress(json.JSONDecodeError):  # the rest has yet to come
                self._split()
        if self.input or self.is_amid_message:
            self._on_input()

    @property
    def is_amid_message(self) -> bool:
        return bool(self._unfinished) and not self._unfinished.isspace()

    def _split(self) -> None:
        while (text := self._unfinished.lstrip()) and not self.failure:
            message, end = _decode(text) if text.startswith("{") else ({}, 0)
            self._unfinished = text[end:]
            if "id" not in message:
                self.close(_NOT_OVSDB)
            elif message.get("method") == _ECHO:
                self.send({"id": message["id"], "result": message.get("params"), "error": None})
            elif message["id"] != _ECHO:
                self.input.append(message)

    def _probe(self) -> None:
        if self._watchdog.owed_since is None:
            self._watchdog.owed_since = time.monotonic()
            self.transport.write(_ECHO_REQUEST)
