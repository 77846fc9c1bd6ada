"""The DHCPv6 client of one subnet. All that must outlive a leader is in its stored lease."""

import asyncio
import logging
import math
import random
import secrets
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial

from controller.apps.delegation import dhcpv6, leases
from controller.apps.delegation.dhcpv6 import NO_BINDING, Answer, Kind
from controller.apps.delegation.flows import PrefixRequest, sending_nodes
from controller.apps.delegation.offers import Terms, Unusable, terms_of, withdraws
from controller.model.delegation import PrefixDelegation, PrefixLease
from controller.model.network import Network
from controller.model.resource import ACTIVE, DOWN, ERROR
from controller.model.router_port import RouterPort
from controller.model.subnet import NO_PREFIX_YET, Subnet
from controller.pipeline import tables as t
from controller.pipeline.program import Absent
from controller.store.transaction import Transaction
from controller.workers import WorkerWindow

log = logging.getLogger(__name__)

BUILD = "BUILD"
# In seconds: the first and the longest wait for an answer, and how long a Request or a Release is repeated.
_FIRST_WAIT, _LONGEST_WAIT, _PERSISTENCE = 1.0, 120.0, 7.0
# The first try often comes before the node has the flows for the answer.
_QUIET_TRIES = 2
_ANSWERS_HELD = 16
_SILENCE = "no DHCPv6 server on the external network answers"

# Runs a function in one of the leader's transactions, and returns once the view shows what it wrote.
Write = Callable[[Callable[[Transaction], None]], Awaitable[None]]


class _Changed(Exception):
    """The subnet's router or gateway has changed, so the client must look again at what to do."""


