"""baryon db. It works on the database itself, so it needs no running controller."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from controller.cli.output import AsJson, Exit, fail, print_json, say
from controller.cli.serve import ConfigFile, DatabaseUrl

app = typer.Typer(help="Back up, restore and upgrade the database.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(metavar="FILE")]


@app.command()
def backup(
    file: File, config: ConfigFile = None, database: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """Copy the database to a new file, while controllers run. Example: baryon db backup monday.db"""
    from controller.store import transfer

    with _url(config, database) as url:
        rows = transfer.back_up(url, file)
    _report(as_json, f"Wrote {rows} rows to {file}.", rows=rows)


@app.command()
def restore(
    file: File,
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite the cloud that is there.")] = False,
    config: ConfigFile = None,
    database: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Fill a database from a backup, or from a SQLite database. Example: baryon db restore monday.db"""
    from controller.store import transfer

    with _url(config, database) as url:
        rows = transfer.restore(file, url, replace)
    _report(as_json, f"Restored {rows} rows from {file}.", rows=rows)


@app.command()
def upgrade(config: ConfigFile = None, database: DatabaseUrl = None, as_json: AsJson = False) -> None:
    """Create or upgrade the schema, as a controller does when it starts. Example: baryon db upgrade"""
    from controller.store import transfer

    with _url(config, database) as url:
        before, after = transfer.upgrade(url)
    _report(
        as_json,
        f"The schema {'was already' if before == after else 'is now'} at {after}.",
        before=before,
        after=after,
    )


@contextmanager
def _url(config: Path | None, database: str | None) -> Iterator[str]:
    from controller.settings import SettingsError, load_settings
    from controller.store.errors import StoreUnavailable
    from controller.store.transfer import TransferError

    try:
        yield load_settings(config, database=database).database
    except SettingsError as error:
        fail(str(error), Exit.WRONG_CALL)
    except (StoreUnavailable, TransferError) as error:
        fail(str(error), Exit.FAILED)


def _report(as_json: bool, sentence: str, **facts: object) -> None:
    if as_json:
        print_json(facts)
    else:
        say(sentence)
