"""What is counted as it happens. debug/gauges.py adds what is read when /metrics is asked for."""

from prometheus_client import Counter, Histogram

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)

API_LATENCY = Histogram(
    "baryon_api_request_seconds", "Time to answer a request", ["method", "route", "status"], buckets=_SECONDS
)
CONVERGENCE = Histogram(
    "baryon_convergence_seconds", "Time from planning a node's change to its confirmation", buckets=_SECONDS
)
PACKET_INS = Counter("baryon_packet_ins", "Packets that switches handed to the controller", ["node"])
DRIFT = Counter("baryon_drift", "Flows, groups and meters that an audit found changed by hand", ["node"])
WRITE_FAILURES = Counter("baryon_write_failures", "Writes that the database did not take")
AUDIT_LEFT_OUT = Counter("baryon_audit_left_out", "Requests of a flood that were counted, and not recorded")
