"""Each node's Open vSwitch database: its bridges, tunnels and plugged interfaces."""

import importlib
import sys

# Where eventlet is installed, as beside Nova, ovs would load it for nothing, and it warns on standard error.
if "eventlet" not in sys.modules:
    sys.modules["eventlet"] = None  # type: ignore[assignment]
    try:
        importlib.import_module("ovs.poller")
    finally:
        del sys.modules["eventlet"]
