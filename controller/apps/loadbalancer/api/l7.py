"""L7 policies, and their rules."""

import re
from collections.abc import Sequence
from dataclasses import replace
from operator import attrgetter

from controller.apps.loadbalancer.api.base import PartService, octavia_paths, references
from controller.apps.loadbalancer.api.fitting import check_fit, check_use
from controller.apps.loadbalancer.model import (
    MAX_POLICIES,
    MAX_REGEXES,
    MAX_RULES,
    L7Policy,
    L7Rule,
    Listener,
    Pool,
)
from controller.apps.loadbalancer.values_l7 import lazy_regex
from controller.model.errors import Conflict, InvalidInput
from controller.services.validation import Values

_TARGETS = {
    "REDIRECT_TO_POOL": "redirect_pool_id",
    "REDIRECT_TO_URL": "redirect_url",
    "REDIRECT_PREFIX": "redirect_prefix",
}
_KEYED = ("HEADER", "COOKIE", "SSL_DN_FIELD")
_COMPARISONS = {
    "FILE_TYPE": ("EQUAL_TO", "REGEX"),
    "SSL_CONN_HAS_CERT": ("EQUAL_TO",),
    "SSL_VERIFY_RESULT": ("EQUAL_TO",),
}
_VALUES = {"SSL_CONN_HAS_CERT": ("(?i)true", "True"), "SSL_VERIFY_RESULT": ("[0-9]{1,9}", "a number")}


class L7PolicyService(PartService[L7Policy]):
    model = L7Policy
    paths = octavia_paths("l7policies")

    def build(self, values: Values) -> L7Policy:
        listener = self.context.service(Listener).get_to_change(values["listener_id"])
        if not listener.reads_http:
            raise InvalidInput("listener_id", f"a {listener.protocol} listener does not read requests")
        self.check_room("listener_id", listener.id, MAX_POLICIES)
        if body := values.get("redirect_pool"):
            if values.get("redirect_pool_id"):
                raise InvalidInput("redirect_pool", "the policy has a redirect_pool_id too")
            values = values | {"redirect_pool_id": self.pool_named(body, listener.loadbalancer_id).id}
        return self._placed(self.part_of(listener.loadbalancer_id, _with_one_target(values)))

    def populate(self, resource: L7Policy, values: Values) -> None:
        self.add_parts(L7Rule, values.get("rules", ()), l7policy_id=resource.id)

    def revise(self, old: L7Policy, values: Values) -> L7Policy:
        new = super().revise(old, _with_one_target(values))
        return new if new.position == old.position else self._placed(new)

    def checked(self, policy: L7Policy) -> L7Policy:
        if (target := _TARGETS.get(policy.action)) and not getattr(policy, target):
            raise InvalidInput(target, f"{policy.action} needs it")
        if policy.redirect_pool_id:
            listener = self.context.service(Listener).get(policy.listener_id)
            check_fit(listener, self.context.service(Pool).get(policy.redirect_pool_id), "redirect_pool_id")
            check_use(self.tx, listener, policy.redirect_pool_id)
        redirects = policy.redirect_url or policy.redirect_prefix
        return replace(policy, redirect_http_code=(policy.redirect_http_code or 302) if redirects else None)

    def release(self, resource: L7Policy) -> None:
        self.remove_parts(L7Rule, l7policy_id=resource.id)

    def remove_all(self, parts: Sequence[L7Policy]) -> None:
        super().remove_all(parts)
        for listener_id in {each.listener_id for each in parts}:
            self._renumber(self._in_order(listener_id))

    def derive(self, resources: Sequence[L7Policy]) -> Sequence[Values]:
        rules = self.referring(L7Rule, "l7policy_id", resources)
        return [{"rules": references(*rules[each.id])} for each in resources]

    def _placed(self, policy: L7Policy) -> L7Policy:
        """The others make room for it."""
        others = [each for each in self._in_order(policy.listener_id) if each.id != policy.id]
        position = min(policy.position, len(others) + 1)
        self._renumber(others, gap=position)
        return replace(policy, position=position)

    def _in_order(self, listener_id: str) -> list[L7Policy]:
        return sorted(self.tx.find(L7Policy, listener_id=listener_id), key=attrgetter("position"))

    def _renumber(self, policies: Sequence[L7Policy], gap: int = 0) -> None:
        numbers = (number for number in range(1, len(policies) + 2) if number != gap)
        moved = [(each, number) for each, number in zip(policies, numbers, strict=False)]
        self.tx.update([replace(each, position=number) for each, number in moved if each.position != number])


def _with_one_target(values: Values) -> Values:
    """As in Octavia, a target that is sent decides the action, unless that is REJECT."""
    sent = [action for action, field in _TARGETS.items() if values.get(field)]
    if len(sent) > 1:
        raise InvalidInput(_TARGETS[sent[1]], f"the policy has a {_TARGETS[sent[0]]} too")
    action = values.get("action")
    if sent and action != "REJECT":
        if action and action not in sent:
            raise InvalidInput(_TARGETS[action], f"{action} needs it, and not {_TARGETS[sent[0]]}")
        action = sent[0]
    if action is None:
        return values
    return values | {field: None for other, field in _TARGETS.items() if other != action} | {"action": action}


class L7RuleService(PartService[L7Rule]):
    model = L7Rule
    paths = octavia_paths("l7policies/{l7policy_id}/rules")
    wrappers = ("rule", "rules")

    def build(self, values: Values) -> L7Rule:
        policy = self.context.service(L7Policy).get(values["l7policy_id"])
        self.check_room("l7policy_id", policy.id, MAX_RULES)
        return self.part_of(policy.loadbalancer_id, values)

    def checked(self, rule: L7Rule) -> L7Rule:
        if rule.type in _KEYED and not rule.subject:
            raise InvalidInput("key", f"a {rule.type} rule needs one")
        if rule.type == "SSL_DN_FIELD" and not re.fullmatch(r"[A-Za-z]+(-[0-9]{1,2})?", rule.subject or ""):
            raise InvalidInput("key", "it must be a field of a distinguished name, such as CN or OU-2")
        if rule.compare_type not in (fitting := _COMPARISONS.get(rule.type, (rule.compare_type,))):
            raise InvalidInput("compare_type", f"that of a {rule.type} rule is {' or '.join(fitting)}")
        if (form := _VALUES.get(rule.type)) and not re.fullmatch(form[0], rule.value):
            raise InvalidInput("value", f"that of a {rule.type} rule is {form[1]}")
        if rule.compare_type == "REGEX":
            self._check_regex(rule)
        return rule

    def _check_regex(self, rule: L7Rule) -> None:
        try:
            lazy_regex(rule.value)
        except ValueError as error:
            raise InvalidInput("value", str(error)) from None
        others = self.tx.find(L7Rule, loadbalancer_id=rule.loadbalancer_id, compare_type="REGEX")
        if sum(each.id != rule.id for each in others) >= MAX_REGEXES:
            raise Conflict("LimitExceeded", f"A load balancer may have {MAX_REGEXES} REGEX rules at most.")
