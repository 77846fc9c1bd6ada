"""One connection to an ovsdb-server, and the replica that it feeds."""

import asyncio
from collections.abc import Callable
from typing import Any, Self

from controller.model.node import Node
from controller.settings import Settings
from controller.southbound.ovsdb.dialling import dial
from controller.southbound.ovsdb.replica import Replica
from controller.southbound.ovsdb.rpc import Message, Rpc
from controller.southbound.ovsdb.schema import DATABASE, monitored_part
from controller.turns import in_slices, take_turn

# Of `node_timeout`.
_PROBING = 0.4


class Connection:
    """It never redials: once `receive` has raised, close it and open another."""

    def __init__(self, rpc: Rpc, replica: Replica) -> None:
        self._rpc, self.replica = rpc, replica
        # To the last transaction, once it has come.
        self.reply: Message | None = None

    @classmethod
    async def open(cls, node: Node, settings: Settings, on_input: Callable[[], None], nodes: int) -> Self:
        """Connect and load the replica, or raise OSError."""
        arrived = asyncio.Event()

        def note_input() -> None:
            arrived.set()
            on_input()

        async def ask(method: str, *params: object) -> Any:
            rpc.send({"method": method, "params": [DATABASE, *params], "id": method})
            while not rpc.input:
                if rpc.failure:
                    raise ConnectionError(rpc.failure)
                arrived.clear()
                await arrived.wait()
            await take_turn()
            if not isinstance(result := rpc.input.popleft().get("result"), dict):
                raise ConnectionError(f"it has no {DATABASE} database")
            return result

        rpc = Rpc(_PROBING * settings.node_timeout, note_input)
        await dial(node, settings, rpc)
        try:
            replica = Replica(monitored_part(await ask("get_schema")))
            await in_slices(replica.apply(await ask("monitor_cond", None, replica.schema.request)))
        except BaseException:
            rpc.close()
            raise
        rpc.share_probes(nodes)
        return cls(rpc, replica)

    def has_input(self) -> bool:
        return bool(self._rpc.input) or self._rpc.is_amid_message

    async def receive(self) -> None:
        """Apply to the replica all that the loop has read."""
        while self._rpc.input:
            message = self._rpc.input.popleft()
            if message.get("method") == "update2":
                await in_slices(self.replica.apply(message["params"][1]))
            elif message["id"] == "transact":
                self.reply = message
        if self._rpc.failure:
            raise ConnectionError(self._rpc.failure)

    def transact(self, params: list[Any]) -> None:
        """One at a time."""
        self.reply = None
        self._rpc.send({"method": "transact", "params": params, "id": "transact"})

    def close(self) -> None:
        self._rpc.close()
