"""ExaBGP's API process. It joins that API to the controller's socket, which is standard error.

It kills ExaBGP when the controller dies or falls silent: a frozen one loses the lead without knowing it.
"""

import os
import select
import signal
import sys
import threading

_FROM_EXABGP, _TO_EXABGP, _CONTROLLER = range(3)
_CHUNK_BYTES = 1 << 16


def _pass_on(source: int, destination: int, patience: float | None) -> None:
    exabgp = os.getppid()
    try:
        with open(destination, "wb", closefd=False) as output:
            while select.select([source], [], [], patience)[0] and (data := os.read(source, _CHUNK_BYTES)):
                output.write(data)
                output.flush()
    finally:
        if os.getppid() == exabgp == os.getsid(0):
            os.kill(exabgp, signal.SIGKILL)
        os._exit(0)


if __name__ == "__main__":
    threading.Thread(target=_pass_on, args=(_FROM_EXABGP, _CONTROLLER, None)).start()
    _pass_on(_CONTROLLER, _TO_EXABGP, float(sys.argv[1]))
