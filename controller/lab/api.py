"""The REST API of a lab's controller, called from outside its namespaces."""

from ipaddress import ip_interface
from typing import Any

import httpx

from controller.lab.errors import LabError
from controller.lab.host import Host
from controller.lab.plan import OUTSIDE_ADDRESSES, PUBLIC
from controller.lab.waiting import PATIENCE

Resource = dict[str, Any]
_ROOTS = {"node": "/baryon/v1"} | dict.fromkeys(
    ("loadbalancer", "listener", "pool", "healthmonitor"), "/v2/lbaas"
)
# By kind, the path and the plural of a collection for which neither follows from its name.
COLLECTIONS: dict[str, tuple[str, str]] = {"l7policy": ("/v2/lbaas/l7policies", "l7policies")}


class ApiError(LabError):
    def __init__(self, reply: httpx.Response) -> None:
        request = reply.request
        super().__init__(f"{request.method} {request.url.path} got {reply.status_code}: {reply.text}")
        self.status, self._reply = reply.status_code, reply

    @property
    def message(self) -> str:
        """Octavia's API names it otherwise than Neutron's."""
        body = self._reply.json()
        return str(body.get("faultstring") or body["NeutronError"]["message"])


class _FromHost(httpx.HTTPTransport):
    def __init__(self, host: Host) -> None:
        super().__init__(verify=False)  # plain HTTP: loading certificates would only cost time
        self._host = host

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        with self._host.entered():
            return super().handle_request(request)


class Api:
    """A `kind` is a resource's name in a request's body, such as "port" or "security_group"."""

    def __init__(self, url: str, caller: Host) -> None:
        self.url = url
        self.http = httpx.Client(base_url=url, transport=_FromHost(caller), timeout=2 * PATIENCE)

    def call(self, method: str, path: str, body: object = None, **query: Any) -> Any:
        try:
            reply = self.http.request(method, path, json=body, params=query)
        except httpx.TransportError as error:
            raise LabError(
                f"The controller at {self.url} does not answer ({error}). "
                "Start it with: baryon lab start controller1"
            ) from None
        if reply.is_error:
            raise ApiError(reply)
        return reply.json() if reply.content else None

    def answers(self, path: str) -> bool:
        try:
            return self.http.get(path).is_success
        except httpx.TransportError:
            return False

    def create(self, kind: str, /, **fields: Any) -> Resource:
        return dict(self.call("POST", _path(kind), {kind: fields})[kind])

    def create_many(self, kind: str, resources: list[Resource]) -> list[Resource]:
        return list(self.call("POST", _path(kind), {_plural(kind): resources})[_plural(kind)])

    def get(self, kind: str, id: str) -> Resource:
        return dict(self.call("GET", f"{_path(kind)}/{id}")[kind])

    def update(self, kind: str, id: str, /, **fields: Any) -> Resource:
        return dict(self.call("PUT", f"{_path(kind)}/{id}", {kind: fields})[kind])

    def delete(self, kind: str, id: str) -> None:
        self.call("DELETE", f"{_path(kind)}/{id}")

    def act(self, kind: str, id: str, action: str, /, **body: Any) -> Resource:
        return dict(self.call("PUT", f"{_path(kind)}/{id}/{action}", body))

    def converge(self, all_nodes: bool = True) -> None:
        """Return once the switches hold all that was committed or plugged before the call."""
        self.call("GET", "/baryon/v1/converged", timeout=PATIENCE, all=all_nodes)

    def public_network(self) -> Resource:
        """The external network on which `outside` lies. It is made when it is first needed."""
        wire = {"provider:network_type": "flat", "provider:physical_network": PUBLIC, "router:external": True}
        if found := self.list("network", **wire):
            return found[0]
        network = self.create("network", name=PUBLIC, **wire)
        cidr = str(ip_interface(OUTSIDE_ADDRESSES[0]).network)
        self.create(
            "subnet", name=PUBLIC, network_id=network["id"], ip_version=4, cidr=cidr, enable_dhcp=False
        )
        return network

    def list(self, kind: str, /, **filters: Any) -> list[Resource]:
        return list(self.call("GET", _path(kind), **filters)[_plural(kind)])


def _plural(kind: str) -> str:
    return COLLECTIONS[kind][1] if kind in COLLECTIONS else f"{kind}s"


def _path(kind: str) -> str:
    if kind in COLLECTIONS:
        return COLLECTIONS[kind][0]
    return f"{_ROOTS.get(kind, '/v2.0')}/{_plural(kind).replace('_', '-')}"
