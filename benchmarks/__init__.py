"""Measurements of a real controller and sandbox switches. Run: python -m benchmarks"""

import controller.southbound.ovsdb  # noqa: F401  # before `ovs`, to keep eventlet out
