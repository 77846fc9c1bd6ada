"""Without authentication, a web page gets nothing from the controller on its visitor's machine."""

import pytest


def create(api, headers):
    body, plain = '{"network": {}}', {"Content-Type": "text/plain"}
    return api.post("/v2.0/networks", content=body, headers=plain | headers)


@pytest.mark.parametrize(
    ("headers", "setting"),
    [
        ({"Origin": "https://page.example"}, "cors_origins"),
        ({"Origin": "null"}, "cors_origins"),
        ({"Origin": "http://127.0.0.1:1"}, "cors_origins"),
        ({"Sec-Fetch-Site": "cross-site"}, "cors_origins"),
        ({"Host": "page.example:9696", "Origin": "http://page.example:9696"}, "allowed_hosts"),
        ({"Host": "127.0.0.1.page.example"}, "allowed_hosts"),
    ],
)
def test_a_foreign_page_neither_writes_nor_reads(api, headers, setting):
    for reply in (create(api, headers), api.get("/v2.0/networks", headers=headers)):
        assert reply.status_code == 403 and setting in reply.text
    assert not api.list("network")
    assert create(api, {}).status_code == 201


def test_its_own_names_and_the_operators_are_served(api, configure):
    configure(
        allowed_hosts="Ctl.example.", advertised_rest="api.example:1", cors_origins="https://dash.example"
    )
    for headers in (
        {"Host": "LocalHost:9696", "Origin": "http://localhost:9696"},
        {"Host": "[::1]:9696", "Sec-Fetch-Site": "none"},
        {"Host": "ctl.example:9696"},
        {"Host": "api.example"},
        {"Origin": "https://dash.example", "Sec-Fetch-Site": "cross-site"},
    ):
        assert create(api, headers).status_code == 201, headers


def test_with_tokens_any_name_is_served(login):
    assert create(login("red"), {"Host": "any.example"}).status_code == 201
