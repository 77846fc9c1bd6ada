"""The command line of a topology's file."""

import argparse
import signal
import sys
from collections.abc import Callable, Mapping
from typing import NoReturn

from mininet.log import lg, output
from mininet.topo import Topo

from controller.lab.errors import LabError
from controller.lab.mininet.cloud import Cloud
from controller.lab.mininet.expectations import Expectations
from controller.lab.mininet.prompt import Prompt

Check = Callable[[Cloud, Expectations], None]


def main(
    build: Callable[[Cloud], None],
    check: Check | None = None,
    underlay: Topo | None = None,
    controllers: int = 1,
    settings: Mapping[str, object] | None = None,
) -> NoReturn:
    """Start a cloud and `build` in it. Then give Mininet's prompt, or with --test, `check` it."""
    about = sys.modules["__main__"].__doc__
    parser = argparse.ArgumentParser(description=about, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--test", action="store_true", help="check who reaches whom, and exit with 0 or 1")
    testing = parser.parse_args().test
    if testing and not check:
        parser.error("this topology has nothing to test: give main() a check")
    lg.handlers[0].setStream(sys.stdout)  # in order with what the clients print
    # The prompt goes on after a KeyboardInterrupt, which is right only for someone at a keyboard.
    for number in (signal.SIGTERM, signal.SIGHUP, *([] if sys.stdin.isatty() else [signal.SIGINT])):
        signal.signal(number, lambda number, _: sys.exit(128 + number))
    try:
        output("*** Starting the controllers, the hypervisors and the underlay\n")
        with Cloud(underlay, controllers, settings) as cloud:
            output("*** Making the tenants' networks and instances\n")
            build(cloud)
            cloud.settle()
            _introduce(cloud)
            if testing and check:
                sys.exit(_test(cloud, check))
            output(f"*** For another terminal: BARYON_LAB={cloud.lab.site.folder}\n")
            output(f"\n{about.strip()}\n\n" if about else "")
            Prompt(cloud)
    except LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    sys.exit()


def _introduce(cloud: Cloud) -> None:
    for name, guest in cloud.lab.guests.items():
        output(f"{name}: {cloud[name].IP()} on {guest.node}\n")


def _test(cloud: Cloud, check: Check) -> int:
    output("*** Testing\n")
    check(cloud, expect := Expectations(cloud))
    output(f"*** {expect.held} of {expect.held + expect.failed} expectations held\n")
    return 1 if expect.failed or not expect.held else 0
