"""The history of the schema, run by Alembic. Each plugin has a history of its own, after the core's."""

from pathlib import Path

import sqlalchemy as sa
from alembic import command
from alembic.config import Config
from alembic.runtime.migration import MigrationContext

from controller.installed import folder_of, installed

FOLDER = Path(__file__).parent
CORE = ""
VERSION_TABLE = "alembic_version"


def versions_folder(plugin: str) -> Path:
    return folder_of(plugin) / "migrations" if plugin else FOLDER / "versions"


def version_table(plugin: str) -> str:
    return f"{VERSION_TABLE}_{plugin}" if plugin else VERSION_TABLE


def histories() -> list[str]:
    """A plugin that is off has its tables too, so that switching it on needs no upgrade."""
    return [CORE, *(plugin for plugin in installed() if versions_folder(plugin).is_dir())]


def configuration(connection: sa.Connection, plugin: str = CORE) -> Config:
    config = Config(attributes={"connection": connection, "plugin": plugin})
    config.set_main_option("path_separator", "newline")
    for option, folder in (("script_location", FOLDER), ("version_locations", versions_folder(plugin))):
        config.set_main_option(option, str(folder).replace("%", "%%"))
    return config


def current(connection: sa.Connection, plugin: str = CORE) -> str | None:
    options = {"version_table": version_table(plugin)}
    return MigrationContext.configure(connection, opts=options).get_current_revision()


def describe(connection: sa.Connection) -> str | None:
    """Such as `0002, metering 0001`."""
    versions = {plugin: current(connection, plugin) for plugin in histories()}
    return ", ".join(f"{plugin} {at}".strip() for plugin, at in versions.items() if at) or None


def upgrade(connection: sa.Connection, version: str = "head") -> None:
    """Any version but the head is the core's alone."""
    for plugin in histories() if version == "head" else [CORE]:
        command.upgrade(configuration(connection, plugin), version)
