from types import SimpleNamespace

import pytest


@pytest.fixture
def shop(sandbox):
    """web and db, on two nodes and two networks of one router. db takes only tcp/5432 from web's group."""
    own = {"project_id": "shop"}
    public = sandbox.public(name="public")
    front = sandbox.network("10.0.0.0/24", "fd00:a::/64", name="front", **own)
    back = sandbox.network("10.0.1.0/24", "fd00:b::/64", name="back", **own)
    router = sandbox.router(front, back, gateway=public, name="edge")
    webs, dbs = (sandbox.create("security_group", name=name, **own) for name in ("webs", "dbs"))
    sandbox.rule(webs, protocol="tcp", port_range_min=443, port_range_max=443)
    sandbox.rule(dbs, protocol="tcp", port_range_min=5432, port_range_max=5432, remote_group_id=webs.id)
    web = sandbox.guest(front, "10.0.0.5", "fd00:a::5", on="hv3", name="web", security_groups=[webs.id])
    db = sandbox.guest(back, "10.0.1.6", "fd00:b::6", on="hv2", name="db", security_groups=[dbs.id])
    sandbox.converge()
    return SimpleNamespace(**locals())
