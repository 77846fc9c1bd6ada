"""Asks Keystone whose a token is."""

import logging
import threading
import time
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any

from cachetools import TTLCache
from keystoneauth1.access import create
from keystoneauth1.exceptions import ClientException, Unauthorized
from keystoneauth1.plugin import AUTH_INTERFACE

from controller.api.access_rules import AccessRules
from controller.credentials import service_session
from controller.model.errors import Forbidden, Unauthenticated, Unavailable
from controller.services.caller import Caller
from controller.services.policy import ROLES, SERVICE_API

log = logging.getLogger(__name__)

_CACHED_TOKENS = 10_000


@dataclass(frozen=True)
class Grant:
    """What Keystone says of a token."""

    # Empty unless the token is scoped to a project.
    project_id: str
    roles: frozenset[str]
    expires: float
    access_rules: AccessRules | None
    user_id: str = ""
    user_name: str = ""

    def caller(self, request: tuple[str, ...] | None, *, vouched: bool) -> Caller:
        """A service may finish what a user began, whatever the token's age and access rules."""
        if not vouched and self.expires <= time.time():
            raise Unauthenticated("The token has expired. Sign in again.")
        if not vouched and self.access_rules and not (request and self.access_rules.allow(*request)):
            raise Unauthenticated("The access rules of the application credential do not allow this request.")
        if not self.project_id:
            raise Forbidden("The token is not scoped to a project. Sign in again, naming one.")
        if not self.roles:
            raise Forbidden(f"You need one of these roles in the project: {', '.join(ROLES)}.")
        return self.holder

    @property
    def holder(self) -> Caller:
        return Caller(self.project_id, self.roles, user_id=self.user_id, user_name=self.user_name)

    @property
    def vouches(self) -> bool:
        return self.holder.may(SERVICE_API) and self.expires > time.time()


class Keystone:
    def __init__(self, cache_seconds: float) -> None:
        self._session = service_session()
        auth_url = str(self._session.get_endpoint(interface=AUTH_INTERFACE))
        self._url = auth_url.rstrip("/").removesuffix("/v3") + "/v3/auth/tokens?nocatalog"
        self._lock = threading.Lock()
        self._cache: TTLCache[str, Grant] = TTLCache(_CACHED_TOKENS, cache_seconds)

    def remembered(self, token: str) -> Grant | None:
        with self._lock:
            return self._cache.get(token)

    def look_up(self, token: str, allow_expired: bool) -> Grant:
        """This blocks."""
        body = self._validate(token, allow_expired)
        access, credential = create(body=body), body["token"].get("application_credential", {})
        rules, user = credential.get("access_rules"), body["token"].get("user", {})
        grant = Grant(
            project_id=access.project_id or "",
            roles=frozenset(role.lower() for role in access.role_names or ()) & frozenset(ROLES),
            expires=access.expires.timestamp() if access.expires else 0,
            access_rules=None if rules is None else AccessRules(rules),
            user_id=user.get("id", ""),
            user_name=user.get("name", ""),
        )
        with self._lock:
            self._cache[token] = grant
        return grant

    def sign_in(self, user: object, project: object) -> str:
        """A token for a user's password. This blocks."""
        proof = {"methods": ["password"], "password": {"user": user}}
        body = {"auth": {"identity": proof, "scope": {"project": project}}}
        try:
            reply = self._session.post(self._url, json=body, authenticated=False, raise_exc=False, log=False)
            if reply.status_code == HTTPStatus.CREATED and (token := reply.headers.get("X-Subject-Token")):
                return token
            if reply.status_code in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
                raise Unauthenticated("Keystone does not accept this user and password for this project.")
            cause = f"it answered {reply.status_code}"
        except ClientException as error:
            cause = str(error)
        log.warning("Keystone at %s cannot sign users in: %s", self._url.partition("/v3/")[0], cause)
        raise Unavailable("Keystone cannot sign you in; the controller's log has the cause. Try again.")

    def _validate(self, token: str, allow_expired: bool) -> Any:
        url = self._url + ("&allow_expired=1" if allow_expired else "")
        # Keystone refuses a token that has access rules to whoever does not promise to enforce them.
        headers = {"X-Subject-Token": token, "OpenStack-Identity-Access-Rules": "1"}
        try:
            # Not logged, because the session's debug output would show what identifies the token.
            reply = self._session.get(url, headers=headers, raise_exc=False, log=False)
            if reply.status_code == HTTPStatus.OK:
                return reply.json()
            # Keystone's 404 for a token comes with its JSON error; a proxy's or a wrong URL's does not.
            if reply.status_code == HTTPStatus.NOT_FOUND and "error" in reply.json():
                raise Unauthenticated("Keystone does not accept the token. Sign in again.")
            cause = f"it answered {reply.status_code}. Baryon's account needs the role service or admin"
        except Unauthorized:
            cause = "it refuses Baryon's own account. Check the OS_* settings"
        except (ClientException, ValueError) as error:
            cause = str(error)
        log.warning("Keystone at %s cannot check tokens: %s", self._url.partition("/v3/")[0], cause)
        raise Unavailable("Keystone cannot check tokens; the controller's log has the cause. Try again.")
