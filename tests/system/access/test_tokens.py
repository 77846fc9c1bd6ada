"""`--auth token`, as an operator and a stock client use it."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from controller.lab.waiting import wait_until
from tests.support.server import Server


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    variables = {"BARYON_LOG_LEVEL": "debug"}
    with Server(tmp_path_factory.mktemp("server"), variables=variables, auth="token") as server:
        yield server.answers("/readyz")


@pytest.fixture
def token(server, baryon):
    def token(*words, **options):
        return baryon("token", *words, BARYON_DATABASE=server.flags["database"], **options)

    return token


def status(server, secret, path="/v2.0/networks"):
    return server.http.get(path, headers={"X-Auth-Token": secret}).status_code


def test_a_token_works_until_it_is_revoked_and_is_written_nowhere(server, token):
    made = json.loads(token("create", "--project=red", "--role=Reader", "--description=CI", "--json").stdout)
    secret = made.pop("token")
    assert (status(server, secret), status(server, secret[:-1]), status(server, "")) == (200, 401, 401)
    assert server.http.get("/v2.0/networks", headers={"Authorization": f"bearer {secret}"}).is_success
    assert made in json.loads(token("list", "--json").stdout)
    assert made["id"] in token("list").stdout
    refusal = token("revoke", secret, exits=2).output
    assert "token list" in refusal and secret not in refusal

    token("revoke", made["id"].upper())
    assert status(server, secret) == 401
    folder = Path(server.flags["database"].removeprefix("sqlite:///")).parent
    assert not [file for file in folder.iterdir() if secret[:-1].encode() in file.read_bytes()]


def test_a_token_expires(server, token):
    lasting, brief = (token("create", "--project=red", f"--days={days}").stdout.strip() for days in (1, 1e-5))
    wait_until(lambda: status(server, brief) == 401, "the token to expire")
    assert status(server, lasting) == 200


def test_a_wrong_call_makes_no_token(token):
    before = token("list").stdout
    for option in ("--role=king", "--days=0", "--days=nan", "--project= "):
        assert option.partition("=")[0] in token("create", "--project=red", option, exits=2).output
    assert token("list").stdout == before


def test_health_is_open_and_the_operators_routes_are_for_admins(server, token):
    secrets = [
        token("create", "--project=red", f"--role={role}").stdout.strip()
        for role in ("admin", "member", "service")
    ]
    for path in ("/", "/healthz", "/readyz"):
        assert status(server, "", path) == 200
    for path in (
        "/baryon/v1/status",
        "/baryon/v1/converged",
        "/baryon/v1/nodes/",
        "/%62aryon/v1/status.json",
    ):
        assert [status(server, secret, path) for secret in (*secrets, "")] == [200, 403, 403, 401]


def test_the_stock_client_uses_a_token_in_its_own_project(server, token):
    secret = token("create", "--project=blue").stdout.strip()
    variables = {"OS_AUTH_TYPE": "admin_token", "OS_ENDPOINT": server.url, "OS_TOKEN": secret}
    command = [Path(sys.executable).with_name("openstack"), "network", "create", "mine", "-f", "json"]
    made = json.loads(subprocess.check_output(command, env=os.environ | variables | {"no_proxy": "*"}))
    assert (made["name"], made["project_id"]) == ("mine", "blue")

    claimed = {"X-Auth-Token": secret, "X-Project-Id": "red", "X-Roles": "admin"}
    reply = server.http.post("/v2.0/networks", json={"network": {}}, headers=claimed)
    assert reply.json()["network"]["project_id"] == "blue"
