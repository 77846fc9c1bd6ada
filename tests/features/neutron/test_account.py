"""The driver's account, with Baryon behind Keystone."""

import pytest
from keystoneauth1.identity.v3 import Password
from keystoneauth1.session import Session

from baryon_neutron.client import ROOT, Client, Unreachable
from tests.support.identity import Identity
from tests.support.server import Server


def test_only_an_admin_gets_through_and_each_slip_is_named(tmp_path):
    def ping(account, password=None, path=""):
        names = {"username": account.name, "project_name": account.project_name}
        domains = {"user_domain_name": "Default", "project_domain_name": "Default"}
        session = Session(Password(identity.url, password=password or account.password, **names, **domains))
        session.session.trust_env = False
        return Client(session, [server.url + path]).call("GET", f"{ROOT}/ping")

    with Identity() as identity:
        own = identity.environment(identity.account("service", "service")) | {"BARYON_FOLLOW_NEUTRON": "true"}
        admin, member = identity.account("ops", "admin"), identity.account("ops", "member")
        with Server(tmp_path, variables=own, auth="keystone") as server:
            server.answers("/readyz")
            assert ping(admin) is None
            with pytest.raises(Unreachable, match=r"Keystone refuses the account in \[baryon\]\.$"):
                ping(admin, "mistyped")
            with pytest.raises(Unreachable, match=r"\d refuses the account in \[baryon\].*admin"):
                ping(member)
            with pytest.raises(Unreachable, match="not the root of its API"):
                ping(admin, path="/v2.0")
