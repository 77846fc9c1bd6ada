"""A real `baryon serve --auth token`, with a way in for any project and role."""

from contextlib import closing, contextmanager
from functools import cache

import grpc

from controller.api import tokens
from controller.store.store import Store
from tests.support.doors import Grpc, Rest
from tests.support.samples import Samples
from tests.support.server import Server

CHANNEL_OPTIONS = [("grpc.enable_http_proxy", False)]


class Guarded:
    def __init__(self, server, store, channel):
        self.server, self.store, self.channel = server, store, channel
        self.token = cache(lambda project, role: tokens.issue(store, project, role, "", None)[1])
        self.admin = self.rest("ops", "admin")

    def rest(self, project=None, role="member"):
        return Rest(self.server.http, self.token(project, role) if project else "")

    def grpc(self, project=None, role="member"):
        return Grpc(self.channel, self.token(project, role) if project else "")

    def samples(self, project):
        return Samples(project, self.rest(project), self.admin)


@contextmanager
def guarded_server(folder, **variables):
    with (
        Server(folder, variables={"BARYON_DEFAULT_QUOTA": "-1", **variables}, auth="token") as server,
        closing(Store(server.answers("/readyz").flags["database"])) as store,
        grpc.insecure_channel(server.flags["grpc"], CHANNEL_OPTIONS) as channel,
    ):
        yield Guarded(server, store, channel)
    assert "Traceback" not in server.log
