"""Requests that can be both asked about and sent."""

from typing import NamedTuple


class Change(NamedTuple):
    method: str
    path: str
    body: dict | None = None
    makes: str | None = None

    @classmethod
    def create(cls, kind, makes=None, **fields):
        return cls("POST", _collection(kind), {kind: fields}, makes)

    @classmethod
    def update(cls, kind, id_, **fields):
        return cls("PUT", f"{_collection(kind)}/{id_}", {kind: fields})

    @classmethod
    def delete(cls, kind, id_):
        return cls("DELETE", f"{_collection(kind)}/{id_}")

    def send(self, http, headers=None):
        return http.request(self.method, self.path, json=self.body, headers=headers)


def what_if(http, *changes, listen=0, headers=None):
    body = {"requests": [each._asdict() for each in changes], "listen": listen}
    return Change("POST", "/baryon/v1/what-if", body).send(http, headers)


def _collection(kind):
    return f"/v2.0/{kind.replace('_', '-')}s"
