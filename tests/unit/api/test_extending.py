"""A service gets nested paths, actions and other resources' events by declaring them."""

from controller.api.rest.app import create_app
from controller.apps.switching.api.port import PortService
from controller.model.network import Network
from controller.model.port import Port
from controller.plugin import Plugin, Plugins
from controller.services.service import Event, action, on
from controller.settings import Settings
from tests.support.client import path, refused
from tests.support.features import REGISTRY


class NestedPorts(PortService):
    paths = ("/v2.0/networks/{network_id}/ports",)

    @action()
    def rename_with_network(self, port: Port, body):
        networks = self.context.service(Network)
        self.change(port, name=body["name"])
        return {
            "name": networks.change(networks.get(port.network_id), name=body["name"], mtu=body["mtu"]).name
        }

    @on(Event.CREATED, Network)
    def add_first_port(self, network):
        self.add(network_id=network.id, name="first")


def test_a_nested_service_with_an_action_and_a_handler(api, listener, store):
    services = REGISTRY.services | {NestedPorts.model: NestedPorts}
    listener.app = create_app(Settings(), store, Plugins([Plugin(services=[*services.values()])]))
    ours, other = (path("network", api.create("network")) + "/ports" for _ in range(2))
    [first] = api.call("GET", ours)["ports"]
    second = api.call("POST", ours, {"port": {"name": "second"}})["port"]
    assert second["network_id"] == first["network_id"]
    with refused("404 PortNotFound"):
        api.call("GET", f"{other}/{first['id']}")
    with refused("404 NetworkNotFound"):
        api.call("GET", "/v2.0/networks/gone/ports")

    rename = f"{ours}/{first['id']}/rename_with_network"
    with refused("400 .*mtu"):
        api.call("PUT", rename, {"name": "undone", "mtu": 9000})
    assert api.call("GET", f"{ours}/{first['id']}")["port"]["name"] == "first"
    assert api.call("PUT", rename, {"name": "both", "mtu": 1400}) == {"name": "both"}
    assert api.call("GET", f"{ours}/{first['id']}")["port"]["name"] == "both"
