"""What earlier imports have brought, so that the next one finds what the source has changed since."""

import hashlib

import sqlalchemy as sa

from controller.services.validation import Values
from controller.store.tables import imports
from controller.store.transaction import Transaction

_Key = tuple[str, str]


def digest(values: Values) -> str:
    return hashlib.blake2b(ascii(sorted(values.items())).encode(), digest_size=16).hexdigest()


class Ledger:
    """Entries are by step and id. Nothing is stored until `save`."""

    def __init__(self, tx: Transaction, source: str) -> None:
        self._tx, self._source = tx, source
        self._stored = {
            (row.step, row.id): (row.source, row.digest) for row in tx.execute(sa.select(imports))
        }
        self._entries: dict[_Key, tuple[str, str]] = dict(self._stored)
        self.was_empty = not self._stored

    def get(self, step: str, id_: str) -> str | None:
        return self._entries.get((step, id_), (None, None))[1]

    def brought(self, step: str) -> set[str]:
        return {id_ for name, id_ in self._entries if name == step}

    def from_this_source(self, step: str) -> set[str]:
        return {
            key[1] for key, (source, _) in self._entries.items() if (key[0], source) == (step, self._source)
        }

    def note(self, step: str, id_: str, digest: str = "") -> None:
        self._entries[step, id_] = (self._source, digest)

    def forget(self, step: str, id_: str) -> None:
        self._entries.pop((step, id_), None)

    def save(self) -> None:
        if outdated := self._stored.items() - self._entries.items():
            which = (imports.c.step == sa.bindparam("of")) & (imports.c.id == sa.bindparam("which"))
            keys = [{"of": step, "which": id_} for (step, id_), _ in outdated]
            self._tx.execute(sa.delete(imports).where(which), keys)
        if new := self._entries.items() - self._stored.items():
            rows = [dict(zip(imports.c.keys(), (*key, *entry), strict=True)) for key, entry in new]
            self._tx.execute(sa.insert(imports), rows)
