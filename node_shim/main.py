"""baryon-shim"""

import fcntl
import logging
import os
import sys
from pathlib import Path
from threading import Thread
from typing import Annotated, NoReturn

import typer
from pydantic import ValidationError

from node_shim.keeper import Keeper
from node_shim.link import follow
from node_shim.settings import SettingsError, load_settings

_FAILED, _WRONG_CALL = 1, 2

app = typer.Typer(add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)


@app.command()
def run(
    node: Annotated[str | None, typer.Option(metavar="NAME", help="As in `baryon node list`.")] = None,
    controller: Annotated[
        list[str] | None, typer.Option(metavar="HOST:PORT", help="A controller's gRPC address. Repeatable.")
    ] = None,
    config: Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")] = None,
    tls: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Use TLS, with what `baryon pki node` made.")
    ] = None,
) -> None:
    """Run DHCP, DNS, metadata and load balancers on this node. They go on when the shim stops."""
    try:
        settings = load_settings(config, node=node, controllers=controller, tls=tls)
    except ValidationError as error:
        causes = (": ".join([*map(str, each["loc"][:1]), each["msg"]]) for each in error.errors())
        _fail("\n".join(causes).replace("Value error, ", "") + "\nSee: baryon-shim --help", _WRONG_CALL)
    except SettingsError as error:
        _fail(str(error), _WRONG_CALL)
    if os.geteuid() != 0:
        _fail("Only root can make network namespaces. Run baryon-shim as root.", _FAILED)
    os.umask(0o022)  # dnsmasq reads its files as nobody
    try:
        settings.state.mkdir(parents=True, exist_ok=True)
        fcntl.flock(os.open(settings.state, os.O_RDONLY), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        cause = "another shim uses it" if isinstance(error, BlockingIOError) else error.strerror
        _fail(f"{settings.state}: {cause}. Name another folder in the setting `state`.", _FAILED)
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(message)s")
    keeper = Keeper(settings)
    Thread(target=follow, args=(settings, keeper), daemon=True).start()
    keeper.run()


def _fail(message: str, status: int) -> NoReturn:
    print(message, file=sys.stderr)
    raise typer.Exit(status)


def main() -> None:
    app(prog_name="baryon-shim")


if __name__ == "__main__":
    main()
