"""Finds the database that `baryon db` and `baryon token` work on."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

import typer

from controller.cli.output import Exit, fail, warn

INSTALLED_SETTINGS = Path("/etc/baryon/baryon.toml")

ConfigFile = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE", envvar="BARYON_CONFIG", help=f"The controller's settings ({INSTALLED_SETTINGS})."
    ),
]
DatabaseUrl = Annotated[
    str | None, typer.Option(metavar="URL", help="sqlite:///PATH or postgresql://... (as in the settings).")
]


@dataclass(frozen=True)
class Found:
    url: str
    name: str


@contextmanager
def find_database(
    config: Path | None, database: str | None, create: Literal["never", "if named", "always"] = "never"
) -> Iterator[Found]:
    """Also turns what goes wrong in the block into the command's exit."""
    from controller.model.errors import Refusal
    from controller.settings import SettingsError, load_settings
    from controller.store.database import name_of
    from controller.store.errors import StoreUnavailable
    from controller.store.transfer import TransferError, exists

    if not (config or database or os.environ.get("BARYON_DATABASE")) and _is_installed():
        config = INSTALLED_SETTINGS
    try:
        settings = load_settings(config, database=database)
        found = Found(settings.database, name_of(settings.database))
        if create != "always" and not exists(found.url):
            if create == "never" or not (config or "database" in settings.model_fields_set):
                fail(
                    f"There is no database of Baryon's at {found.name}. Name the controller's with "
                    "--config FILE or --database URL. To make one, restore a backup or start the controller.",
                    Exit.FAILED,
                )
            warn(f"Making a new, empty database at {found.name}.")
        yield found
    except (SettingsError, Refusal) as error:
        fail(str(error), Exit.WRONG_CALL)
    except (StoreUnavailable, TransferError) as error:
        fail(str(error), Exit.FAILED)


def _is_installed() -> bool:
    """Settings that this user may not see are still the controller's."""
    try:
        return INSTALLED_SETTINGS.exists()
    except PermissionError:
        return True
