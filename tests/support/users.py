"""Callers of the services, with no transport between."""

from controller.model.network import Network
from controller.model.subnet import Subnet
from controller.services.caller import Caller
from controller.services.listing import Query
from controller.services.requests import Requests
from controller.settings import Settings
from tests.support.features import REGISTRY


class User:
    def __init__(self, store, project, role):
        self.store, self.caller = store, Caller(project, frozenset({role}))

    def __getitem__(self, model):
        return Requests(Settings(), self.store, REGISTRY, model, self.caller)

    def create(self, model, **fields):
        return self[model].create([fields])[0]["id"]

    def sees(self, model):
        return {view["id"] for view in self[model].search(Query())}

    def network(self, **fields):
        network = self.create(Network, **fields)
        return network, self.create(Subnet, network_id=network, ip_version=4, cidr="10.0.0.0/24")
