"""What processes cost, as the kernel counts it."""

import os
import re
import time
from collections.abc import Collection, Iterable
from pathlib import Path


def cpu_seconds(pids: Iterable[int]) -> float:
    """User and system time of all their threads, since they started."""
    stats = (Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split() for pid in pids)
    return sum(int(fields[11]) + int(fields[12]) for fields in stats) / os.sysconf("SC_CLK_TCK")


def megabytes(pids: Iterable[int]) -> float:
    """PSS, in which a page that processes share counts once."""
    return _megabytes(pids, "Pss")


def heap_megabytes(pids: Iterable[int]) -> float:
    """PSS without mapped files, whose share moves as other programs come and go."""
    return _megabytes(pids, "Pss_Anon")


def _megabytes(pids: Iterable[int], kind: str) -> float:
    rollups = "".join(Path(f"/proc/{pid}/smaps_rollup").read_text() for pid in pids)
    return sum(map(int, re.findall(rf"^{kind}:\s+(\d+)", rollups, re.MULTILINE))) / 1024


def percent_of_a_core(pids: Collection[int], seconds: float) -> float:
    before = cpu_seconds(pids)
    time.sleep(seconds)
    return (cpu_seconds(pids) - before) / seconds * 100
