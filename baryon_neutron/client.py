"""Baryon's REST API."""

import json
import time
from collections.abc import Sequence
from typing import Any

from keystoneauth1.exceptions import ClientException, Unauthorized
from keystoneauth1.session import Session

ROOT = "/baryon/v1/neutron"
# After a failure, calls fail at once for this long, so that Neutron's requests do not each wait.
_REST_SECONDS = 2.0


class Unreachable(Exception):
    pass


class Refused(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Client:
    """Any controller of a pair answers, so it stays with one until that fails."""

    def __init__(self, session: Session, urls: Sequence[str]) -> None:
        self._session, self._urls = session, [url.strip().rstrip("/") for url in urls]
        self._failure = 0.0, ""

    def call(self, verb: str, path: str, body: object = None, **query: object) -> Any:
        if time.monotonic() < self._failure[0]:
            raise Unreachable(self._failure[1])
        data = None if body is None else json.dumps(body, default=str)  # Neutron has objects for addresses
        causes = []
        for url in (urls := self._urls):
            try:
                reply = self._session.request(
                    url + path,
                    verb,
                    data=data,
                    params=query,
                    headers={"Content-Type": "application/json"},
                    authenticated=self._session.auth is not None,
                    raise_exc=False,
                    log=False,
                )
                content = reply.json() if reply.content else None
                message = "" if reply.ok else content["NeutronError"]["message"]  # type: ignore[index]
            except Unauthorized:  # only getting a token raises it
                causes.append("Keystone refuses the account in [baryon].")
                break
            except ClientException as error:
                causes.append(f"{url}: {error}")
                continue
            except (ValueError, LookupError, TypeError):
                causes.append(f"{url}: what answers there is not Baryon's REST API.")
                continue
            if reply.status_code in (401, 403):
                causes.append(f"{url} refuses the account in [baryon]: {message}")
            elif reply.status_code > 500 or reply.status_code == 429:  # a 500 is this request's
                causes.append(f"{url}: {message}")
            elif reply.status_code in (404, 405) and path.startswith(ROOT) and "Network" not in message:
                causes.append(f"{url}: it lacks follow_neutron = true, or this is not the root of its API.")
            else:
                self._urls = [url, *(each for each in urls if each != url)]
                if message:
                    raise Refused(reply.status_code, message)
                return content
        self._failure = time.monotonic() + _REST_SECONDS, f"Baryon cannot be used. {' '.join(causes)}"
        raise Unreachable(self._failure[1])
