"""Fixtures for a fresh store: on SQLite, or on a real PostgreSQL that listens on a private socket."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from pathlib import Path

import psycopg
import pytest

from controller.lab.waiting import wait_until
from controller.store.store import Store

on_both_databases = pytest.mark.parametrize("database_url", ["sqlite", "postgresql"], indirect=True)
on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


class PostgreSQL:
    def __init__(self, folder):
        self.folder = folder
        self.programs = max(
            Path("/usr/lib/postgresql").glob("*/bin"), key=lambda path: float(path.parent.name)
        )
        self.options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        initdb = [self.programs / "initdb", "-D", "data", "-U", "baryon", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-locale", "--no-sync"], check=True, **self.options)

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-k", self.folder, "-c", "listen_addresses="]
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.options)
        ready = [self.programs / "pg_isready", "-q", "-h", self.folder, "-U", "baryon"]
        wait_until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL to accept connections")

    def crash(self):
        """Stop at once, with no checkpoint: the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def run(self, statement):
        with psycopg.connect(host=self.folder, user="baryon", dbname="postgres", autocommit=True) as session:
            session.execute(statement)

    def new_database(self):
        name = f"test_{uuid.uuid4().hex}"
        self.run(f"CREATE DATABASE {name}")
        return f"postgresql://baryon@/{name}?host={self.folder}"


@pytest.fixture(scope="session")
def postgresql():
    # Not pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="baryon-pg-") as folder:
        server = PostgreSQL(folder)
        server.start()
        yield server
        server.crash()


@pytest.fixture
def database_url(request, tmp_path):
    if getattr(request, "param", "sqlite") == "sqlite":
        return f"sqlite:///{tmp_path}/state/baryon.db"
    return request.getfixturevalue("postgresql").new_database()


@pytest.fixture
def open_store(database_url):
    """Opens the test's database, as one more controller would."""
    stores = []

    def open_one(**options):
        stores.append(Store(database_url, **options))
        stores[-1].migrate()
        return stores[-1]

    yield open_one
    for each in stores:
        each.close()


@pytest.fixture
def store(open_store):
    return open_store()
