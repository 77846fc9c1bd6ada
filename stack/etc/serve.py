"""serve.py MODULE SOCKET...

Serves a WSGI module in the services' environment. A socket is ADDRESS:PORT, or a descriptor.
"""

import importlib
import socket
import sys

module, *places = sys.argv[1:]
del sys.argv[1:]  # the services would take them for their own
application = importlib.import_module(module).application
if module.startswith("neutron."):
    # It would load its policy at the first request, and refuse those that come meanwhile.
    importlib.import_module("neutron.policy").init()


def listening(place: str) -> socket.socket:
    address, _, number = place.rpartition(":")
    return socket.create_server((address, int(number))) if address else socket.socket(fileno=int(number))


# Only now, because Nova chooses how to run threads as it is imported.
importlib.import_module("waitress").serve(application, sockets=list(map(listening, places)), threads=8)