class Client:
    def __init__(self, window: WorkerWindow, write: Write, id_: str, subnet_id: str) -> None:
        self._window, self._view, self._write = window, window.view, write
        self._id, self.subnet_id = id_, subnet_id
        self._answers: list[Answer] = []
        self._stirred, self._changed = asyncio.Event(), False
        # False while it waits only for the server or the clock.
        self.busy = True
        # The prefix that it asks for. A server may give back the one that it had.
        subnet = self._view.get(Subnet, subnet_id)
        self._hint = subnet.cidr if subnet else NO_PREFIX_YET
        self._complaint = ""

    def note_change(self) -> None:
        self._changed = self.busy = True
        self._stirred.set()

    def hear(self, answer: Answer) -> None:
        if len(self._answers) < _ANSWERS_HELD:
            self._answers.append(answer)
            self._stirred.set()

    async def run(self) -> None:
        """Returns once the subnet is gone, and its prefix released."""
        while True:
            self._changed, self._complaint = False, ""
            request, lease = self._view.get(PrefixRequest, self._id), self._view.get(PrefixLease, self._id)
            self._hint = lease.prefix if lease else self._hint
            with suppress(_Changed):
                if lease and (lease.releasing or not request or request.port_id != lease.port_id):
                    await self._release(lease, request)
                elif request and lease:
                    await self._keep(lease, request)
                elif request and request.obstacle:
                    await self._report(DOWN, request.obstacle)
                    await self._sleep(math.inf)
                elif request:
                    await self._solicit(self._view.need(RouterPort, request.port_id))
                else:
                    return

    async def _solicit(self, gateway: RouterPort) -> None:
        asker = self._lease(gateway, "", Terms(self._hint, 0, 0, 0, 0))

        async def take(answer: Answer) -> bool:
            if not (answer.offers or answer.status):
                return False  # a server that only gives addresses
            offered = self._lease(gateway, answer.server_id, terms_of(answer, self._hint))
            await self._write(partial(leases.check, offered))
            return await self._request(offered, gateway)

        await self._report(BUILD, "it is asking the upstream DHCPv6 server")
        await self._exchange(Kind.SOLICIT, asker, math.inf, take)

    async def _request(self, offered: PrefixLease, gateway: RouterPort) -> bool:
        until = time.time() + _PERSISTENCE
        return await self._exchange(Kind.REQUEST, offered, until, partial(self._bind, gateway))

    async def _bind(self, gateway: RouterPort, reply: Answer) -> bool:
        held = self._view.get(PrefixLease, self._id)
        try:
            lease = self._lease(gateway, reply.server_id, terms_of(reply, self._hint))
            await self._write(partial(leases.bind, lease))
        except Unusable:
            if not (held and withdraws(reply, held.prefix)):
                raise
            await self._lose(held, "the DHCPv6 server has withdrawn it")
            return True
        if not (held and held.prefix == lease.prefix):
            log.info("Subnet %s has the prefix %s.", self.subnet_id, lease.prefix, extra=self._about)
        return True

    async def _keep(self, lease: PrefixLease, request: PrefixRequest) -> None:
        if request.obstacle:
            await self._report(DOWN, request.obstacle)
            await self._sleep(lease.valid_until)
        elif await self._extend(lease, self._view.need(RouterPort, request.port_id)):
            return
        await self._lose(lease, "its lease has expired")

    async def _extend(self, lease: PrefixLease, gateway: RouterPort) -> bool:
        async def take(reply: Answer) -> bool:
            if reply.status != NO_BINDING:
                return await self._bind(gateway, reply)
            terms = Terms(lease.prefix, 0, 0, 0, 0)
            return await self._request(self._lease(gateway, reply.server_id, terms), gateway)

        await self._report(ACTIVE)
        await self._sleep(lease.renew_at)
        if await self._exchange(Kind.RENEW, lease, lease.rebind_at, take):
            return True
        return await self._exchange(Kind.REBIND, lease, lease.valid_until, take)

    async def _lose(self, lease: PrefixLease, cause: str) -> None:
        log.warning("Subnet %s loses %s: %s.", self.subnet_id, lease.prefix, cause, extra=self._about)
        await self._write(partial(leases.forget, lease))

    async def _release(self, lease: PrefixLease, request: PrefixRequest | None) -> None:
        async def take(reply: Answer) -> bool:
            return True

        if not lease.releasing:
            await self._write(partial(leases.give_up, lease))
        await self._report(DOWN, (request and request.obstacle) or "it is releasing its former prefix")
        if self._view.get(Network, lease.network_id):
            await self._exchange(Kind.RELEASE, lease, time.time() + _PERSISTENCE, take)
        await self._write(partial(leases.forget, lease))

    async def _exchange(
        self, kind: Kind, lease: PrefixLease, until: float, take: Callable[[Answer], Awaitable[bool]]
    ) -> bool:
        """Repeat a message until `take` accepts an answer. Returns whether it did in time."""
        transaction, began, wait, tries = secrets.token_bytes(3), time.time(), _FIRST_WAIT, 0
        server_id = "" if kind in (Kind.SOLICIT, Kind.REBIND) else lease.server_id
        expected = transaction, Kind.ADVERTISE if kind is Kind.SOLICIT else Kind.REPLY
        while (now := time.time()) < until:
            self._complaint, tries = "", tries + 1
            self._send(
                lease, dhcpv6.message(kind, transaction, self.subnet_id, server_id, lease.prefix, now - began)
            )
            deadline = min(now + wait * random.uniform(0.9, 1.1), until)
            while answer := await self._next_answer(deadline):
                if (answer.transaction, answer.kind) == expected and server_id in ("", answer.server_id):
                    try:
                        if await take(answer):
                            return True
                    except Unusable as flaw:  # another server may do better
                        self._complaint = str(flaw)
            if kind is not Kind.RELEASE and (self._complaint or tries >= _QUIET_TRIES):
                await self._complain()
            wait = min(2 * wait, _LONGEST_WAIT)
        return False

    async def _complain(self) -> None:
        if self._view.get(PrefixLease, self._id):
            await self._report(ACTIVE, f"it is not being renewed: {self._complaint or _SILENCE}")
        else:
            await self._report(ERROR if self._complaint else BUILD, self._complaint or _SILENCE)

    def _send(self, lease: PrefixLease, payload: bytes) -> None:
        with suppress(Absent, StopIteration):
            network = self._view.need(Network, lease.network_id)
            node_id = next(
                filter(self._window.is_responsive, sending_nodes(self._view, lease.port_id, network))
            )
            self._window.send(
                node_id, dhcpv6.frame(lease.mac_address, payload), t.SWITCH, {"network": network.key}
            )

    async def _next_answer(self, deadline: float) -> Answer | None:
        while (left := deadline - time.time()) > 0:
            if self._changed:
                raise _Changed
            if self._answers:
                return self._answers.pop(0)
            self._stirred.clear()
            self.busy = False
            self._window.announce()
            # The deadline is on the wall clock, which may be set meanwhile.
            with suppress(TimeoutError):
                async with asyncio.timeout(min(left, _LONGEST_WAIT)):
                    await self._stirred.wait()
            self.busy = True
        return None

    async def _sleep(self, until: float) -> None:
        while await self._next_answer(until):
            pass

    async def _report(self, status: str, reason: str = "") -> None:
        shown = self._view.get(PrefixDelegation, self._id)
        if shown and (shown.status, shown.status_reason) != (status, reason):
            await self._write(partial(leases.report, self._id, status, reason))

    def _lease(self, gateway: RouterPort, server_id: str, terms: Terms) -> PrefixLease:
        now = time.time()
        return PrefixLease(
            id=self._id,
            subnet_id=self.subnet_id,
            prefix=terms.prefix,
            server_id=server_id,
            port_id=gateway.id,
            network_id=gateway.network_id,
            mac_address=gateway.mac_address,
            renew_at=now + terms.renew,
            rebind_at=now + terms.rebind,
            preferred_until=now + terms.preferred,
            valid_until=now + terms.valid,
        )

    @property
    def _about(self) -> dict[str, list[str]]:
        return {"resources": [self.subnet_id]}
