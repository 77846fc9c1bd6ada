"""What ExaBGP is told, and what it answers. No text of a user's reaches it but a password, in Base64."""

import json
import os
import pwd
import re
import sys
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from zlib import crc32

from os_ken.lib.packet.bgp import BGPNotification

from baryon_plugins.bgp.settings import BgpSettings
from controller.settings import Settings

COMMAND = (sys.executable, "-P", "-m", "exabgp", "server")
HEARTBEAT, WITHDRAW_ALL = "#", "clear adj-rib out"
DONE, REFUSED = "done", "error"
ESTABLISHED = "established"

_RELAY = Path(__file__).with_name("relay.py")
_HOLD_SECONDS = 40
_NOTIFICATION = re.compile(r"notification (sent|received) \((\d+),(\d+)\)")


@dataclass(frozen=True, slots=True)
class Peering:
    """All that one session is made of."""

    speaker_id: str
    local_as: int
    ip_version: int
    address: str
    remote_as: int
    password: str | None = field(repr=False)


def environment() -> dict[str, str]:
    ours = {name: value for name, value in os.environ.items() if not name.lower().startswith("exabgp")}
    # Started by root, it would become a user who may not be able to read the relay.
    user = {} if os.getuid() else {"exabgp_daemon_user": pwd.getpwuid(0).pw_name}
    return (
        ours | user | {"EXABGP_ENVFILE": os.devnull, "exabgp_api_cli": "false", "exabgp_log_level": "ERROR"}
    )


def configuration(settings: Settings, peering: Peering, routes: Mapping[str, str]) -> str:
    """The first routes are in it, so that End-of-RIB follows them all and a peer drops none."""
    own = settings.of(BgpSettings)
    made_up = crc32(f"{peering.speaker_id} {settings.openflow_target}".encode()).to_bytes(4)[1:]
    paths = (json.dumps(str(each), ensure_ascii=False) for each in (sys.executable, _RELAY))
    password = peering.password and b64encode(peering.password.encode()).decode()
    lines = (
        "process relay {",
        "run {} -I -S {} {};".format(*paths, own.silence_seconds),
        "encoder json;",
        "}",
        f"neighbor {peering.address} {{",
        f"router-id {own.router_id or '10.{}.{}.{}'.format(*made_up)};",
        "local-address auto;",
        f"local-as {peering.local_as};",
        f"peer-as {peering.remote_as};",
        f"hold-time {_HOLD_SECONDS};",
        "adj-rib-in false;",
        "adj-rib-out true;",
        *((f'md5-password "{password}";', "md5-base64 true;") if password else ()),
        f"family {{ ipv{peering.ip_version} unicast; }}",
        f"capability {{ route-refresh enable; graceful-restart {own.restart_seconds or 'disable'}; }}",
        "api { processes [ relay ]; neighbor-changes; }",
        "static {",
        *(f"route {destination} next-hop {next_hop};" for destination, next_hop in routes.items()),
        "}",
        "}",
    )
    return "\n".join(lines) + "\n"


def route_command(destination: str, next_hop: str, announce: bool) -> str:
    return f"{'announce' if announce else 'withdraw'} route {destination} next-hop {next_hop}"


def session_state(event: str) -> str | None:
    """`ESTABLISHED`, or why the session has ended. None if the event says neither."""
    neighbour = json.loads(event).get("neighbor", {})
    if neighbour.get("state") != "down":
        return ESTABLISHED if neighbour.get("state") == "up" else None
    if not (notification := _NOTIFICATION.search(neighbour["reason"])):
        return "the connection has ended"
    reason = BGPNotification(int(notification[2]), int(notification[3])).reason or "no known reason"
    return f"the {'speaker' if notification[1] == 'sent' else 'peer'} ended it ({reason})"
