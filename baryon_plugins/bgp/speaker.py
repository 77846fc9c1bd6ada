"""A speaker's process. Its standard input is a socket to the controller."""

import json
import logging
import os
import signal
import socket
import sys
import traceback
from typing import NoReturn

from baryon_plugins.bgp.orders import Order
from baryon_plugins.bgp.sessions import Sessions


def serve(local_as: int, ip_version: int, router_id: str, silence_seconds: int) -> None:
    # os-ken was written for threads that yield only when they block, and guards nothing with locks.
    sys.setswitchinterval(3600)
    logging.disable()  # what matters is in the reports
    sessions = Sessions(local_as, ip_version, router_id)
    with socket.socket(fileno=sys.stdin.fileno()) as controller:
        for line in controller.makefile("rb"):
            # A frozen controller loses the lead without knowing it. The alarm kills this process.
            signal.alarm(silence_seconds)
            order: Order = json.loads(line)
            sessions.change_routes(order["routes"])
            sessions.set_peers(order["peers"])
            controller.sendall(json.dumps(sessions.report()).encode() + b"\n")


def main() -> NoReturn:
    """An ordinary exit would wait for os-ken's threads, which never end."""
    local_as, ip_version, router_id, silence_seconds = sys.argv[1:]
    try:
        serve(int(local_as), int(ip_version), router_id, int(silence_seconds))
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(1)


if __name__ == "__main__":
    main()
