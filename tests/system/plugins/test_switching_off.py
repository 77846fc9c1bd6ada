"""A slip in the list of plugins opens no firewall."""

from contextlib import ExitStack
from unittest.mock import patch

import pytest

from controller.lab.errors import LabError
from tests.features.firewall.support import firewall
from tests.support.client import Client
from tests.support.server import Server


def test_a_firewall_outlives_a_list_without_it_and_a_request_to_switch_it_off(sandbox):
    network = sandbox.network("10.0.0.0/24")
    web, db, mail = (sandbox.guest(network) for _ in range(3))
    firewall(sandbox, [db.port.id], ingress=[], egress=[])
    at_db, at_mail = db.capture(), mail.capture()

    def only_mail_is_reached():
        blocked = web.send_to(db)
        at_mail.wait_for(web.send_to(mail))
        return at_db.never_sees(blocked)

    sandbox.reconfigure(plugins="qos", disabled_plugins="bgp")
    assert only_mail_is_reached()
    sandbox.kill("controller1")
    off = patch.dict(sandbox.lab.plan.environment, BARYON_DISABLED_PLUGINS="firewall")
    with off, pytest.raises(LabError, match=f"{db.port.id}, one of the ports, is attached"):
        sandbox.start("controller1")
    assert only_mail_is_reached()


def test_a_standby_stops_once_a_plugin_that_it_lacks_is_used(postgresql, tmp_path_factory):
    database = postgresql.new_database()
    with ExitStack() as stack:

        def serve(off):
            variables = {"BARYON_DISABLED_PLUGINS": off}
            return stack.enter_context(
                Server(tmp_path_factory.mktemp("pair"), variables=variables, database=database)
            )

        leader = serve("").answers("/readyz")
        api = stack.enter_context(Client(base_url=leader.url, trust_env=False, timeout=60))
        policy = api.call("POST", "/v2.0/qos/policies", {"policy": {}})["policy"]
        standby = serve("qos").answers("/readyz")  # the policy limits nothing yet

        api.create("network", qos_policy_id=policy["id"])

        assert standby.exit_code() == 1 and "one that is off (qos) is in use" in standby.log
        assert serve("qos").exit_code() == 2
