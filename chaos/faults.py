"""What goes wrong. Each fault strikes, lasts for a random while, and is mended."""

import signal
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from functools import partial
from random import Random

from chaos.api_only import ApiOnly
from chaos.copies import Copies
from chaos.services import Services
from chaos.traffic import Traffic
from controller.lab.api import Api
from controller.lab.pair import Pair
from controller.lab.plan import MANAGEMENT, UNDERLAY
from controller.lab.waiting import wait_until
from controller.lab.wires import socket_name

_LONGEST_SECONDS = 0.8
# Long enough, at times, for the controllers to give a node up.
_LONGEST_CUT_SECONDS = 4.0
_LONGEST_GAP_SECONDS = 1.0


class Faults:
    def __init__(
        self, seed: int, pair: Pair, traffic: Traffic, services: Services, copies: Copies, api_only: ApiOnly
    ) -> None:
        self._random, self._pair, self._lab, self._traffic = Random(seed), pair, pair.lab, traffic
        self._services, self._copies, self._api_only = services, copies, api_only

    def __iter__(self) -> Iterator[tuple[str, Callable[[], None]]]:
        """Every kind once in a random order, and so on without end."""
        pair, api_only = self._pair, self._api_only
        killed, frozen = (partial(api_only.signalled, each) for each in (signal.SIGKILL, signal.SIGSTOP))
        while True:
            restarted, reloaded, unmanaged, isolated = self._random.choices(list(self._lab.nodes), k=4)
            first, second = self._random.sample(list(self._lab.shims), k=2)
            deck: list[tuple[str, Callable[[], None]]] = [
                ("the leader is killed", partial(self._depose, pair.leader_killed)),
                ("the leader freezes", partial(self._depose, pair.leader_frozen)),
                ("the leader is cut off", partial(self._depose, pair.leader_cut_off)),
                ("the leader gets SIGTERM", partial(self._depose, pair.leader_terminated)),
                ("the leader hands over", partial(self._depose, pair.handover)),
                ("the API-only process is killed", partial(self._outlast, killed)),
                ("the API-only process freezes", partial(self._outlast, frozen)),
                ("the API-only process is cut off", partial(self._outlast, api_only.cut_off)),
                ("PostgreSQL is killed", partial(self._kill, "database")),
                ("PostgreSQL restarts", self._restart_database),
                ("PostgreSQL fails over to a replica that lags", self._copies.lose_writes),
                ("a controller starts on a restored copy", self._copies.drill),
                ("both controllers are killed", partial(self._kill, *self._lab.controllers)),
                (f"the switch of {restarted} restarts", partial(self._restart_switch, restarted)),
                (f"the switch of {reloaded} is reloaded", partial(self._reload_switch, reloaded)),
                (f"{first} and then {second} is drained", partial(self._drain_in_turn, first, second)),
                (f"the shims of {first} and {second} die", partial(self._kill_shims, first, second)),
                (f"{unmanaged} is cut off from the controllers", partial(self._cut, unmanaged, MANAGEMENT)),
                (f"{isolated} is cut off altogether", partial(self._cut, isolated, MANAGEMENT, UNDERLAY)),
            ]
            self._random.shuffle(deck)
            yield from deck

    def linger(self, longest: float = _LONGEST_SECONDS) -> None:
        time.sleep(self._random.uniform(0, longest))

    def _depose(self, fault: Callable[[], AbstractContextManager[None]]) -> None:
        with fault():
            wait_until(lambda: self._lab.role_of(self._pair.standby) == "leader", "the standby to lead")
            self.linger()

    def _outlast(self, fault: Callable[[], AbstractContextManager[None]]) -> None:
        """A write that runs alone must get its turn, whichever locks the process held."""
        with fault():
            self._leader.delete("address_group", self._leader.create("address_group")["id"])
            self.linger()

    def _restart_database(self) -> None:
        with self._pair.database_restarted():
            self.linger()

    def _kill(self, *units: str) -> None:
        for unit in units:
            self._lab.kill(unit)
        self.linger()
        self._start(*units)

    def _start(self, *units: str) -> None:
        with ThreadPoolExecutor() as starters:
            list(starters.map(self._lab.start, units))

    def _restart_switch(self, node: str) -> None:
        self._traffic.excuse(node)
        self._kill(f"{node}-ovs")

    def _reload_switch(self, node: str) -> None:
        self._traffic.excuse(node)
        self._lab.nodes[node].reload_switch(self._lab.nodes.values())

    def _drain_in_turn(self, *nodes: str) -> None:
        for node in nodes:
            self._leader.update("node", node, drained=True)
            self._leader.converge()
            self._services.await_answers()
            self._leader.update("node", node, drained=False)

    def _kill_shims(self, first: str, second: str) -> None:
        """What they started outlives them, so it must be left where it is until one is back."""
        self._lab.kill(f"{first}-shim")
        self.linger(_LONGEST_GAP_SECONDS)
        self._lab.kill(f"{second}-shim")
        living = partial(self._leader.list, "agent", binary="baryon-shim", host=first, alive=True)
        wait_until(lambda: not living(), f"the shim of {first} to be given up")
        self._leader.converge(all_nodes=False)
        self._services.await_answers()
        self._start(f"{first}-shim", f"{second}-shim")

    @property
    def _leader(self) -> Api:
        return self._pair.apis[self._pair.leader]

    def _cut(self, node: str, *wires: str) -> None:
        if UNDERLAY in wires:
            self._traffic.excuse(node)
        # At the far end, so that the node sees no link change. `Taps` says why that matters.
        sockets = {socket_name(self._lab.nodes[node], wire): wire for wire in wires}
        self._lab.wires.netns.ip(*(f"link set dev {socket} nomaster" for socket in sockets))
        self.linger(_LONGEST_CUT_SECONDS)
        self._lab.wires.netns.ip(
            *(f"link set dev {socket} master {wire}" for socket, wire in sockets.items())
        )
