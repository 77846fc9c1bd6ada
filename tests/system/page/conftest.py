from contextlib import closing
from types import SimpleNamespace

import pytest

from controller.api import tokens
from controller.store.store import Store
from tests.support.identity import Identity
from tests.system.page.page import Page

HOSTILE = """<img src=x onerror="window.broken=1">'&amp;"""


@pytest.fixture
def site(sandbox, tmp_path):
    """web and db, on two networks of one router. db takes only tcp/5432, from web's group."""
    lab, stack = sandbox.lab, sandbox.cleanup
    keystone = stack.enter_context(Identity())
    account = keystone.account("shop", "member")
    project = account.project_id
    own = {"project_id": project}
    public = sandbox.public(name="public")
    front = sandbox.network("10.0.0.0/24", name="front", **own)
    back = sandbox.network("10.0.1.0/24", name=f"back {HOSTILE}", **own)
    router = sandbox.router(front, back, gateway=public, name="edge")
    webs, dbs = (
        sandbox.create("security_group", name=f"{name} {HOSTILE}", **own) for name in ("webs", "dbs")
    )
    sandbox.rule(dbs, protocol="tcp", port_range_min=5432, port_range_max=5432, remote_group_id=webs.id)
    web = sandbox.guest(front, "10.0.0.5", on="hv1", name="web", security_groups=[webs.id])
    db = sandbox.guest(back, "10.0.1.6", on="hv2", name=f"db {HOSTILE}", security_groups=[dbs.id])
    secret = sandbox.port(
        sandbox.network("10.9.0.0/24", name="secret-net"), name="secret", security_groups=[]
    )

    store = stack.enter_context(closing(Store(lab.controllers["controller1"].database_url)))

    def token(project_id, role):
        record, text = tokens.issue(store, project_id, role, f"{role} {HOSTILE}", None)
        stack.callback(tokens.revoke, store, record.id)
        return text

    usual = dict(lab.plan.environment)

    def start_with(auth, admin_token=""):
        lab.kill("controller1")
        lab.plan.environment.clear()
        lab.plan.environment.update(usual, BARYON_AUTH=auth)
        if auth == "keystone":
            lab.plan.environment.update(keystone.environment(keystone.account("service", "service")))
        lab.api.http.headers.pop("X-Auth-Token", None)
        lab.api.http.headers.update({"X-Auth-Token": admin_token} if admin_token else {})
        sandbox.start("controller1")

    stack.callback(lambda: lab.plan.environment == usual or start_with("none"))
    page = stack.enter_context(Page(lab.page_url(), tmp_path))
    return SimpleNamespace(cloud=sandbox, hostile=HOSTILE, **locals())
