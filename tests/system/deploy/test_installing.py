"""The wheel, in environments outside the checkout that hold only what it declares."""

import ast
import os
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import venv
import zipfile
from importlib.metadata import PathDistribution, distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from controller.lab.lab import remove
from controller.lab.waiting import wait_until
from tests.support.server import Server

ROOT = Path(__file__).parents[3]
PACKAGES = ("baryon", "baryon_plugins", "controller", "node_shim")
SHIM_REQUIREMENTS = ROOT / "deploy/shim-requirements.txt"
VARIABLES = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "BARYON_"))}
FIND = """
import importlib.util, sys
for spec in filter(None, map(importlib.util.find_spec, sys.argv[1:])):
    print(spec.name, spec.origin)
"""


def run(*command, cwd, **variables):
    done = subprocess.run(command, cwd=cwd, env=VARIABLES | variables, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def needed(requirements, extra=""):
    """The name of each distribution that they bring in."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": extra}):
            yield requirement.name
            for its_extra in ("", *requirement.extras):
                yield from needed(distribution(requirement.name).requires or (), its_extra)


class Environment:
    """To download its requirements would take a minute, so the tests' copies of just those are linked in."""

    def __init__(self, folder, requirements):
        self.folder = folder
        self.site = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
        venv.create(folder, symlinks=True)
        lent = [distribution(name) for name in set(needed(requirements))]
        tops = {file.parts[0]: each.locate_file(file.parts[0]) for each in lent for file in each.files}
        for name in tops.keys() - {"..", "__pycache__"}:
            (self.site / name).symlink_to(tops[name])

    def install(self, *words):
        pip = (sys.executable, "-m", "pip", "--python", self.folder / "bin/python")
        run(*pip, "install", "--no-index", *words, cwd=self.folder)

    def finds(self, *modules):
        """Where each module is, of those that can be imported."""
        lines = run(self.folder / "bin/python", "-c", FIND, *modules, cwd=self.folder).splitlines()
        return dict(line.split(" ", 1) for line in lines)


def imported_by(source):
    for node in ast.walk(ast.parse(source.read_text())):
        if isinstance(node, ast.Import):
            yield from (each.name.partition(".")[0] for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield node.module.partition(".")[0]


@pytest.fixture(scope="module")
def tracked(tmp_path_factory):
    """All that .gitignore does not name. An empty repository tells that of an unpacked archive too."""
    run("git", "init", "--bare", cwd=(empty := tmp_path_factory.mktemp("git")))
    git = ("git", f"--git-dir={empty}", "--work-tree=.")
    listed = run(*git, "ls-files", "-z", "--others", "--exclude-standard", cwd=ROOT)
    return [name for name in listed.split("\0") if (ROOT / name).is_file()]


@pytest.fixture(scope="module")
def wheel(tracked, tmp_path_factory):
    """Built from the sdist, and that from a copy: a build makes the stubs anew, under other tests' feet."""
    source = tmp_path_factory.mktemp("source")
    for name in tracked:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, source / name)
    run(sys.executable, "-m", "build", "--no-isolation", cwd=source, PATH=sysconfig.get_path("scripts"))
    return next(source.glob("dist/*.whl"))


def test_the_wheel_holds_every_file_of_the_packages_and_the_stubs(wheel, tracked):
    files = {name.removeprefix("protos/") for name in tracked}
    files = {name for name in files if name.split("/")[0] in PACKAGES}
    protos = [name for name in files if name.startswith("baryon/") and name.endswith(".proto")]
    endings = ("_pb2.py", "_pb2.pyi", "_pb2_grpc.py", "_pb2_grpc.pyi")
    stubs = {name.removesuffix(".proto") + ending for name in protos for ending in endings}

    assert {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name} == files | stubs


def test_the_demo_runs_from_the_installed_wheel(open_vswitch, wheel, tmp_path):
    metadata = next(each for each in zipfile.Path(wheel).iterdir() if each.name.endswith(".dist-info"))
    environment = Environment(tmp_path / "environment", PathDistribution(metadata).requires)
    environment.install(wheel)

    assert environment.finds(*PACKAGES, "pytest") == {
        name: str(environment.site / name / "__init__.py") for name in PACKAGES
    }
    sources = [source for name in PACKAGES for source in (environment.site / name).rglob("*.py")]
    imported = {module for source in sources for module in imported_by(source)}
    assert imported - environment.finds(*imported).keys() == {"mininet", "openstackclient"}  # extras
    try:
        output = run(environment.folder / "bin/baryon", "demo", cwd=tmp_path, BARYON_LAB=tmp_path / "lab")
    finally:
        remove(tmp_path / "lab")
    assert "It all worked" in output


def test_the_shim_runs_without_the_controllers_dependencies(root, wheel, tmp_path):
    requirements = [line for line in SHIM_REQUIREMENTS.read_text().splitlines() if not line.startswith("#")]
    environment = Environment(tmp_path / "environment", requirements)
    environment.install("--requirement", SHIM_REQUIREMENTS)
    environment.install("--no-deps", "--no-compile", wheel)
    assert environment.finds("grpc", "sqlalchemy", "fastapi", "os_ken", "ovs").keys() == {"grpc"}

    # Not tmp_path, which is too long for the shim's sockets.
    with Server(tmp_path) as server, tempfile.TemporaryDirectory(dir="/run") as state:
        node = {"name": "hv1", "ovsdb": f"unix:{state}/no-switch", "tunnel_ip": "127.0.0.2"}
        server.answers("/readyz").http.post("/baryon/v1/nodes", json={"node": node}).raise_for_status()
        command = [
            environment.folder / "bin/baryon-shim",
            "--node=hv1",
            f"--controller={server.flags['grpc']}",
        ]

        def is_an_agent():
            assert shim.poll() is None
            return server.http.get("/v2.0/agents?binary=baryon-shim&alive=true").json()["agents"]

        with subprocess.Popen(command, cwd=tmp_path, env=VARIABLES | {"BARYON_SHIM_STATE": state}) as shim:
            try:
                wait_until(is_an_agent, "the shim to follow the controller")
            finally:
                shim.kill()
