"""The modules that hold routing's apps and rules."""

from controller.apps.routing.flows import (
    answers,
    failover,
    floating,
    gateways,
    neighbours,
    packet_ins,
    ports,
    routes,
    scopes,
    verdicts,
)

MODULES = (ports, failover, routes, scopes, gateways, floating, answers, neighbours, packet_ins, verdicts)
