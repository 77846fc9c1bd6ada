"""A real `baryon serve` on loopback."""

import os
import ssl
import subprocess
import sys

import httpx

from controller.lab.loopback import spare_port
from controller.lab.waiting import wait_until
from tests.support.forking import Forked
from tests.support.schema import sqlite_in

BARYON = ("-m", "controller.cli.main")


def free_address():
    return f"127.0.0.1:{spare_port()}"


class Server:
    def __init__(self, folder, program=None, variables=(), ca=None, api_only=False, **flags):
        """With a `program`, such as BARYON, it starts in a new interpreter, and makes its own database."""
        self.flags = {name: free_address() for name in ("rest", "grpc", "openflow", "shims")}
        self.flags |= flags
        if "database" not in flags:
            self.flags["database"] = f"sqlite:///{folder}/baryon.db" if program else sqlite_in(folder)
        self.url = f"{'https' if ca else 'http'}://{self.flags['rest']}"
        trusted = ssl.create_default_context(cafile=ca) if ca else False
        self.http = httpx.Client(verify=trusted, base_url=self.url, trust_env=False, timeout=60)
        self._log = folder / "log"
        environment = {
            name: value for name, value in os.environ.items() if not name.startswith(("BARYON_", "OS_"))
        }
        environment |= {"BARYON_DEFAULT_QUOTA": "-1"} | dict(variables)
        words = ["serve", *(f"--{name}={value}" for name, value in self.flags.items())]
        words += ["--api-only"] if api_only else []
        if program is None:
            self.process = Forked(words, environment, os.devnull, self._log)
            return
        with self._log.open("w") as log:
            self.process = subprocess.Popen([sys.executable, *program, *words], stderr=log, env=environment)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    @property
    def log(self):
        return self._log.read_text()

    def answers(self, path):
        def answered():
            assert self.process.poll() is None, self.log
            try:
                return self.http.get(path).is_success
            except httpx.TransportError:
                return False

        wait_until(answered, f"the server to answer {path}")
        return self

    def exit_code(self):
        return self.process.wait(60)

    def close(self):
        self.process.kill()
        self.process.wait()
        self.http.close()
