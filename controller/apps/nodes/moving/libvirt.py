"""What libvirt believes of the taps.

While a domain names a bridge, each start of libvirt pulls the tap back to it, and Nova does not recognise the
card that it is to detach. libvirt cannot change a running card's type, but reads its files when it starts.
"""

import fcntl
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from xml.dom import minidom

from controller.apps.nodes.moving.plan import Plan
from controller.cli.output import Exit, fail

_RUNNING, _DEFINED = Path("/run/libvirt/qemu"), Path("/etc/libvirt/qemu")


def add_steps(plan: Plan, bridges: Mapping[str, str | None]) -> None:
    """`bridges` is by tap. None is for one that libvirt must leave alone, as if Nova had plugged it."""
    if files := [file for file, _ in _rewritten(bridges)]:
        plan.steps.insert(0, ("Check that libvirt is stopped", _keep_stopped))
        plan.add(f"Correct libvirt's {', '.join(sorted({each.stem for each in files}))}", correct, bridges)


def correct(bridges: Mapping[str, str | None]) -> None:
    for file, text in _rewritten(bridges):
        draft = file.with_suffix(".baryon")
        draft.touch(file.stat().st_mode)
        with draft.open("w") as stream:
            stream.write(text)
            stream.flush()
            os.fsync(stream)
        draft.replace(file)


def _keep_stopped() -> None:
    """Take the lock of libvirt's QEMU driver, until this process ends."""
    _RUNNING.mkdir(parents=True, exist_ok=True)
    try:
        lock = os.open(_RUNNING / "driver.pid", os.O_RDWR | os.O_CREAT, 0o644)
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        fail(
            "libvirt is running. Stop its daemon and sockets meanwhile: instances keep running.",
            Exit.WRONG_CALL,
        )


def _rewritten(bridges: Mapping[str, str | None]) -> Iterator[tuple[Path, str]]:
    for file in (*_RUNNING.glob("*.xml"), *_DEFINED.glob("*.xml")):
        document, changed = minidom.parse(str(file)), False  # which, unlike ElementTree, keeps prefixes
        for card in document.getElementsByTagName("interface"):
            for target in card.getElementsByTagName("target"):
                if (tap := target.getAttribute("dev")) in bridges:
                    changed |= _set_bridge(document, card, target, bridges[tap])
        if changed:
            yield file, document.toxml()


def _set_bridge(
    document: minidom.Document, card: minidom.Element, target: minidom.Element, bridge: str | None
) -> bool:
    if card.getAttribute("type") != ("ethernet" if bridge else "bridge"):
        return False
    for source in card.getElementsByTagName("source"):
        card.removeChild(source)
    card.setAttribute("type", "bridge" if bridge else "ethernet")
    if bridge:
        source = document.createElement("source")
        source.setAttribute("bridge", bridge)
        card.insertBefore(source, target)
        if target.hasAttribute("managed"):
            target.removeAttribute("managed")
    else:
        target.setAttribute("managed", "no")
    return True
