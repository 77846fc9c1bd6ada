"""Generates the gRPC stubs beside their .proto files, for a wheel and for an editable install alike."""

import subprocess
import sys
from pathlib import Path

from setuptools import setup
from setuptools.command.build_py import build_py

PROTOS = Path("protos")


class BuildWithStubs(build_py):
    def run(self) -> None:
        for stale in PROTOS.rglob("*_pb2*.py*"):
            stale.unlink()
        outputs = [f"--{kind}_out={PROTOS}" for kind in ("python", "grpc_python", "mypy", "mypy_grpc")]
        sources = sorted(PROTOS.rglob("*.proto"))
        subprocess.run(
            [sys.executable, "-m", "grpc_tools.protoc", f"-I{PROTOS}", *outputs, *sources], check=True
        )
        super().run()


setup(cmdclass={"build_py": BuildWithStubs})
