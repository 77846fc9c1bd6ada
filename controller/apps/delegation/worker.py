"""Runs a DHCPv6 client for each subnet that wants a prefix, or has one to release."""

import asyncio
from collections.abc import Callable
from functools import partial

from controller.apps.delegation import dhcpv6
from controller.apps.delegation.client import Client
from controller.apps.delegation.flows import Dhcpv6, PrefixRequest
from controller.datagrams import Datagram
from controller.model.delegation import PrefixDelegation, PrefixLease
from controller.model.record import RecordKey
from controller.model.resource import ACTIVE, ERROR
from controller.pipeline.indexes import PORTS_BY_KEY
from controller.pipeline.packet_ins import PacketIn
from controller.retry import Backoff
from controller.store.errors import StoreUnavailable
from controller.store.transaction import Transaction
from controller.workers import Worker, WorkerWindow

_UDP_HEADER_BYTES = 8
_TROUBLED = "prefixes"


class PrefixClients(Worker):
    answers = (*Dhcpv6,)

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._clients: dict[str, Client] = {}
        self._by_duid: dict[bytes, str] = {}
        self._new: asyncio.Queue[str] = asyncio.Queue()
        # One write at a time, or a thousand renewals would take every thread.
        self._turn = asyncio.Lock()
        self._troubled: set[str] = set()
        self.review_all(PrefixRequest, PrefixLease, PrefixDelegation)

    @property
    def idle(self) -> bool:
        return not any(each.busy for each in self._clients.values())

    def review(self, changed: set[RecordKey]) -> None:
        for model, id_ in changed:
            if model is PrefixDelegation:
                self._note_status(id_)
            elif model is PrefixRequest and id_ in self._clients:
                self._clients[id_].note_change()
            elif model in (PrefixRequest, PrefixLease) and id_ not in self._clients:
                self._add_client(id_)

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._serve(await self._new.get()))

    def answer(self, packet: PacketIn, project_id: str) -> None:
        """Only an answer to the subnet's own gateway counts."""
        datagram = Datagram.read(packet.frame)
        answer = datagram and dhcpv6.read(datagram.payload[_UDP_HEADER_BYTES:])
        if answer and (id_ := self._by_duid.get(answer.client_id)):
            asker = self.view.get(PrefixLease, id_) or self.view.get(PrefixRequest, id_)
            if asker and asker.port_id in self.view.find(PORTS_BY_KEY, packet["target"]):
                self._clients[id_].hear(answer)

    def _add_client(self, id_: str) -> None:
        if known := self.view.get(PrefixRequest, id_) or self.view.get(PrefixLease, id_):
            self._clients[id_] = Client(self.window, self._write, id_, known.subnet_id)
            self._by_duid[dhcpv6.duid_of(known.subnet_id)] = id_
            self._new.put_nowait(id_)

    async def _serve(self, id_: str) -> None:
        await self._clients[id_].run()
        duid = dhcpv6.duid_of(self._clients.pop(id_).subnet_id)
        if self._by_duid.get(duid) == id_:  # an import may have made the subnet again
            del self._by_duid[duid]
        self.window.announce()

    async def _write(self, change: Callable[[Transaction], None]) -> None:
        def write() -> None:
            with self.store.writing_as_leader() as tx:
                change(tx)

        async with self._turn:
            backoff = Backoff("Delegated prefixes wait for the database")
            await backoff.retry(partial(asyncio.to_thread, write), StoreUnavailable)
        await self.window.catch_up()

    def _note_status(self, id_: str) -> None:
        """Silence alone is no problem of the cloud's: it may have no server, and any project can ask."""
        found = self.view.get(PrefixDelegation, id_)
        self._troubled.discard(id_)
        if found and found.status in (ACTIVE, ERROR) and found.status_reason:
            self._troubled.add(id_)
        self.problems.pop(_TROUBLED, None)
        if one := self.view.get(PrefixDelegation, next(iter(self._troubled), "")):
            self.problems[_TROUBLED] = (
                f"the delegated prefix of {len(self._troubled)} subnet(s) is in trouble, such as that of "
                f"{one.subnet_id}: {one.status_reason}"
            )
