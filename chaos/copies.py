"""The slips with a second database: a restore drill, and failover to a replica that lags."""

import copy
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from chaos.writer import Writer
from controller.lab.api import Api
from controller.lab.control_plane import Controller
from controller.lab.errors import LabError
from controller.lab.pair import Pair
from controller.lab.waiting import wait_until
from controller.store import transfer

_WRITES_MEANWHILE = 5


@contextmanager
def resting(writers: Sequence[Writer]) -> Iterator[None]:
    with ExitStack() as held:
        for writer in writers:
            held.enter_context(writer.turn)
        yield


class Copies:
    def __init__(self, pair: Pair, writers: Sequence[Writer]) -> None:
        assert pair.lab.database
        self._pair, self._lab, self._database, self._writers = pair, pair.lab, pair.lab.database, writers
        self._spare = Controller(self._lab.site, self._lab.plan, len(self._lab.controllers) + 1)
        self._spare.database_url = f"sqlite:///{self._spare.folder}/copy.db"
        self._spare.connect(self._lab.wires)

    def drill(self) -> None:
        """The copy falls behind the clients at once, so whatever it wrote to a switch would be wrong."""
        folder = self._spare.folder
        with self._lab.mgmt.entered():
            transfer.back_up(self._database.url, folder / "backup.db")
        transfer.restore(folder / "backup.db", self._spare.database_url, replace=False)
        self._spare.start()
        with (api := Api(self._spare.url, self._lab.mgmt)).http:
            wait_until(lambda: api.answers("/readyz"), "the copy to be ready")
        self._await_writes()
        self._pair.apis[self._pair.leader].converge()
        dialling = [
            name
            for name, node in self._lab.nodes.items()
            if self._spare.endpoints["openflow"] in node.ovs.vsctl("get-controller", "br-int")
        ]
        self._spare.server.kill()
        for file in folder.glob("*.db*"):
            file.unlink()
        if dialling:
            raise LabError(f"a controller on a restored copy took {', '.join(dialling)}")

    def lose_writes(self) -> None:
        with resting(self._writers):
            self._database.make_replica()
            promised = [copy.deepcopy(writer.ledger) for writer in self._writers]
        self._await_writes()
        with resting(self._writers):
            self._database.fail_over()
            for writer, earlier in zip(self._writers, promised, strict=True):
                writer.ledger.rewind(earlier)

    def _await_writes(self) -> None:
        def acknowledged() -> int:
            return sum(writer.outcomes["acknowledged"] for writer in self._writers)

        goal = acknowledged() + _WRITES_MEANWHILE
        wait_until(lambda: acknowledged() >= goal, "the clients to write")
