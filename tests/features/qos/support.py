"""Policies for tests, and what the tests of every resource and app need to know of them."""

from tests.support.client import path

POLICIES_PATH = "/v2.0/qos/policies"
RULES = ("bandwidth_limit_rule", "packet_rate_limit_rule", "dscp_marking_rule")
POLICIES = {
    **dict.fromkeys(("qos_policy", *RULES), ("reader member", "")),
    "qos_rule_type": ("stranger reader member service", ""),
    "qos_rule_type.Get": ("", ""),
}


def policy(api, *rules, **fields):
    """The id of a new policy. Each rule's fields say what type it is."""
    policy_id = api.call("POST", POLICIES_PATH, {"policy": fields})["policy"]["id"]
    for each in rules:
        add_rule(api, policy_id, **each)
    return policy_id


def add_rule(api, policy_id, **fields):
    kind = RULES[2 if "dscp_mark" in fields else 1 if "max_kpps" in fields else 0]
    return api.call("POST", f"{POLICIES_PATH}/{policy_id}/{kind}s", {kind: fields})[kind]


def both_ways(**fields):
    return [fields | {"direction": direction} for direction in ("egress", "ingress")]


def gateway_with(public_id, policy_id):
    return {"external_gateway_info": {"network_id": public_id, "qos_policy_id": policy_id}}


def hints(samples, kind):
    return {"project_id": samples._project} if kind == "qos_policy" else None


def furnish(rig):
    """Every port of the sample cloud gets every rule, by its network."""
    largest = 2**31 - 1
    rules = *both_ways(max_kbps=largest), *both_ways(max_kpps=largest), {"dscp_mark": 26}
    policy_id = policy(rig.api, *rules)
    for network in rig.api.list("network"):
        rig.api.call("PUT", path("network", network), {"network": {"qos_policy_id": policy_id}})
    rig.converge()


def clean(api):
    for each in api.call("GET", POLICIES_PATH)["policies"]:
        for kind in ("port", "network", "floatingip"):
            for user in api.list(kind, qos_policy_id=each["id"]):
                api.update(kind, user["id"], qos_policy_id=None)
        for router in api.list("router", **{"external_gateway_info.qos_policy_id": each["id"]}):
            api.update(
                "router", router["id"], **gateway_with(router["external_gateway_info"]["network_id"], None)
            )
        api.call("DELETE", f"{POLICIES_PATH}/{each['id']}")
