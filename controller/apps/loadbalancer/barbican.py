"""Reads certificates from Barbican. Keys pass through memory only, and no message quotes a reply."""

import base64
import json
import logging
import subprocess
import sys
import time
from collections.abc import Collection
from functools import cache
from http import HTTPStatus
from pathlib import Path
from typing import Any

from keystoneauth1.adapter import Adapter
from keystoneauth1.exceptions import ClientException, EndpointNotFound

from controller.apps.loadbalancer.values_tls import SecretName
from controller.credentials import catalog_api
from controller.model.errors import Unavailable
from controller.settings import SettingsError

log = logging.getLogger(__name__)

_ADMITTING_SECONDS = 60
_PARTS = ("certificate", "private_key", "private_key_passphrase", "intermediates")


class Unusable(Exception):
    """Its message is fit for the secret's user."""


class _Denied(Unusable):
    pass


def admit(names: Collection[SecretName], token: str) -> None:
    """Check that the holder of the token can read each, and let Baryon's own account read it too.

    That is how a leader gets it again after a restart. With no token, the account itself is the caller.
    """
    deadline = time.monotonic() + _ADMITTING_SECONDS
    for name in names:
        if time.monotonic() > deadline:
            raise Unavailable("Barbican is too slow for so many certificates. Send fewer at once.")
        read(name, token)
        if token:
            _share(f"{name.collection}/{name.id}", token)
            for path in _parts(name, token).values() if name.collection == "containers" else ():
                _share(path, token)


def read(name: SecretName, token: str = "") -> str:
    """As PEM. Raises Unusable or Unavailable, and blocks."""
    payloads = {
        part: base64.b64encode(_payload(path, token)).decode() for part, path in _parts(name, token).items()
    }
    command = (sys.executable, "-P", str(Path(__file__).with_name("pem.py")), name.role)
    done = subprocess.run(command, input=json.dumps(payloads), capture_output=True, text=True)
    if done.returncode:
        raise Unusable(f"{name.id} cannot be used: {done.stdout or 'it takes too long to open'}")
    return done.stdout


def _parts(name: SecretName, token: str) -> dict[str, str]:
    """The paths of its secrets, as pem.py names them."""
    if name.collection == "secrets":
        return {"": f"secrets/{name.id}"}
    listed = _call("GET", f"containers/{name.id}", token).json().get("secret_refs", ())
    return {
        each["name"]: f"secrets/{SecretName.of('', each['secret_ref']).id}"
        for each in listed
        if each.get("name") in _PARTS
    }


def _payload(path: str, token: str) -> bytes:
    stored_as = _call("GET", path, token).json().get("content_types", {}).get("default")
    if not stored_as:
        raise Unusable(f"{path} has no payload")
    return bytes(_call("GET", f"{path}/payload", token, accept=stored_as).content)


def _share(path: str, token: str) -> None:
    try:
        _payload(path, "") if path.startswith("secrets") else _call("GET", path, "")
    except _Denied:
        rights = _call("GET", f"{path}/acl", token).json()["read"]
        users = [*rights.get("users", ()), _api().get_user_id()]
        wanted = {"users": users, "project-access": rights["project-access"]}
        _call("PUT", f"{path}/acl", token, json={"read": wanted})


@cache
def _api() -> Adapter:
    return catalog_api("key-manager", "TLS on load balancers")


def _call(verb: str, path: str, token: str, accept: str = "application/json", **body: Any) -> Any:
    headers = {"Accept": accept} | ({"X-Auth-Token": token} if token else {})
    try:
        api = _api()
        url = f"{str(api.get_endpoint(skip_discovery=True)).rstrip('/').removesuffix('/v1')}/v1/{path}"
        # Not logged, because the session's debug output has the bodies.
        reply = api.session.request(
            url, verb, headers=headers, authenticated=not token, raise_exc=False, log=False, **body
        )
    except (SettingsError, EndpointNotFound) as error:
        log.warning("Barbican cannot be used: %s", error)
        raise Unusable("this cloud has no Barbican that Baryon knows of. Ask its operator") from None
    except ClientException as error:
        log.warning("Barbican does not answer: %s", error)
        raise Unavailable("Barbican does not answer; the controller's log has the cause.") from None
    if reply.ok:
        return reply
    if reply.status_code >= HTTPStatus.INTERNAL_SERVER_ERROR:
        raise Unavailable(f"Barbican answers {reply.status_code} for {path}.")
    who = "you" if token else "Baryon's account"
    raise _Denied(f"Barbican answers {reply.status_code} to {verb} {path} by {who}")
