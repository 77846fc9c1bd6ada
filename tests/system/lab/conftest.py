import os
import subprocess
import sys
from pathlib import Path

import pytest

from controller.lab.lab import remove
from controller.lab.plan import Site
from controller.lab.processes import Processes


class Shell:
    """A user's terminal, with BARYON_LAB set."""

    def __init__(self, folder):
        self.folder = folder
        self._site = Site(folder)

    def spawn(self, *words):
        return subprocess.Popen(
            [sys.executable, "-m", "controller.cli.main", *words],
            env={**os.environ, "BARYON_LAB": str(self.folder)},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def baryon(self, *words, status=0):
        with self.spawn(*words) as process:
            output, _ = process.communicate(timeout=120)
        assert process.returncode == status, output
        return output

    def processes(self):
        return Processes(self._site.state).pids()

    def leftovers(self):
        namespaces = Path("/run/netns").glob(f"{self._site.namespace_prefix}*")
        return [*self.processes(), *namespaces, *self.folder.glob("*")]


@pytest.fixture
def shell(tmp_path):
    # Longer than a socket's path may be, and awkward to quote.
    folder = tmp_path / f"my lab, 100% {'long' * 30}"
    yield Shell(folder)
    remove(folder)
