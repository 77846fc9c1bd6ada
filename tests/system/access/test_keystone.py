"""`--auth keystone`, against the Identity stand-in."""

import openstack
import pytest

from controller.lab.waiting import wait_until
from tests.support.identity import Identity
from tests.support.server import Server

VALIDATION = "GET", "/v3/auth/tokens"


@pytest.fixture(scope="module")
def identity():
    with Identity() as identity:
        yield identity


@pytest.fixture(scope="module")
def server(tmp_path_factory, identity):
    variables = identity.environment(identity.account("service", "service"))
    variables |= {"BARYON_KEYSTONE_CACHE": "2", "BARYON_LOG_LEVEL": "debug", "no_proxy": "*"}
    with Server(tmp_path_factory.mktemp("server"), variables=variables, auth="keystone") as server:
        identity.catalog["network"] = server.url
        yield server.answers("/readyz")


def status(server, token, service="", path="/v2.0/networks"):
    return server.http.get(path, headers={"X-Auth-Token": token, "X-Service-Token": service}).status_code


def test_the_sdk_signs_in_and_acts_with_its_projects_roles(server, identity, monkeypatch):
    def connect(role):
        for name, value in identity.environment(identity.account("red", role)).items():
            monkeypatch.setenv(name, value)
        return openstack.connect().network

    network = connect("member").create_network(name="mine")
    assert network.project_id == identity.account("red", "member").project_id
    assert connect("reader").get_network(network.id).name == "mine"
    with pytest.raises(openstack.exceptions.ForbiddenException):
        connect("reader").delete_network(network.id)
    reader = identity.account("red", "reader")
    trail = server.http.get(
        "/baryon/v1/audit?resource=mine", headers={"X-Auth-Token": identity.issue(reader)}
    )
    who = [(each["user_name"], each["refused"]) for each in trail.json()["records"]]
    assert who == [(reader.name, True), (identity.account("red", "member").name, False)]


def test_a_token_needs_to_be_valid_and_to_have_a_project_and_a_role(server, identity):
    member = identity.account("red", "member")
    assert status(server, identity.issue(member)) == 200
    assert status(server, "forged") == status(server, "") == 401
    assert status(server, identity.issue(member, seconds=-1)) == 401
    assert status(server, identity.issue(member, scoped=False)) == 403
    assert status(server, identity.issue(identity.account("red", "gardener"))) == 403


def test_a_service_may_finish_what_an_expired_token_began(server, identity):
    member, nova = identity.account("red", "member"), identity.account("service", "service")
    expired, service = identity.issue(member, seconds=-1), identity.issue(nova)
    assert status(server, expired, service) == 200
    assert status(server, expired, service, "/baryon/v1/nodes") == 403, "it lends none of its roles"
    for other in "", "forged", identity.issue(member), identity.issue(nova, seconds=-1):
        assert status(server, expired, other) == 401
    assert status(server, "forged", service) == 401


def test_an_application_credential_is_held_to_its_access_rules(server, identity):
    member, service = (
        identity.account("red", "member"),
        identity.issue(identity.account("service", "service")),
    )
    token = identity.issue(member, access_rules=[{"service": "network", "method": "GET", "path": "/*/ports"}])
    assert status(server, token, path="/v2.0/ports") == 200
    assert status(server, token) == status(server, identity.issue(member, access_rules=[])) == 401
    assert server.http.post("/v2.0/ports", headers={"X-Auth-Token": token}).status_code == 401
    assert status(server, token, service) == 200


def test_a_token_is_remembered_briefly(server, identity):
    token, asked = identity.issue(identity.account("red", "member")), identity.calls[VALIDATION]
    assert {status(server, token) for _ in range(10)} == {200}
    assert identity.calls[VALIDATION] - asked < 5
    identity.revoke(token)
    wait_until(lambda: status(server, token) == 401, "the revocation to count")


def test_while_keystone_is_down_the_answer_is_503(server, identity):
    member = identity.account("red", "member")
    known, new = identity.issue(member), identity.issue(member)
    assert status(server, known) == 200
    identity.stop()
    try:
        assert status(server, new) == status(server, "forged") == 503
        wait_until(lambda: status(server, known) == 503, "the known token to be forgotten")
        assert server.http.get("/healthz").is_success
    finally:
        identity.start()
    assert status(server, new) == 200
    assert "cannot check tokens" in server.log
    for secret in (known, new, identity.account("service", "service").password):
        assert secret not in server.log


def test_a_wrong_account_of_baryons_own_is_not_the_callers_fault(identity, tmp_path):
    variables = identity.environment(identity.account("service", "service")) | {"OS_PASSWORD": "mistyped"}
    with Server(tmp_path, variables=variables | {"no_proxy": "*"}, auth="keystone") as server:
        assert status(server.answers("/readyz"), identity.issue(identity.account("red", "admin"))) == 503
        assert "refuses Baryon's own account" in server.log
        assert "mistyped" not in server.log


def test_with_no_account_the_server_says_what_to_set(tmp_path):
    with Server(tmp_path, auth="keystone") as server:
        assert server.exit_code() == 2
        assert "OS_AUTH_URL" in server.log and "Traceback" not in server.log
