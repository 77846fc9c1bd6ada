"""The rules of logs, and the bounds of what is stored."""

import time
import uuid

import orjson
import pytest

from controller.apps.flowlog import storage
from controller.apps.flowlog.entries import FlowLogEntry
from controller.apps.flowlog.model import Log
from controller.apps.flowlog.recorder import fair_shares
from controller.model.errors import Forbidden, NotFound
from controller.model.port import Port
from controller.model.rbac_policy import RbacPolicy
from controller.model.security_group import SecurityGroup
from tests.features.flowlog.support import PATH, log
from tests.support.client import refused
from tests.support.users import User


def test_a_log_needs_what_it_names_and_goes_with_it(api):
    port, group = api.port(api.subnet("10.0.0.0/24")), api.create("security_group")
    for words, fields in (
        ("400 InvalidLogResourceType", {"resource_type": "snat"}),
        ("404 ResourceNotFound", {"resource_id": str(uuid.uuid4())}),
        ("404 ResourceNotFound", {"resource_type": "firewall_group", "resource_id": group["id"]}),
        ("404 TargetResourceNotFound", {"target_id": str(uuid.uuid4())}),
        ("400 InvalidResourceConstraint", {"resource_id": group["id"], "target_id": port["id"]}),
    ):
        with refused(words):
            log(api, **fields)
    log(api, resource_id=group["id"]), log(api, target_id=port["id"])
    kept = log(api, "Firewall_Group", event="drop")

    api.remove("port", port), api.remove("security_group", group)

    assert api.call("GET", PATH)["logs"] == [kept | {"resource_type": "firewall_group", "event": "DROP"}]
    types = api.call("GET", "/v2.0/log/loggable-resources")["loggable_resources"]
    assert types == [{"type": "firewall_group"}, {"type": "security_group"}]


def test_a_member_logs_only_its_own_ports(store):
    red, blue = User(store, "red", "member"), User(store, "blue", "member")
    (network, _), lent = red.network(), red.create(SecurityGroup)
    for kind, id_ in (("network", network), ("security_group", lent)):
        red.create(
            RbacPolicy, object_type=kind, object_id=id_, action="access_as_shared", target_tenant="blue"
        )
    reds, blues = (each.create(Port, network_id=network, security_groups=[lent]) for each in (red, blue))

    assert blue.create(Log, resource_type="security_group", resource_id=lent, target_id=blues)
    for user, error, fields in (
        (blue, Forbidden, {"resource_id": lent}),
        (blue, NotFound, {"target_id": reds}),
        (red, Forbidden, {"target_id": blues}),  # which it sees, as the network's owner
    ):
        with pytest.raises(error):
            user.create(Log, resource_type="security_group", **fields)


def test_a_busy_project_pushes_out_only_its_own_entries(store, monkeypatch):
    def packets(tx, project_id=None, **page):
        query = {"port_id": None, "event": None, "after": None, "before": None, "limit": 10} | page
        found = orjson.loads(orjson.dumps(storage.search(tx, project_id=project_id, **query)))
        return [each["packets"] for each in found]

    with store.writing() as tx:
        storage.append(tx, [FlowLogEntry(project_id="quiet", event="DROP", packets=99)])
        storage.append(tx, [FlowLogEntry(project_id="busy", event="DROP", packets=n) for n in range(8)])
        storage.keep_newest(tx, "busy", 3), storage.keep_newest(tx, "quiet", 3)

        assert (packets(tx, "busy"), packets(tx, "quiet")) == ([7, 6, 5], [99])
        assert (packets(tx, limit=2), packets(tx, after=0, limit=2)) == ([7, 6], [5, 99])
        assert not storage.expired(tx, days=1)
        later = time.time() + 2 * 86400
        monkeypatch.setattr(storage.time, "time", lambda: later)
        storage.delete_up_to(tx, storage.expired(tx, days=1)[-1])
        assert not packets(tx)
    assert fair_shares({"busy": 500, "quiet": 2, "busier": 900}, 100) == {
        "quiet": 2,
        "busy": 49,
        "busier": 49,
    }
