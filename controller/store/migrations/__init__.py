"""The history of the schema, run by Alembic. Each plugin has a history of its own, after the core's.

Alembic is slow to load, and a start on a current database does without it.
"""

from pathlib import Path
from typing import TYPE_CHECKING

import sqlalchemy as sa

from controller.installed import folder_of, installed

if TYPE_CHECKING:
    from alembic.config import Config

FOLDER = Path(__file__).parent
CORE = ""
VERSION_TABLE = "alembic_version"


class UnknownVersion(Exception):
    """The database, or the version that was asked for, is from a later release."""


def versions_folder(plugin: str) -> Path:
    return folder_of(plugin) / "migrations" if plugin else FOLDER / "versions"


def version_table(plugin: str) -> str:
    return f"{VERSION_TABLE}_{plugin}" if plugin else VERSION_TABLE


def histories() -> list[str]:
    """A plugin that is off has its tables too, so that switching it on needs no upgrade."""
    return [CORE, *(plugin for plugin in installed() if versions_folder(plugin).is_dir())]


def configuration(connection: sa.Connection, plugin: str = CORE) -> "Config":
    from alembic.config import Config

    config = Config(attributes={"connection": connection, "plugin": plugin})
    config.set_main_option("path_separator", "newline")
    for option, folder in (("script_location", FOLDER), ("version_locations", versions_folder(plugin))):
        config.set_main_option(option, str(folder).replace("%", "%%"))
    return config


def current(connection: sa.Connection, plugin: str = CORE) -> str | None:
    if not sa.inspect(connection).has_table(table := version_table(plugin)):
        return None
    return connection.scalar(sa.select(sa.column("version_num", sa.Text)).select_from(sa.table(table)))


def describe(connection: sa.Connection) -> str | None:
    """Such as `0002, metering 0001`."""
    versions = {plugin: current(connection, plugin) for plugin in histories()}
    return ", ".join(f"{plugin} {at}".strip() for plugin, at in versions.items() if at) or None


def upgrade(connection: sa.Connection, version: str = "head") -> None:
    """Any version but the head is the core's alone."""
    for plugin in histories() if version == "head" else [CORE]:
        if version != "head" or not _is_current(connection, plugin):
            _upgrade(connection, plugin, version)


def _is_current(connection: sa.Connection, plugin: str) -> bool:
    """Migrations are numbered from 0001, so the newest has their count for its number."""
    return current(connection, plugin) == f"{len(list(versions_folder(plugin).glob('[0-9]*.py'))):04}"


def _upgrade(connection: sa.Connection, plugin: str, version: str) -> None:
    from alembic import command
    from alembic.util import CommandError

    try:
        command.upgrade(configuration(connection, plugin), version)
    except CommandError as error:
        raise UnknownVersion(error) from error
