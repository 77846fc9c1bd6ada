"""Shows Baryon's nodes and shims among the core plugin's agents. They have no rows and no RPC."""

from collections.abc import Sequence
from http import HTTPStatus
from typing import Any
from urllib.parse import quote

from neutron_lib import exceptions
from neutron_lib.callbacks import events, registry, resources
from neutron_lib.db.utils import resource_fields
from neutron_lib.exceptions.agent import AgentNotFound
from neutron_lib.plugins import directory

from baryon_neutron import link
from baryon_neutron.client import ROOT, Refused, Unreachable
from baryon_neutron.sync import Item

_PATH = "/v2.0/agents"


class BaryonUnavailable(exceptions.ServiceUnavailable):
    message = "%(cause)s"


def subscribe() -> None:
    registry.subscribe(_merge, resources.PROCESS, events.AFTER_INIT)


def _merge(*_: object, **__: object) -> None:
    plugin = directory.get_plugin()
    for method in (_Agents.get_agents, _Agents.get_agent, _Agents.update_agent, _Agents.delete_agent):
        setattr(plugin, method.__name__, getattr(_Agents(plugin), method.__name__))


class _Agents:
    """ML2 has no hook for them, so these stand in for its methods, as with OVN."""

    def __init__(self, plugin: Any) -> None:
        self._plugin, self._stock = plugin, plugin.__class__  # the plugin is a weak proxy

    def get_agents(
        self,
        context: Any,
        filters: dict[str, list[Any]] | None = None,
        fields: Sequence[str] | None = None,
        sorts: Sequence[tuple[str, bool]] | None = None,
        limit: int | None = None,
        marker: str | None = None,
        page_reverse: bool = False,
    ) -> list[Item]:
        agents = list(self._stock.get_agents(self._plugin, context, dict(filters or {})))
        # Neutron's own health check has no project, and an error there would end all its periodic work.
        if context.project_id:
            agents += _call("GET", _PATH, "", None, **filters or {})["agents"]
        for key, ascending in reversed(sorts or ()):
            agents.sort(key=lambda agent: str(agent.get(key)), reverse=ascending == page_reverse)
        if marker:
            agents = agents[
                next((n + 1 for n, each in enumerate(agents) if each["id"] == marker), len(agents)) :
            ]
        return [
            resource_fields(each, fields) for each in agents[: limit or None][:: -1 if page_reverse else 1]
        ]

    def get_agent(self, context: Any, id: str, fields: Sequence[str] | None = None) -> Any:
        try:
            return self._stock.get_agent(self._plugin, context, id, fields)
        except AgentNotFound:
            return resource_fields(_call("GET", _PATH, id)["agent"], fields)

    def update_agent(self, context: Any, id: str, agent: Item) -> Any:
        try:
            return self._stock.update_agent(self._plugin, context, id, agent)
        except AgentNotFound:
            return _call("PUT", _PATH, id, agent)["agent"]

    def delete_agent(self, context: Any, id: str) -> None:
        try:
            self._stock.delete_agent(self._plugin, context, id)
        except AgentNotFound:
            _call("DELETE", _PATH, id)


def _call(verb: str, path: str, id_: str, body: object = None, /, **query: object) -> Any:
    client = link.sync().client
    try:
        # A caller that is no admin would get an empty list, and Neutron's own URL would call this again.
        client.call("GET", f"{ROOT}/ping")
        return client.call(verb, f"{path}/{quote(id_, safe='')}" if id_ else path, body, **query)
    except Unreachable as error:
        raise BaryonUnavailable(cause=str(error)) from None
    except Refused as refusal:
        if refusal.status == HTTPStatus.NOT_FOUND:
            raise AgentNotFound(id=id_) from None
        raise link.NotHonoured(cause=str(refusal)) from None
