"""Asks Keystone whose a token is."""

import logging
import threading
import time
from http import HTTPStatus

from cachetools import TLRUCache
from keystoneauth1.access import AccessInfo, create
from keystoneauth1.exceptions import ClientException
from keystoneauth1.plugin import AUTH_INTERFACE

from controller.credentials import service_session
from controller.model.errors import Forbidden, Unauthenticated, Unavailable
from controller.services.caller import ROLES, Caller

log = logging.getLogger(__name__)

_CACHED_TOKENS = 10_000


class Keystone:
    def __init__(self, cache_seconds: float) -> None:
        self._session = service_session()
        auth_url = str(self._session.get_endpoint(interface=AUTH_INTERFACE))
        self._url = auth_url.rstrip("/").removesuffix("/v3") + "/v3/auth/tokens?nocatalog"
        self._lock = threading.Lock()
        # Each caller comes with the moment when its token expires.
        self._cache: TLRUCache[str, tuple[Caller, float]] = TLRUCache(
            _CACHED_TOKENS, lambda _, entry, now: min(now + cache_seconds, entry[1]), time.time
        )

    def remembered(self, token: str) -> Caller | None:
        with self._lock:
            entry = self._cache.get(token)
        return entry[0] if entry else None

    def holder(self, token: str) -> Caller:
        """This blocks."""
        access = self._validate(token)
        if not (access.project_id and access.expires):
            raise Forbidden("The token is not scoped to a project. Sign in again, naming one.")
        roles = frozenset(role.lower() for role in access.role_names or ()) & frozenset(ROLES)
        if not roles:
            raise Forbidden(f"You need one of these roles in the project: {', '.join(ROLES)}.")
        caller = Caller(access.project_id, roles)
        with self._lock:
            self._cache[token] = caller, access.expires.timestamp()
        return caller

    def _validate(self, token: str) -> AccessInfo:
        try:
            # Not logged, because the session's debug output would show what identifies the token.
            reply = self._session.get(
                self._url, headers={"X-Subject-Token": token}, raise_exc=False, log=False
            )
            if reply.status_code == HTTPStatus.OK:
                return create(body=reply.json())
            # Keystone's 404 for a token comes with its JSON error; a proxy's or a wrong URL's does not.
            if reply.status_code == HTTPStatus.NOT_FOUND and "error" in reply.json():
                raise Unauthenticated("Keystone does not accept the token. Sign in again.")
            cause = f"it answered {reply.status_code}. Baryon's account needs the role service or admin"
        except (ClientException, ValueError) as error:
            cause = str(error)
        log.warning("Keystone at %s cannot check tokens: %s", self._url.partition("/v3/")[0], cause)
        raise Unavailable("Keystone cannot check tokens; the controller's log has the cause. Try again.")
