"""Fixtures for a fresh store: on SQLite, or on a real PostgreSQL that listens on a private socket."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import uuid
from contextlib import closing, contextmanager

import psycopg
import pytest
import sqlalchemy as sa

from controller.lab.database import postgresql_programs
from controller.lab.waiting import wait_until
from controller.store.store import Store
from tests.support.schema import sqlite_in

on_both_databases = pytest.mark.parametrize(
    "database_url", ["sqlite", pytest.param("postgresql", marks=pytest.mark.repeat)], indirect=True
)
on_postgresql = pytest.mark.parametrize("database_url", ["postgresql"], indirect=True)


class PostgreSQL:
    def __init__(self, folder, replica_of=None):
        self.folder = folder
        self.programs = postgresql_programs()
        self.options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL refuses to run as root
            nobody = pwd.getpwnam("nobody")
            shutil.chown(folder, nobody.pw_uid, nobody.pw_gid)
            self.options |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
        if replica_of:
            backup = [self.programs / "pg_basebackup", "-D", "data", "-U", "baryon", "-h", replica_of.folder]
            subprocess.run([*backup, "-R", "--checkpoint=fast", "--no-sync"], check=True, **self.options)
            return
        initdb = [self.programs / "initdb", "-D", "data", "-U", "baryon", "-A", "trust", "-E", "UTF8"]
        subprocess.run([*initdb, "--no-locale", "--no-sync"], check=True, **self.options)

    def start(self):
        command = [self.programs / "postgres", "-D", "data", "-k", self.folder, "-c", "listen_addresses="]
        command += ["-c", "fsync=off"]  # tests crash processes, which loses nothing that the kernel holds
        self.process = subprocess.Popen(command, stderr=subprocess.DEVNULL, **self.options)
        ready = [self.programs / "pg_isready", "-q", "-h", self.folder, "-U", "baryon"]
        wait_until(lambda: subprocess.run(ready).returncode == 0, "PostgreSQL to accept connections")

    def crash(self):
        """Stop at once, with no checkpoint: the next start has to recover."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait()

    def run(self, statement):
        with psycopg.connect(host=self.folder, user="baryon", dbname="postgres", autocommit=True) as session:
            cursor = session.execute(statement)
            return cursor.fetchone()[0] if cursor.description else None

    def new_database(self, like=None):
        """Its URL. It is empty, or a copy of the one with the URL `like`."""
        name = f"test_{uuid.uuid4().hex}"
        self.run(f"CREATE DATABASE {name} TEMPLATE {sa.make_url(like).database if like else 'template1'}")
        return f"postgresql://baryon@/{name}?host={self.folder}"

    def drop_database(self, url):
        self.run(f"DROP DATABASE {sa.make_url(url).database} WITH (FORCE)")


@contextmanager
def running_postgresql(replica_of=None):
    # Not pytest's folder, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="baryon-pg-") as folder:
        server = PostgreSQL(folder, replica_of)
        server.start()
        try:
            yield server
        finally:
            server.crash()


@pytest.fixture(scope="session")
def postgresql():
    with running_postgresql() as server:
        yield server


def _migrated(url):
    with closing(Store(url, timeout=60)) as store:
        store.migrate()
    return url


@pytest.fixture(scope="session")
def sqlite_template(tmp_path_factory):
    file = tmp_path_factory.mktemp("template") / "baryon.db"
    _migrated(sqlite_in(file.parent))
    return file


@pytest.fixture(scope="session")
def postgresql_template(postgresql):
    return _migrated(postgresql.new_database())


@pytest.fixture
def database_url(request, tmp_path):
    """A copy of a database that has just been migrated, which takes far less time than migrating."""
    if getattr(request, "param", "sqlite") == "sqlite":
        yield f"sqlite:///{shutil.copy(request.getfixturevalue('sqlite_template'), tmp_path)}"
        return
    server = request.getfixturevalue("postgresql")
    url = server.new_database(like=request.getfixturevalue("postgresql_template"))
    yield url
    server.drop_database(url)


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
