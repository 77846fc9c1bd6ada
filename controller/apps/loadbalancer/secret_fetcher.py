"""Gives the rules the certificates that listeners and pools name. They are never stored."""

import asyncio
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from controller.apps.loadbalancer.flows.tls import Secret
from controller.apps.loadbalancer.model import Listener, Pool, TlsEnd
from controller.apps.loadbalancer.values_tls import SecretName
from controller.model.errors import Unavailable
from controller.model.record import RecordKey
from controller.workers import Worker, WorkerWindow

_AT_ONCE = 4
_RETRY_SECONDS = 10.0


def _fetch(name: SecretName) -> Secret | Unavailable:
    from controller.apps.loadbalancer import barbican  # openstacksdk is slow to load

    try:
        return Secret(id=name.file, pem=barbican.read(name))
    except barbican.Unusable as error:
        return Secret(id=name.file, problem=str(error))
    except Unavailable as error:
        return error


class SecretFetcher(Worker):
    """A secret never changes in Barbican, so one that has been read is not read again."""

    def __init__(self, window: WorkerWindow) -> None:
        super().__init__(window)
        self._named: dict[RecordKey, list[SecretName]] = {}
        self._users: Counter[SecretName] = Counter()
        # Those not read yet, each with when to try next and a project that needs it.
        self._due: dict[SecretName, tuple[float, str]] = {}
        self._news = asyncio.Event()
        self.review_all(Listener, Pool)
        used = {name.file for name in self._users}
        if unused := self.view.records[Secret].keys() - used:
            window.tell({(Secret, id_): None for id_ in unused})

    def review(self, changed: set[RecordKey]) -> None:
        dropped: list[SecretName] = []
        for key in (key for key in changed if key[0] in (Listener, Pool)):
            dropped += self._named.pop(key, ())
            if isinstance(end := self.view.records[key[0]].get(key[1]), TlsEnd) and (names := end.secrets):
                self._named[key] = names
                self._users.update(names)
                for name in names:
                    if not ((held := self.window.latest(Secret, name.file)) and held.pem):
                        self._due[name] = 0.0, end.project_id
                        self._news.set()
                        if held:  # its user may just have removed the cause
                            self.window.tell({(Secret, name.file): None})
        self._users.subtract(dropped)
        for name in {name for name in dropped if not self._users[name]}:
            del self._users[name]
            self._due.pop(name, None)
            self.window.tell({(Secret, name.file): None})

    @property
    def idle(self) -> bool:
        return all(when for when, _ in self._due.values())

    async def run(self) -> None:
        # Threads of its own, so that a Barbican that hangs holds up nothing else.
        threads, loop = ThreadPoolExecutor(_AT_ONCE, "barbican"), asyncio.get_running_loop()
        served: Counter[str] = Counter()
        try:
            while True:
                self._news.clear()
                now = time.monotonic()
                # Retries come last, and projects take turns.
                ranks = {
                    name: (when, served[project])
                    for name, (when, project) in self._due.items()
                    if when <= now
                }
                names = sorted(ranks, key=ranks.__getitem__)[:_AT_ONCE]
                served.update(self._due[name][1] for name in names)
                fetched = await asyncio.gather(
                    *(loop.run_in_executor(threads, _fetch, each) for each in names)
                )
                outcomes = dict(zip(names, fetched, strict=True))
                if len(names) == _AT_ONCE and all(isinstance(each, Unavailable) for each in fetched):
                    # Or the rest would wait in line for a Barbican that is down, and hold up changes.
                    outcomes |= {name: fetched[0] for name, (when, _) in self._due.items() if not when}
                for name, got in outcomes.items():
                    self._take(
                        name, got if isinstance(got, Secret) else Secret(id=name.file, problem=str(got))
                    )
                if not names:
                    served.clear()
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._news.wait(), _RETRY_SECONDS if self._due else None)
        finally:
            threads.shutdown(wait=False)

    def _take(self, name: SecretName, secret: Secret) -> None:
        if (due := self._due.pop(name, None)) is None:
            return
        if secret.problem:
            self._due[name] = time.monotonic() + _RETRY_SECONDS, due[1]
        if secret != self.window.latest(Secret, secret.id):
            self.window.tell({(Secret, secret.id): secret})
        self.window.announce()
