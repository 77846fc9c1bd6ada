"""A declaration gives a resource its table, validation, permissions, filters and paging."""

from controller.model.declaration import USER, attribute, declare
from controller.model.port import Port
from controller.model.quota import give_quota
from controller.model.record import Record
from controller.model.resource import Resource
from controller.model.values import Cidr, Id, Text


@declare("blocklist")
class Blocklist(Resource):
    name: Text = attribute("", create=USER, update=USER)
    prefixes: tuple[Cidr, ...] = attribute((), create=USER, update=USER)


@declare("blocked_port", extends=Port)
class BlockedPort(Record):
    """Its fields are added to a port's in the API, and stored in the plugin's own table."""

    blocklist_id: Id | None = attribute(None, create=USER, update=USER, references="blocklists")


give_quota(Blocklist, 5)
