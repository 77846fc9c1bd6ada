"""baryon db. It works on the database itself, so it needs no running controller."""

from pathlib import Path
from typing import Annotated

import typer

from controller.cli.database import ConfigFile, DatabaseUrl, find_database
from controller.cli.output import AsJson, print_json, say

app = typer.Typer(help="Back up, restore and upgrade the database.", no_args_is_help=True)

File = Annotated[Path, typer.Argument(metavar="FILE")]


@app.command()
def backup(
    file: File, config: ConfigFile = None, database: DatabaseUrl = None, as_json: AsJson = False
) -> None:
    """Copy the database to a new file, while controllers run. Example: baryon db backup monday.db"""
    from controller.store import transfer

    with find_database(config, database) as found:
        rows = transfer.back_up(found.url, file)
    _report(as_json, [f"Wrote {rows} rows from {found.name} to {file}."], rows=rows, database=found.name)


@app.command()
def restore(
    file: File,
    replace: Annotated[
        bool, typer.Option("--replace", help="Overwrite the cloud that is there, keeping a backup of it.")
    ] = False,
    keep: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="That backup (beside a SQLite database, or else beside FILE)."),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Even if it is another cloud than the backup's, and has nodes.")
    ] = False,
    config: ConfigFile = None,
    database: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Fill a database from a backup, or from a SQLite database. Example: baryon db restore monday.db

    The cloud's own database keeps its nodes and tokens. Any other becomes a copy: see `baryon db take-over`.
    """
    from controller.store import transfer

    with find_database(config, database, create="always") as found:
        done = transfer.restore(file, found.url, replace, force, keep)
    lines = [f"Restored {done.rows} rows from {file} to {found.name}."]
    if done.kept:
        lines.append(f"What it held is kept in {done.kept}.")
    if done.is_copy:
        lines.append("It is a copy, whose controllers leave the nodes alone until: baryon db take-over")
    kept = done.kept and str(done.kept)
    _report(as_json, lines, rows=done.rows, database=found.name, kept=kept, copy=done.is_copy)


@app.command("take-over")
def take_over(
    keep_tokens: Annotated[
        bool | None,
        typer.Option("--keep-tokens/--revoke-tokens", help="A copy may have tokens that were revoked since."),
    ] = None,
    config: ConfigFile = None,
    database: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Have a copy's controllers take the nodes from the original's. Example: baryon db take-over"""
    from controller.store import transfer

    with find_database(config, database) as found:
        transfer.take_over(found.url, keep_tokens)
    _report(as_json, [f"The controllers on {found.name} manage the nodes from now on."], database=found.name)


@app.command()
def upgrade(config: ConfigFile = None, database: DatabaseUrl = None, as_json: AsJson = False) -> None:
    """Create or upgrade the schema, as a controller does when it starts. Example: baryon db upgrade"""
    from controller.store import transfer

    with find_database(config, database, create="if named") as found:
        before, after = transfer.upgrade(found.url)
    line = f"The schema of {found.name} {'was already' if before == after else 'is now'} at {after}."
    _report(as_json, [line], before=before, after=after, database=found.name)


def _report(as_json: bool, lines: list[str], **facts: object) -> None:
    if as_json:
        print_json(facts)
    else:
        for line in lines:
            say(line)
