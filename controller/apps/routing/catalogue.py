"""The modules that hold routing's apps and rules."""

from controller.apps.routing import (
    answers,
    failover,
    floating,
    gateways,
    neighbours,
    ports,
    questions,
    routes,
    scopes,
    verdicts,
)

MODULES = (ports, failover, routes, scopes, gateways, floating, answers, neighbours, questions, verdicts)
