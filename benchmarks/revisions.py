"""Another revision of Baryon, to measure beside this one."""

import os
import subprocess
import sys
from pathlib import Path

from controller.lab.errors import LabError
from controller.lab.processes import run

_CLONE = Path(__file__).parents[1]


def install(revision: str) -> Path:
    """Unpack it below .venv, have its own `./run` give it an environment, and return its folder."""
    git = ("git", "-C", str(_CLONE))
    commit = run(*git, "rev-parse", "--verify", "--end-of-options", f"{revision.strip()}^{{commit}}").strip()
    folder = _CLONE / ".venv/revisions" / commit
    folder.mkdir(parents=True, exist_ok=True)
    if not (archive := folder.with_suffix(".tar")).exists():
        run(*git, "archive", f"--output={archive}", commit)
    run("tar", "--extract", "--skip-old-files", f"--file={archive}", f"--directory={folder}")
    # On this very interpreter, since builds of Python differ in speed.
    path = os.pathsep.join([str(Path(sys.executable).resolve().parent), *os.get_exec_path()])
    command = ["env", "--unset=PYTHONPATH", f"PATH={path}", "./run", "baryon", "--help"]
    if subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL).returncode:
        raise LabError(f"Revision {revision} cannot be installed in {folder}.")
    run(str(folder / ".venv/bin/python"), "-m", "compileall", "-q", "-x", "/.venv/.*/.venv/", str(folder))
    return folder
