"""Keeps a controller from planning without a plugin that is in use, which would take its flows away."""

from collections.abc import Collection

import sqlalchemy as sa

from controller.model.record import Record
from controller.settings import SettingsError
from controller.store.migrations import VERSION_TABLE
from controller.store.store import Changes, Store
from controller.store.tables import metadata


class PluginCheckingStore(Store):
    """A plugin that is off may not even be installed, so it is known only by its tables.

    It is in use while a row of them refers to a core resource. The other controller of a pair may write
    one at any time, so every read that the engine makes is checked before it is returned.
    """

    def __init__(self, url: str, plugins: Collection[str]) -> None:
        super().__init__(url)
        self._on = set(plugins)
        self._off: list[str] = []
        self._references: list[tuple[str, str, str]] = []

    def migrate(self) -> None:
        super().migrate()
        with self._database.connect() as connection:
            schema, prefix = sa.inspect(connection), f"{VERSION_TABLE}_"
            tables = schema.get_table_names()
            self._off = sorted(
                {name.removeprefix(prefix) for name in tables if name.startswith(prefix)} - self._on
            )
            self._references = [
                (table, key["constrained_columns"][0], key["referred_table"])
                for table in tables
                if self._off and table not in metadata.tables
                for key in schema.get_foreign_keys(table)
                if key["referred_table"] in metadata.tables
            ]
        self._check()

    def snapshot(self) -> Changes:
        changes = super().snapshot()
        self._check()
        return changes

    def changes_since(self, revision: int, but: Collection[type[Record]] = ()) -> Changes | None:
        changes = super().changes_since(revision, but)
        if changes and changes.revision != revision:
            self._check()
        return changes

    def _check(self) -> None:
        for table, name, referred in self._references:
            column: sa.ColumnClause[str] = sa.column(name)
            attached = sa.select(column).select_from(sa.table(table)).where(column.is_not(None)).limit(1)
            with self._database.connect() as connection:
                if id_ := connection.scalar(attached):
                    raise SettingsError(
                        f"plugins: one that is off ({', '.join(self._off)}) is in use, and would not act: "
                        f"{id_}, one of the {referred}, is attached to it (in {table}). Switch it on, and "
                        "detach its resources first. To go on all the same, set "
                        "allow_disabled_plugins_in_use"
                    )
