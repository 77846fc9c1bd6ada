"""Clients keep their connections to the API in a pool."""

import select
from contextlib import closing
from http.client import HTTPConnection

from tests.support.server import Server

_HTTPX_KEEPS_SECONDS = 5


def test_the_api_keeps_an_idle_connection_for_longer_than_a_client_does(tmp_path):
    def networks():
        connection.request("GET", "/v2.0/networks")
        with connection.getresponse() as response:
            response.read()
            return response.status

    with Server(tmp_path) as server, closing(HTTPConnection(server.flags["rest"])) as connection:
        server.answers("/readyz")
        assert networks() == 200
        closed, _, _ = select.select([connection.sock], [], [], _HTTPX_KEEPS_SECONDS + 1)
        assert not closed
        assert networks() == 200
