"""Reads another cloud's Networking and Load Balancer APIs. It sends nothing but GET."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from http import HTTPStatus
from typing import Any, NoReturn
from urllib.parse import parse_qs, quote, urlsplit

from keystoneauth1 import exceptions
from openstack.exceptions import SDKException

from controller.cli.output import Exit, fail
from controller.credentials import Clouds
from controller.logs import printable

_NETWORK = "network"
_PAGE = 1000
_ANSWER_SECONDS = 300.0
# No project has this id, so only an admin is shown its quota.
_DEFAULT_QUOTA = "/v2.0/quotas/baryon-import/default"

_Item = dict[str, Any]
# Takes a kind, how many are read, and how many there are once that is known.
_Progress = Callable[[str, int, int | None], None]


class SourceCloud:
    """A call that fails ends the command, with the fitting exit code."""

    def __init__(self, name: str) -> None:
        self._name = name
        try:
            config = Clouds()
            if name not in (known := sorted(set(config.get_cloud_names()) - {"defaults"})):
                if not (where := config.config_filename):
                    self._fail(
                        "no clouds.yaml can be read here, in ~/.config/openstack or in /etc/openstack."
                    )
                self._fail(f"there is no such cloud in {where}. It has: {', '.join(known) or 'none'}.")
            self._cloud = config.get_one(name)
            self._session = self._cloud.get_session()
        except (exceptions.ClientException, SDKException, OSError) as error:
            self._fail(f"clouds.yaml cannot be used: {error}")
        self._endpoints: dict[str, str | None] = {}

    def extensions(self) -> set[str]:
        if (reply := self._get(_NETWORK, "/v2.0/extensions", "extensions")) is None:
            self._fail(f"no Networking API answers at {self._endpoint(_NETWORK)}.", Exit.UNREACHABLE)
        return {each["alias"] for each in reply["extensions"]}

    def check_is_not(self, cloud_id: str) -> None:
        """Once the catalog points at Baryon, the old entry of clouds.yaml leads to the target itself."""
        try:
            url = f"{self._endpoint(_NETWORK)}/baryon/v1/import"
            reply = self._session.get(url, timeout=_ANSWER_SECONDS, raise_exc=False)
        except exceptions.ClientException as error:
            self._fail_for(error)
        if reply.ok and cloud_id in reply.text:
            self._fail("it is the target itself. Name the cloud to copy, or point BARYON_URL at another.")

    def read(self, collections: Sequence[Mapping[str, str]], progress: _Progress) -> _Item:
        """The inventory that the controller takes."""
        quota = self._get(_NETWORK, _DEFAULT_QUOTA, "quota")
        # The caller's project gets its default one now, with parts that lists read before would lack.
        for collection in (each for each in collections if each["made_when_listed"]):
            self._get(collection["service_type"], collection["path"], collection["key"], limit=1)
        resources: dict[str, list[_Item]] = {}
        for collection in collections:
            kind = collection["kind"]
            for page in self._pages_below(collection, resources):
                resources.setdefault(kind, []).extend(page)
                progress(kind, len(resources[kind]), None)
            progress(kind, count := len(resources.get(kind, ())), count)
        for each in resources.get("quota", ()):
            each["id"] = each.get("project_id") or each.get("tenant_id")
        return {
            "source": self._endpoint(_NETWORK),
            "resources": resources,
            "default_quota": quota["quota"] if quota else {},
        }

    def _pages_below(
        self, collection: Mapping[str, str], resources: Mapping[str, list[_Item]]
    ) -> Iterator[list[_Item]]:
        if not collection["parent"]:
            yield from self._pages(collection, collection["path"])
        elif collection["parent"] in resources:
            yield []
            field = collection["parent_field"]
            for parent in resources[collection["parent"]]:
                if parent.get(collection["key"]) != []:  # a parent that shows an empty list saves a request
                    path = collection["path"].format_map({field: quote(parent["id"], safe="")})
                    for page in self._pages(collection, path):
                        yield [item | {field: parent["id"]} for item in page]

    def _pages(self, collection: Mapping[str, str], path: str) -> Iterator[list[_Item]]:
        """None at all if the source has no such collection."""
        key, markers = collection["key"], list[str]()
        while reply := self._get(collection["service_type"], path, key, limit=_PAGE, marker=markers[-1:]):
            yield reply[key]
            # Only its marker is used: behind a proxy, a link often names the wrong host.
            links = [link["href"] for link in reply.get(f"{key}_links") or () if link["rel"] == "next"]
            if not (links and reply[key]):
                return
            [marker] = parse_qs(urlsplit(links[0]).query).get("marker", [reply[key][-1]["id"]])[-1:]
            if marker in markers:
                self._fail(f"the pages of {path} go round in a circle.", Exit.FAILED)
            markers.append(marker)
        if markers:
            self._fail(f"{path} changed while it was read. Run the import again.", Exit.FAILED)

    def _get(self, service_type: str, path: str, key: str, **query: object) -> _Item | None:
        """The reply, which has that key. None if there is no such path."""
        if (endpoint := self._endpoint(service_type)) is None:
            return None
        url = endpoint + path
        try:
            reply = self._session.get(url, params=query, timeout=_ANSWER_SECONDS, raise_exc=False)
        except exceptions.ClientException as error:
            self._fail_for(error)
        if reply.status_code == HTTPStatus.NOT_FOUND:
            return None
        if reply.status_code in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
            self._fail(f"GET {url} got {reply.status_code}. An import needs an admin's credentials.")
        if not reply.ok:
            self._fail(f"GET {url} got {reply.status_code}: {reply.text[:300]}", Exit.FAILED)
        try:
            content: _Item = reply.json()
            content[key]
        except (ValueError, KeyError, TypeError):
            self._fail(f"what answers at {url} is not OpenStack's API.", Exit.UNREACHABLE)
        return content

    def _endpoint(self, service_type: str) -> str | None:
        if service_type not in self._endpoints:
            try:
                url = self._cloud.get_endpoint(service_type) or self._session.get_endpoint(
                    service_type=service_type,
                    interface=self._cloud.get_interface(service_type),
                    region_name=self._cloud.get_region_name(service_type) or None,
                    skip_discovery=True,
                )
            except exceptions.EndpointNotFound:
                url = None
            except exceptions.ClientException as error:
                self._fail_for(error)
            if url:
                self._endpoints[service_type] = re.sub(r"(/v2(\.0)?)?/*$", "", url)
            elif service_type == _NETWORK:
                self._fail("it has no endpoint for the Networking API.")
            else:  # Baryon serves both APIs at one address
                self._endpoints[service_type] = self._endpoint(_NETWORK)
        return self._endpoints[service_type]

    def _fail_for(self, error: exceptions.ClientException) -> NoReturn:
        if isinstance(error, exceptions.ConnectionError | exceptions.DiscoveryFailure):
            cause = re.sub(r": HTTPS?ConnectionPool\(.*\[Errno -?\d+\] ([\w ]+).*", r": \1", str(error))
            self._fail(f"it cannot be reached: {cause}", Exit.UNREACHABLE)
        self._fail(f"signing in has failed: {error}")

    def _fail(self, cause: str, code: Exit = Exit.WRONG_CALL) -> NoReturn:
        fail(printable(f"cloud {self._name}: {cause}"), code)
