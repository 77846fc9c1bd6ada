"""baryon token. It works on the database itself, because the first admin has no token to ask with."""

import dataclasses
import os
import socket
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from controller.cli.database import ConfigFile, DatabaseUrl, Found, find_database
from controller.cli.output import AsJson, Exit, fail, print_json, print_table, say, warn

if TYPE_CHECKING:
    from controller.model.token import Token
    from controller.store.store import Store

app = typer.Typer(help="Make, list and revoke the tokens of `serve --auth token`.", no_args_is_help=True)


@app.command()
def create(
    project: Annotated[str, typer.Option(metavar="ID", help="The project that its holder acts in.")],
    role: Annotated[str, typer.Option(metavar="NAME", help="admin, member, reader or service.")] = "member",
    description: Annotated[str, typer.Option(metavar="TEXT", help="Whom or what it is for.")] = "",
    days: Annotated[float | None, typer.Option(metavar="N", help="When it expires (never).")] = None,
    config: ConfigFile = None,
    database: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Make a token and print it. It cannot be shown again."""
    from pydantic import Field

    from controller.api import tokens
    from controller.model.values import Text
    from controller.services.policy import ROLES
    from controller.services.validation import parse

    if role.lower() not in ROLES:
        fail(f"--role: {role!r} is not one of {', '.join(ROLES)}.", Exit.WRONG_CALL)
    with find_database(config, database, create="if named") as found, _store(found, "create") as store:
        token, secret = tokens.issue(
            store,
            parse(Annotated[Text, Field(min_length=1)], project.strip(), "--project"),
            role.lower(),
            parse(Text, description, "--description"),
            parse(Annotated[float, Field(gt=0, le=36500)] | None, days, "--days"),
        )
    if as_json:
        print_json(_shown(token) | {"token": secret})
    else:
        warn(f"Token {token.id}: {token.role} of {token.project_id}. Keep it; it cannot be shown again.")
        say(secret)


@app.command("list")
def list_tokens(config: ConfigFile = None, database: DatabaseUrl = None, as_json: AsJson = False) -> None:
    """Show every token, without its secret."""
    from controller.api import tokens

    with find_database(config, database) as found, _store(found, "list") as store:
        issued = tokens.issued(store)
    if as_json:
        print_json(list(map(_shown, issued)))
        return
    print_table(
        ("ID", "PROJECT", "ROLE", "CREATED", "EXPIRES", "DESCRIPTION"),
        [(t.id, t.project_id, t.role, t.created_at, t.expires_at or "never", t.description) for t in issued],
    )


@app.command()
def revoke(
    id_: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")],
    config: ConfigFile = None,
    database: DatabaseUrl = None,
    as_json: AsJson = False,
) -> None:
    """Revoke a token. Every controller refuses it from the next request on."""
    from controller.api import tokens

    with find_database(config, database) as found, _store(found, "revoke") as store:
        token = tokens.revoke(store, id_)
    if as_json:
        print_json(_shown(token))
    else:
        say(f"Revoked {token.id}: {token.role} of {token.project_id}.")


@contextmanager
def _store(found: Found, command: str) -> Iterator["Store"]:
    """The audit trail names the account that runs the command, and this host."""
    from controller.services.audit import Origin
    from controller.services.caller import Caller
    from controller.store.store import Store

    name = os.environ.get("SUDO_USER") or os.environ.get("USER", "")
    caller = Caller("", frozenset(), user_id=f"uid {os.getuid()}", user_name=name)
    origin = Origin(f"req-{uuid.uuid4()}", f"baryon token {command}", socket.gethostname(), caller=caller)
    with closing(Store(found.url)) as store, origin.recording():
        store.migrate()
        warn(f"Using the database {found.name}.")
        yield store


def _shown(token: "Token") -> dict[str, object]:
    return {name: value for name, value in dataclasses.asdict(token).items() if name != "digest"}
