"""What processes cost, as the kernel counts it."""

import re
import time
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from controller.lab.waiting import wait_until

_QUIET_SECONDS, _QUIET_PERCENT = 0.05, 15


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time of all their threads, since they started."""
    return sum(time.clock_gettime(_cpu_clock(pid)) for pid in pids)


def _cpu_clock(pid: int) -> int:
    """As `clock_getcpuclockid` gives it. /proc counts only in hundredths of a second."""
    return ~pid << 3 | 2


def await_quiet(pids: Collection[int]) -> None:
    wait_until(lambda: percent_of_a_core(pids, _QUIET_SECONDS) < _QUIET_PERCENT, "the control plane to rest")


def megabytes(pids: Iterable[int]) -> float:
    """PSS, in which a page that processes share counts once."""
    return _megabytes(pids, "Pss")


def heap_megabytes(pids: Iterable[int]) -> float:
    """PSS without mapped files, whose share moves as other programs come and go."""
    return _megabytes(pids, "Pss_Anon")


def _megabytes(pids: Iterable[int], kind: str) -> float:
    rollups = ""
    for pid in pids:
        with suppress(FileNotFoundError, ProcessLookupError):  # it has ended, as a reloaded haproxy does
            rollups += Path(f"/proc/{pid}/smaps_rollup").read_text()
    return sum(map(int, re.findall(rf"^{kind}:\s+(\d+)", rollups, re.MULTILINE))) / 1024


def percent_of_a_core(pids: Collection[int], seconds: float) -> float:
    before = cpu_seconds(pids)
    time.sleep(seconds)
    return (cpu_seconds(pids) - before) / seconds * 100


def idle_percent(pids: Collection[int], seconds: float) -> float:
    """After half as long a rest, in which a start's announcements end."""
    time.sleep(seconds / 2)
    return percent_of_a_core(pids, seconds)
