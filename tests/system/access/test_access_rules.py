import random
import re

from controller.api.access_rules import AccessRules
from controller.apps.loadbalancer.api.octavia import ROUTES as OCTAVIA

MEANINGS = {"a": "a", "b": "b", "/": "/", "{id}": "[^/]+", "*a": "[^/]+a", "**b": ".*b"}


def rules(*paths, service="network"):
    return AccessRules({"service": service, "method": "GET", "path": path} for path in paths)


def test_rules_mean_what_their_regular_expressions_would():
    chance, allowed = random.Random(1), 0
    for _ in range(3000):
        patterns = [chance.choices(list(MEANINGS), k=chance.randrange(5)) for _ in range(3)]
        path = "".join(chance.choices("ab/", k=chance.randrange(6)))
        expected = any(re.fullmatch("".join(map(MEANINGS.get, each)), path) for each in patterns)
        assert rules(*map("".join, patterns)).allow("GET", path) == expected, (patterns, path)
        allowed += expected
    assert 300 < allowed < 2700


def test_load_balancers_are_a_service_of_their_own():
    for path in "/v2/lbaas/pools", "/load-balancer/v2/lbaas/pools":
        assert path.startswith(OCTAVIA.prefixes)
        asked = "GET", path, OCTAVIA.service_type, OCTAVIA.root
        assert rules("/v2/lbaas/**", service="load-balancer").allow(*asked)
        assert not rules("**").allow(*asked)


def test_a_rule_that_would_backtrack_for_ever_is_answered():
    assert not rules("**a" * 70 + "b").allow("GET", "a" * 1000)
