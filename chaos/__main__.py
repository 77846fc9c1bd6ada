"""./run chaos"""

import itertools
import math
import random
import shutil
import signal
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from chaos.trial import Trial
from controller.cli.output import Exit, fail, say
from controller.lab.errors import LabError
from controller.lab.lab import Lab

_USUAL_FAULTS = 38
# So that a node need not be away for long to be given up.
_SETTINGS = {"node_timeout": 3}
# A backup gives the interpreter up at each SQL call, and would then wait 5 ms for the other threads.
_SWITCH_SECONDS = 0.0005


def chaos(
    seed: Annotated[int | None, typer.Option(help="Chooses the faults and the writes (random).")] = None,
    minutes: Annotated[float | None, typer.Option(min=0, help="Start no fault after this long.")] = None,
    faults: Annotated[
        int | None, typer.Option(min=1, help=f"Stop after this many ({_USUAL_FAULTS}, without --minutes).")
    ] = None,
) -> None:
    """Make random writes and random faults under steady traffic, and check the cloud after each fault.

    It needs root. Exit 1 at the first fault after which something is wrong.
    """
    seed = random.randrange(1_000_000) if seed is None else seed
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the lab is taken down
    sys.setswitchinterval(_SWITCH_SECONDS)
    say(f"Seed {seed}. Starting a lab with two controllers and an API-only process...")
    try:
        with ExitStack() as cleanup:
            folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="baryon-")))
            lab = cleanup.enter_context(Lab.up(folder / "lab", settings=_SETTINGS, controllers=2))
            trial = Trial(lab, seed, cleanup)
            if minutes is None:
                findings = _run(trial, faults or _USUAL_FAULTS, math.inf)
            else:
                findings = _run(trial, faults, minutes * 60)
            say(trial.summary())
            if findings:
                fail("\n".join([*findings, f"The logs are in {_keep_logs(lab)}."]), Exit.FAILED)
    except LabError as error:
        fail(str(error), Exit.FAILED)
    say("Every check held.")


def _run(trial: Trial, most: int | None, seconds: float) -> list[str]:
    deadline = time.monotonic() + seconds
    for number, (name, fault) in enumerate(itertools.islice(trial.faults, most), 1):
        began = time.monotonic()
        findings = trial.suffer(fault)
        say(f"{time.strftime('%T')} fault {number}: {name} ({time.monotonic() - began:.1f} s)")
        if findings or time.monotonic() > deadline:
            return findings
    return []


def _keep_logs(lab: Lab) -> str:
    folder = tempfile.mkdtemp(prefix="baryon-chaos-")
    for log in lab.site.hosts.rglob("*.log"):
        shutil.copy(log, Path(folder, "-".join(log.relative_to(lab.site.hosts).parts)))
    return folder


if __name__ == "__main__":
    typer.run(chaos)
