"""Which database `baryon db` and `baryon token` work on, and what a restore keeps."""

import json
from contextlib import closing

import pytest
from typer.testing import CliRunner

from controller.api import tokens
from controller.cli.main import app
from controller.model.errors import Unauthenticated
from controller.store.store import Store
from tests.support.databases import on_both_databases
from tests.unit.store.test_released import released


@pytest.fixture
def run(tmp_path, monkeypatch):
    """On a host whose settings are in the test's folder, if it has any."""
    monkeypatch.setattr("controller.cli.database.INSTALLED_SETTINGS", tmp_path / "baryon.toml")
    monkeypatch.chdir(tmp_path)

    def run(*words, exits=0):
        variables = {"XDG_STATE_HOME": str(tmp_path / "home")}
        result = CliRunner().invoke(app, list(map(str, words)), env=variables, catch_exceptions=False)
        assert result.exit_code == exits, result.output
        return json.loads(result.stdout) if "--json" in words else result.output

    return run


def install(url, folder):
    (folder / "baryon.toml").write_text(f'database = "{url}"')


def records(url):
    with closing(Store(url)) as store:
        return store.snapshot().records


def test_no_command_makes_a_database_that_nobody_named(run, tmp_path):
    reading = [("token", "list"), ("token", "revoke", "x"), ("db", "backup", "b.db"), ("db", "take-over")]
    for words in (*reading, ("token", "create", "--project=red"), ("db", "upgrade")):
        assert f"no database of Baryon's at sqlite:///{tmp_path}/home/baryon/baryon.db" in run(
            *words, exits=1
        )
    for words in reading:
        assert "mistyped.db" in run(*words, "--database=sqlite:///mistyped.db", exits=1)
    assert not list(tmp_path.iterdir())
    assert "Making a new, empty database at sqlite:///new.db" in run(
        "db", "upgrade", "--database=sqlite:///new.db"
    )


def test_the_installed_settings_name_the_database_and_each_command_says_which(run, database_url, tmp_path):
    install(database_url, tmp_path)
    made = run("token", "create", "--project=red", "--json")
    for words in (
        ("token", "list"),
        ("token", "revoke", made["id"]),
        ("db", "backup", "b.db"),
        ("db", "upgrade"),
        ("db", "restore", "b.db", "--replace"),
        ("db", "take-over"),
    ):
        assert database_url in run(*words)
    assert not (tmp_path / "home").exists()


@on_both_databases
def test_what_a_restore_replaces_is_kept_and_another_clouds_backup_is_refused(run, database_url, tmp_path):
    install(database_url, tmp_path)
    run("db", "backup", "empty.db")
    run("db", "restore", released(tmp_path / "cloud.db"))
    cloud = records(database_url)

    assert "add --force" in run("db", "restore", "empty.db", "--replace", exits=1)
    for keep in ("cloud.db", "nowhere/kept.db"):
        assert "--keep" in run("db", "restore", "empty.db", "--replace", "--force", "--keep", keep, exits=1)
    assert records(database_url) == cloud

    kept = run("db", "restore", "empty.db", "--replace", "--force", "--json")["kept"]
    assert not records(database_url)
    run("db", "restore", kept)
    assert records(database_url) == cloud


@on_both_databases
def test_a_restore_revives_no_revoked_token(run, database_url, tmp_path):
    def valid(url):
        def is_valid(token):
            try:
                return tokens.holder(store, token["token"])
            except Unauthenticated:
                return False

        with closing(Store(url)) as store:
            return list(filter(is_valid, (stolen, old, new)))

    install(database_url, tmp_path)
    stolen, old = (run("token", "create", "--project=red", "--json") for _ in range(2))
    run("db", "backup", "monday.db")
    run("token", "revoke", stolen["id"])
    new = run("token", "create", "--project=red", "--json")

    assert not run("db", "restore", "monday.db", "--replace", "--json")["copy"]
    assert valid(database_url) == [old, new]

    # Elsewhere, nothing knows of the revocation.
    install(elsewhere := f"sqlite:///{tmp_path}/elsewhere.db", tmp_path)
    assert run("db", "restore", "monday.db", "--json")["copy"]
    assert "--revoke-tokens" in run("db", "take-over", exits=1)
    run("db", "take-over", "--revoke-tokens")
    assert valid(elsewhere) == []
