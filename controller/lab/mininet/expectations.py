"""What `--test` checks, and its report."""

from collections.abc import Callable
from contextlib import suppress
from ipaddress import IPv4Address

from mininet.log import output

from controller.lab.errors import LabError
from controller.lab.mininet import probes
from controller.lab.mininet.network import Network
from controller.lab.mininet.probes import Probe
from controller.lab.waiting import SLOWNESS, wait_until
from controller.lab.web import fetch

_PATIENCE = 30.0
_SILENCE = 1.0


class Expectations:
    """Each is tried at once and reported on a line. One that fails does not stop the others.

    Without a `port` they are about ping, and with one about TCP. `at` is an address other than the target's
    own, such as its floating IP.
    """

    def __init__(self, net: Network) -> None:
        self._net = net
        self.held = self.failed = 0

    def allowed(
        self,
        source: str,
        target: str,
        port: int | None = None,
        at: str | None = None,
        within: float = _PATIENCE,
    ) -> None:
        """The target gets a request, and the source its answer."""
        probe = self._send(source, target, port, at, within)
        fault = "the answer did not come back" if probe.arrived else "nothing arrived"
        self._report(f"{source} reaches {_describe(probe)}", None if probe.answered else fault)

    def denied(self, source: str, target: str, port: int | None = None, at: str | None = None) -> None:
        """The target gets no request."""
        probe = self._send(source, target, port, at, _SILENCE)
        self._report(f"{source} does not reach {_describe(probe)}", "it arrived" if probe.arrived else None)

    def served(self, source: str, address: str, by: list[str], within: float = _PATIENCE) -> None:
        """Each of these web servers answers at the address in its turn, and no other does."""
        client, seen = self._net.node(source).place, set[str | None]()

        def all_answered() -> bool:
            seen.add(fetch(client, address))
            return seen >= set(by)

        with suppress(LabError):
            wait_until(all_answered, "the web servers", within)
        servers = sorted(filter(None, seen))
        fault = None if servers == sorted(by) else f"answered by {', '.join(servers) or 'nobody'}"
        self._report(f"{source} gets http://{address}/ from {' and '.join(by)}", fault)

    def that(self, claim: str, condition: Callable[[], object], within: float = _PATIENCE) -> None:
        """Anything else comes true."""
        try:
            wait_until(condition, "it", within)
        except LabError as error:
            self._report(claim, str(error))
        else:
            self._report(claim, None)

    def _send(self, source: str, target: str, port: int | None, at: str | None, seconds: float) -> Probe:
        sender, receiver = self._net.node(source), self._net.node(target)
        # With nothing sent, anything would pass for denied.
        for node, address in ((sender, sender.IP()), (receiver, at or receiver.IP())):
            try:
                IPv4Address(address)
            except ValueError:
                raise LabError(f"{node} needs an IPv4 address to be tested, not {address!r}.") from None
        if port is not None and port not in range(1, 1 << 16):
            raise LabError(f"{port!r} is no TCP port.")
        probe = Probe(sender, receiver, at or receiver.IP(), port)
        probes.send([probe], seconds * SLOWNESS)
        return probe

    def _report(self, claim: str, fault: str | None) -> None:
        self.held += fault is None
        self.failed += fault is not None
        output(f"FAILED  {claim}: {fault}\n" if fault else f"ok      {claim}\n")


def _describe(probe: Probe) -> str:
    return f"{probe.target} at {probe.address} " + (
        "by ping" if probe.port is None else f"on tcp/{probe.port}"
    )
