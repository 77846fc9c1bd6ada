"""A folder for a lab that must not outlive the process that uses it."""

import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from controller.lab.control_plane import controller_environment
from controller.lab.errors import LabError
from controller.lab.lab import remove
from controller.lab.processes import environment


@contextmanager
def swept_folder() -> Iterator[Path]:
    """The sweeping is done by a process in a session of its own: no Ctrl-C or SIGKILL of ours stops it."""
    folder = Path(tempfile.mkdtemp(prefix="baryon-")).resolve()
    sweeper = subprocess.Popen(
        [sys.executable, "-m", __name__, folder],
        env=environment(controller_environment({})),
        stdin=subprocess.PIPE,
        start_new_session=True,
    )
    try:
        yield folder
    finally:
        sweeper.communicate(b"\n")
        if sweeper.returncode:
            raise LabError(f"Some of the lab is left. Remove it with: BARYON_LAB={folder} baryon lab down")


def _sweep(folder: Path) -> None:
    sys.stdin.readline()  # returns when the owner says so, or dies
    remove(folder)
    if folder.exists():
        shutil.rmtree(folder)


if __name__ == "__main__":
    _sweep(Path(sys.argv[1]))
