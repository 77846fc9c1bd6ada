"""Runs the `baryon` command in a fork of a process that has only imported it, since importing is most of what
a start costs. A lab's controllers start in a new interpreter."""

import multiprocessing
import os
import signal
import subprocess
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path

from controller.lab.waiting import PATIENCE

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["pytest", "tests.support.preloaded"])


class Forked:
    """As much of `subprocess.Popen` as the tests use. `stdout` and `stderr` are paths."""

    def __init__(self, words, environment, stdout, stderr, namespace=None):
        for path in (stdout, stderr):
            Path(path).write_text("")
        arguments = words, environment, namespace, stdout, stderr
        self._process = _FORKS.Process(target=_main, args=arguments, daemon=True)
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, f"it did not end in {timeout} s"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self._process.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def run_baryon(*words, **variables):
    """What `subprocess.run` would give, with the output captured as text."""
    return run_in(None, os.environ | variables, words)


def run_in(namespace, environment, words):
    with tempfile.TemporaryDirectory() as folder:
        stdout, stderr = Path(folder, "stdout"), Path(folder, "stderr")
        process = Forked(list(map(str, words)), environment, stdout, stderr, namespace)
        try:
            return subprocess.CompletedProcess(
                words, process.wait(2 * PATIENCE), stdout.read_text(), stderr.read_text()
            )
        finally:
            process.kill()


def _main(words, environment, namespace, *outputs):
    from controller.cli.main import main
    from controller.installed import installed

    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND), descriptor)
    os.environ.clear()
    os.environ.update(environment)
    sys.path[:0] = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    installed.cache_clear()  # the path may hold a plugin
    sys.argv = ["baryon", *words]
    with namespace.entered() if namespace else nullcontext():
        main()
