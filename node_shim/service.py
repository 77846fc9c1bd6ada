"""What the module of a daemon provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence

from baryon.v1.shim_pb2 import ShimGuest, ShimNamespace, ShimReport
from node_shim.daemon import Daemon
from node_shim.namespace import Namespace
from node_shim.settings import Settings


class Service(ABC):
    """One process in one namespace. It is made anew for each use, so its memory is the namespace's folder."""

    # Whether it is applied again when a guest of its network changes.
    serves_guests = False
    daemon: Daemon

    @abstractmethod
    def __init__(self, namespace: Namespace, settings: Settings) -> None: ...

    @abstractmethod
    def apply(self, wanted: ShimNamespace, guests: Sequence[ShimGuest]) -> dict[str, str] | None:
        """Make it run as wanted. Returns what it refused, by the id of a subnet or port."""

    @staticmethod  # noqa: B027
    def prepare_node(settings: Settings) -> None:
        """Start what it needs outside the namespaces."""

    def has_work(self, wanted: ShimNamespace) -> bool:
        """If not, it is stopped although its module is asked for."""
        return True

    def is_current(self) -> bool:
        """Asked once a second. If not, it is applied again."""
        return bool(self.daemon.pid)

    def statuses(self) -> Iterable[ShimReport.Status]:
        """Asked once a second."""
        return ()
