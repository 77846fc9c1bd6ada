"""Streams what a watcher reads. The next reply is made only when the last is sent, so nothing queues."""

import asyncio
import time
from collections import Counter
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from typing import Any

from controller.api.admission import Admission
from controller.api.authentication import Authenticator
from controller.api.grpc.messages import fill
from controller.api.grpc.middleware import Context, headers_of
from controller.api.grpc.names import PLUGIN_RESOURCE
from controller.installed import owner_of
from controller.model.errors import Exhausted, Unauthenticated
from controller.services.caller import Caller
from controller.services.feed import Feed
from controller.services.service import Registry
from controller.services.watching import Batch, Watcher
from controller.settings import Settings
from controller.store.store import Store

WATCHES_A_PROJECT = 64
# For a controller, to see other processes' writes. Its own wake the watchers at once.
_POLL_SECONDS = 1.0
# A burst of writes is folded into one reply.
_PAUSE_SECONDS = 0.02
# How often a watcher with nothing to see is given a revision that is still in the journal.
_PROGRESS_SECONDS = 10.0


class Watches:
    def __init__(
        self, settings: Settings, store: Store, registry: Registry, auth: Authenticator, admission: Admission
    ) -> None:
        self._settings, self._store, self._registry, self._auth = settings, store, registry, auth
        self._admission, self._feed = admission, Feed(store, _POLL_SECONDS / 2)
        self._open: Counter[str] = Counter()
        self._wakes: set[asyncio.Event] = set()
        # However many watch, they leave threads and database connections for the rest of the API.
        self._threads = ThreadPoolExecutor(2, thread_name_prefix="watch")
        loop = asyncio.get_running_loop()
        store.on_commit(self._feed.forget)
        store.on_commit(lambda: self._wakes and loop.call_soon_threadsafe(self._wake_all))

    async def serve(self, request: Any, context: Context, reply: Callable[[], Any]) -> None:
        caller = await self._auth.identify(headers_of(context))
        watcher = Watcher(
            self._settings, self._store, self._registry, caller, request.collections, self._feed
        )
        if request.HasField("revision"):
            watcher.resume(request.revision, request.shared)
        with self._admitted(caller) as wake:
            last_sent = -_PROGRESS_SECONDS
            while True:
                wake.clear()
                batches = watcher.catch_up()
                while batch := await self._next(caller, batches, reply):
                    if batch.events or time.monotonic() > last_sent + _PROGRESS_SECONDS:
                        await self._send(context, batch, caller)
                        last_sent = time.monotonic()
                await asyncio.sleep(_PAUSE_SECONDS)
                with suppress(TimeoutError):
                    await asyncio.wait_for(wake.wait(), _POLL_SECONDS)

    async def _next(self, caller: Caller, batches: Iterator[Batch], reply: Callable[[], Any]) -> Any:
        async with self._admission.background_turn(caller):
            batch, seconds = await asyncio.wrap_future(self._threads.submit(_timed, batches, reply))
            self._admission.charge(caller, seconds)
        return batch

    async def _send(self, context: Context, reply: Any, caller: Caller) -> None:
        if await self._auth.identify(headers_of(context)) != caller:
            raise Unauthenticated("The token's roles have changed. Start the watch again.")
        sending = asyncio.ensure_future(context.write(reply))
        # gRPC cannot take a write back, so it is left to end with the call.
        sending.add_done_callback(lambda done: done.cancelled() or done.exception())
        if not (await asyncio.wait([sending], timeout=self._settings.watch_timeout))[0]:
            message = (
                f"You read nothing for {self._settings.watch_timeout:g} s. Resume from your last revision."
            )
            raise Exhausted("WatcherTooSlow", message)
        if sending.exception():
            raise asyncio.CancelledError  # the watcher has hung up

    @contextmanager
    def _admitted(self, caller: Caller) -> Iterator[asyncio.Event]:
        if self._open[caller.project_id] >= WATCHES_A_PROJECT:
            message = (
                f"A project has at most {WATCHES_A_PROJECT} watches open. One can cover many collections."
            )
            raise Exhausted("TooManyWatches", message)
        self._open += Counter([caller.project_id])
        self._wakes.add(wake := asyncio.Event())
        try:
            yield wake
        finally:
            self._wakes.remove(wake)
            self._open -= Counter([caller.project_id])

    def _wake_all(self) -> None:
        for wake in self._wakes:
            wake.set()


def _timed(batches: Iterator[Batch], reply: Callable[[], Any]) -> tuple[Any, float]:
    began = time.thread_time()
    return _encoded(batches, reply), time.thread_time() - began


def _encoded(batches: Iterator[Batch], reply: Callable[[], Any]) -> Any:
    if (batch := next(batches, None)) is None:
        return None
    events = [
        {
            "collection": each.kind.plural,
            "id": each.id,
            "deleted": not each.view,
            PLUGIN_RESOURCE if owner_of(each.kind.model) else each.kind.singular: each.view,
        }
        for each in batch.events
    ]
    return fill(reply(), {"events": events, "revision": batch.revision})
