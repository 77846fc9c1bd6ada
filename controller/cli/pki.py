"""baryon pki"""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from controller.cli.output import Exit, fail, say

app = typer.Typer(help="Make the certificates of controllers, switches and shims.", no_args_is_help=True)

_DAYS = 5 * 365
_DISTRIBUTE = "To shut it out, copy {} into each controller's tls folder, and restart them."

_Folder = Annotated[
    Path, typer.Option(metavar="DIR", envvar="BARYON_PKI", help="Where the authorities are kept.")
]
_Days = Annotated[int, typer.Option(metavar="N", min=1, max=7000, help="How long it is valid.")]
_Replace = Annotated[bool, typer.Option("--replace", help="Issue it again, with a new key.")]


@app.command()
def init(folder: _Folder = Path("pki")) -> None:
    """Make two authorities: one signs controllers, the other nodes."""
    from controller import pki

    with _explained():
        pki.create_authorities(folder)
    say(f"Made the authorities. Clients of the API trust {pki.authority(folder, 'controllers')}")


@app.command()
def controller(
    name: Annotated[str, typer.Argument(metavar="NAME")],
    addresses: Annotated[
        list[str],
        typer.Option("--address", metavar="HOST", help="What clients and shims connect to. Repeat for more."),
    ],
    folder: _Folder = Path("pki"),
    days: _Days = _DAYS,
    replace: _Replace = False,
) -> None:
    """Make a controller's key and certificate."""
    from controller import pki

    with _explained():
        made = pki.issue(folder, "controllers", name, addresses, days, replace)
    say(f"Made {made}. Copy it to the controller, and start that with: baryon serve --tls DIR")


@app.command()
def node(
    name: Annotated[str, typer.Argument(metavar="NAME", help="As given to `baryon node add`.")],
    folder: _Folder = Path("pki"),
    days: _Days = _DAYS,
    replace: Annotated[
        bool, typer.Option("--replace", help="Issue it again, with a new key, and revoke the old one.")
    ] = False,
) -> None:
    """Make the key and certificate of a node's Open vSwitch and shim."""
    from controller import pki

    with _explained():
        made = pki.issue(folder, "nodes", name, (), days, replace)
    say(f"Made {made}. Copy it to {name}, and there: ovs-vsctl set-ssl DIR/key.pem DIR/cert.pem DIR/ca.pem")
    if replace and pki.revocation_list(folder).exists():
        say(f"Its old certificate still works. {_DISTRIBUTE.format(pki.revocation_list(folder))}")


@app.command()
def revoke(name: Annotated[str, typer.Argument(metavar="NODE")], folder: _Folder = Path("pki")) -> None:
    """Revoke a node's certificate, and issue no other."""
    from controller import pki

    with _explained():
        pki.revoke(folder, name)
    say(f"Listed {name}'s certificate, which still works. {_DISTRIBUTE.format(pki.revocation_list(folder))}")


@contextmanager
def _explained() -> Iterator[None]:
    from controller.pki import PkiError

    try:
        yield
    except PkiError as error:
        fail(str(error), Exit.WRONG_CALL)
    except OSError as error:
        fail(f"{error.filename}: {error.strerror}. Name another folder with --folder DIR", Exit.FAILED)
