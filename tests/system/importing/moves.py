"""Runs `baryon node move` on a lab's node, to its end or in pieces."""

import itertools
import json
import subprocess
from contextlib import contextmanager
from unittest import mock

from typer.testing import CliRunner

from controller.cli.main import app
from controller.lab.ping import pings
from controller.lab.waiting import PATIENCE, wait_until
from controller.southbound.ovsdb.bfd import PASS_NAME

_CHANGES = ("add-port", "del-port", "--append")


class Killed(Exception):
    pass


def attempt(lab, *words):
    with lab.mgmt.entered():
        return CliRunner().invoke(app, words, env=lab.mgmt.variables, catch_exceptions=False)


def baryon(lab, *words):
    result = attempt(lab, *words)
    assert result.exit_code == 0, result.output


def move(lab, node, *words, exits=0):
    variables = lab.mgmt.variables | node.variables
    with node.entered():
        result = CliRunner().invoke(
            app, ["node", "move", f"--timeout={PATIENCE}", *words], env=variables, catch_exceptions=False
        )
    assert result.exit_code == exits, result.output
    return result.output


def reaches(host, target):
    wait_until(lambda: pings(host, target), f"{host} to reach {target}")


def links(node):
    return {each["ifname"]: each for each in json.loads(node.run("ip", "-json", "link").stdout)}


def layout(node):
    """What a dry run, or a move and its undoing, must leave as it was."""
    shown = {
        name: (each.get("master"), "UP" in each["flags"], each.get("ifalias"))
        for name, each in links(node).items()
    }
    # A gateway's pass comes and goes with its BFD sessions.
    return shown, set(node.ovs.vsctl("list-ports", "br-int").split()) - {PASS_NAME}


def unfiltered(node):
    """The taps that are up, and on neither an old bridge nor br-int."""
    plugged = node.ovs.vsctl("list-ports", "br-int").split()
    return [
        name
        for name, link in links(node).items()
        if name.startswith("tap") and "UP" in link["flags"]
        if name not in plugged and not link.get("master", "").startswith(("brq", "qbr"))
    ]


def _before_each_change(act):
    """`act` gets the change's text. Each line of a batch is one."""
    real = subprocess.run

    def run(command, *, input="", **options):
        if "-batch" not in command and not any(each in command for each in _CHANGES):
            return real(command, input=input, **options)
        for line in input.splitlines(keepends=True) or [""]:
            act(line or " ".join(command))
            if (done := real(command, input=line, **options)).returncode:
                break
        return done

    return mock.patch("subprocess.run", run)


@contextmanager
def just_before(change, act):
    """Acts once, before the first change with that in its text."""
    waiting = [act]
    with _before_each_change(lambda text: change in text and waiting and waiting.pop()()):
        yield
    assert not waiting


def kill():
    raise Killed


def killed_after(changes, lab, node, *words):
    """Whether it had more to do than that many changes."""
    count = itertools.count(1)
    with _before_each_change(lambda _: next(count) > changes and kill()):
        try:
            move(lab, node, *words)
        except Killed:
            return True
    return False


def in_pieces(lab, node, *words):
    """Each run gets further than the last."""
    for changes in range(1, 100):
        if not killed_after(changes, lab, node, *words):
            assert changes > 1
            return
        assert unfiltered(node) == []
    raise AssertionError("it never ends")
