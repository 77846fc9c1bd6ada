"""baryon serve"""

import gc
from pathlib import Path
from typing import Annotated

import typer

from controller.cli.output import Exit, fail

ConfigFile = Annotated[
    Path | None, typer.Option(metavar="FILE", envvar="BARYON_CONFIG", help="A TOML file of settings.")
]
DatabaseUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="sqlite:///PATH or postgresql://... (SQLite in your state folder)."),
]


def serve(
    config: ConfigFile = None,
    database: DatabaseUrl = None,
    rest: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="The API (127.0.0.1:9696).")] = None,
    grpc: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="gRPC, also for shims (127.0.0.1:9697).")
    ] = None,
    openflow: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where switches connect (127.0.0.1:6653).")
    ] = None,
    shims: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Where shims connect with --tls (127.0.0.1:9698).")
    ] = None,
    auth: Annotated[
        str | None, typer.Option(metavar="MODE", help="token, keystone, or none: all are admins (none).")
    ] = None,
    tls: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use TLS, with what `baryon pki controller` made.")
    ] = None,
    api_only: Annotated[
        bool,
        typer.Option("--api-only", help="Serve only REST and gRPC, beside a controller. Needs PostgreSQL."),
    ] = False,
) -> None:
    """Run the controller. Every setting also has a TOML key and a BARYON_* variable."""
    from controller.settings import SettingsError, load_settings

    try:
        settings = load_settings(
            config,
            database=database,
            rest=rest,
            grpc=grpc,
            openflow=openflow,
            shims=shims,
            auth=auth,
            tls=tls,
            api_only=api_only or None,
        )
    except SettingsError as error:
        fail(str(error), Exit.WRONG_CALL)

    gc.disable()  # importing makes much to look through, and next to no garbage
    from controller import server

    gc.freeze()
    gc.enable()
    try:
        server.serve(settings)
    except SettingsError as error:
        fail(str(error), Exit.WRONG_CALL)
    except server.ServerError as error:
        fail(str(error), Exit.FAILED)
