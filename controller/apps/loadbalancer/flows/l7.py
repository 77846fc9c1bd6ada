"""L7 policies as haproxy's rules."""

import re
from collections.abc import Iterator, Sequence

from controller.apps.loadbalancer.flows.text import Files, owned, word
from controller.apps.loadbalancer.model import L7Policy, L7Rule
from controller.apps.loadbalancer.values_l7 import lazy_regex

# The steps that a regex may take on one value, and the values of one header or cookie that it is tried on.
MATCH_LIMIT, MOST_VALUES = 50_000, 16
# As in Octavia, it counts before a policy's position.
PRECEDENCE = {"REJECT": 0, "REDIRECT_TO_URL": 1, "REDIRECT_PREFIX": 1, "REDIRECT_TO_POOL": 2}
_METHODS = {"EQUAL_TO": "str", "STARTS_WITH": "beg", "ENDS_WITH": "end", "CONTAINS": "sub"}
_KEYED = {"HEADER": "req.hdr", "COOKIE": "req.cook"}


def tests(policy: L7Policy, rules: Sequence[L7Rule], files: Files) -> Iterator[str]:
    """An ACL for each rule, named by its id. Several lines of one name are alternatives."""
    for rule in rules:
        # Without a rule that haproxy refuses, a policy rejects more, and redirects nothing.
        holds = (policy.action == "REJECT") != rule.invert
        otherwise = f"acl {rule.id} always_{'true' if holds else 'false'}"
        for line in _regex(rule, files) if rule.compare_type == "REGEX" else _comparison(rule):
            yield owned(line, rule.id, otherwise)


def action(policy: L7Policy, rules: Sequence[L7Rule], backend: str) -> str:
    code = f"code {policy.redirect_http_code}"
    deed = {
        "REJECT": "http-request deny",
        "REDIRECT_TO_URL": f"redirect location {word(policy.redirect_url or '')} {code}",
        "REDIRECT_PREFIX": f"redirect prefix {word(policy.redirect_prefix or '')} {code}",
        "REDIRECT_TO_POOL": f"use_backend {backend}",
    }[policy.action]
    return f"{deed} if {' '.join('!' * rule.invert + rule.id for rule in rules)}"


def _samples(rule: L7Rule) -> list[str]:
    key = word(rule.subject or "")
    match rule.type:
        case "HOST_NAME":
            return ["req.fhdr(host)", "req.fhdr(host),regsub(:[0-9]+$,)"]
        case "HEADER":  # each of its comma-separated values, and each line whole
            return [f"req.hdr({key})", f"req.fhdr({key})"]
        case "COOKIE":
            return [f"req.cook({key})"]
        case "SSL_DN_FIELD":
            return [f"ssl_c_s_dn({key.replace('-', ',')})"]
    return ["path"]


def _comparison(rule: L7Rule) -> Iterator[str]:
    if rule.type == "SSL_CONN_HAS_CERT":
        yield f"acl {rule.id} ssl_c_used"
    elif rule.type == "SSL_VERIFY_RESULT":
        yield f"acl {rule.id} ssl_c_verify eq {int(rule.value)}"
    else:
        method = "end" if rule.type == "FILE_TYPE" else _METHODS[rule.compare_type]
        any_case = "-i " if rule.type == "HOST_NAME" else ""
        # Octavia takes a value with blanks only in quotes, which are not part of it.
        value = rule.value[1:-1] if re.fullmatch('".+"', rule.value) else rule.value
        for sample in _samples(rule):
            yield f"acl {rule.id} {sample} {any_case}-m {method} -- {word(value)}"


def _regex(rule: L7Rule, files: Files) -> Iterator[str]:
    """haproxy takes a search that runs out of steps for a miss, so a second regex must confirm each miss."""
    # A map's key ends at a blank. A leading .* finds no more, and would make a miss take quadratic time.
    pattern = re.sub(r"\\? |(\\.)", lambda found: found[1] or r"\x20", lazy_regex(rule.value))
    pattern = re.sub(r"^\^?\.\*\?", "", pattern)
    # The limit is for each place where PCRE starts, so it starts once and the regex itself moves along.
    start = f"(*LIMIT_MATCH={MATCH_LIMIT})(*NO_START_OPT)(*NO_AUTO_POSSESS)(*COMMIT)"
    search = f"(?s:.*?)(?{'i' * (rule.type == 'HOST_NAME')}:{pattern})"
    table = files.add(f"{start}{search} yes\n{start}(?!{search}) no\n", "map")
    if fetch := _KEYED.get(rule.type):
        count = f"{fetch}_cnt({word(rule.subject or '')})"
        yield f"http-request deny deny_status 400 if {{ {count} gt {MOST_VALUES} }}"
    for sample in _samples(rule):
        verdict = f"{sample},map_reg({table},unknown) -m str"
        yield f"http-request deny deny_status 400 if {{ {verdict} unknown }}"
        yield f"acl {rule.id} {verdict} yes"
