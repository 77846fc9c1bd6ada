"""The steps of one run. All are worked out, and checked, before any is taken."""

import signal
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import ParamSpec

import typer

from controller.cli.output import Exit, fail, say, warn

_Arguments = ParamSpec("_Arguments")
_INTERRUPTIONS = signal.SIGINT, signal.SIGHUP, signal.SIGTERM


@dataclass
class Plan:
    # What to say once the steps are taken.
    outcome: str
    steps: list[tuple[str, Callable[[], object]]] = field(default_factory=list)
    refusals: list[str] = field(default_factory=list)
    # Why an interface stays where it is.
    left: list[str] = field(default_factory=list)

    def add(
        self,
        text: str,
        step: Callable[_Arguments, object],
        *args: _Arguments.args,
        **kwargs: _Arguments.kwargs,
    ) -> None:
        self.steps.append((text, partial(step, *args, **kwargs)))


def carry_out(plan: Plan, dry_run: bool) -> None:
    for text, step in plan.steps if dry_run or not plan.refusals else ():
        say(text)
        if not dry_run:
            _uninterrupted(step)
    for reason in plan.left:
        warn(reason)
    if plan.refusals:
        fail("\n".join([*plan.refusals, "Nothing was changed."]), Exit.WRONG_CALL)
    say("That was a dry run." if dry_run and plan.steps else plan.outcome if plan.steps else "Nothing to do.")
    if plan.left:
        raise typer.Exit(Exit.INCOMPLETE)


def _uninterrupted(step: Callable[[], object]) -> None:
    """Instances are cut off within a step, so Ctrl-C or a hang-up waits for its end, in children too."""
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _INTERRUPTIONS)
    try:
        step()
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
