"""A resource whose flows are not all there is not ACTIVE."""

import logging
from contextlib import contextmanager
from functools import wraps

from controller.apps.routing.flows import floating, ports
from controller.apps.security.flows import groups
from controller.apps.switching.flows import switching
from controller.debug.overview import overview
from controller.pipeline.audience import Pool
from controller.planner import leases
from tests.support.recompute import check_everything


@contextmanager
def broken(app, *ids):
    """The app raises for the records with these ids."""
    function = app.function

    @wraps(function)
    def failing(view, record):
        if record.id in ids:
            raise KeyError("a bug")
        return function(view, record)

    object.__setattr__(app, "function", failing)
    try:
        yield
    finally:
        object.__setattr__(app, "function", function)


def behind_a_router(rig):
    public = rig.network("203.0.113.0/24", type="flat", physnet="public", **{"router:external": True})
    inside = rig.network("10.0.0.0/24")
    router = rig.api.create("router", external_gateway_info={"network_id": public["id"]})
    rig.api.attach(router, subnet_id=inside["subnets"][0])
    return public, rig.guest(inside), rig.guest(inside)


def test_an_app_that_raises_puts_its_resource_alone_in_error(start_rig, caplog):
    rig = start_rig(nodes=1)
    public, unlucky, other = behind_a_router(rig)
    first, second = (
        rig.api.create("floatingip", floating_network_id=public["id"], port_id=port["id"])
        for port in (unlucky, other)
    )
    [its_port] = rig.api.list("port", f"device_id={second['id']}")
    [rule, *_] = rig.api.list("security_group_rule")

    def statuses():
        addresses = (rig.status(each, "floatingip") for each in (first, second))
        return [rig.status(unlucky), rig.status(other), *addresses]

    def work_all_out_again():
        rig.stop_engine()
        rig.start_engine()
        rig.converge()

    with (
        broken(switching.connect_guest, unlucky["id"]),
        broken(floating.translate_floating, first["id"]),
        broken(ports.attach_port, its_port["id"]),
        broken(groups.list_rule, rule["id"]),
    ):
        work_all_out_again()
        assert statuses() == ["ERROR", "ACTIVE", "ERROR", "ERROR"]
        check_everything(rig)
        shown = "\n".join(rig.run(overview(rig.engine.window)).errors)
        assert f"({unlucky['id']}): switching.connect_guest failed with KeyError('a bug')" in shown
        assert f"({rule['id']}): groups.list_rule failed" in shown, "a rule has no status to say it with"
    logged = caplog.get_records("call")
    assert {each.exc_info[0] for each in logged if each.levelno == logging.ERROR} == {KeyError}
    logged.clear()

    for enabled in (False, True):
        rig.api.update("port", unlucky, admin_state_up=enabled)
        rig.converge()
    rig.api.remove("security_group_rule", rule)
    rig.api.update("floatingip", first, port_id=None)
    rig.api.remove("floatingip", second)
    rig.converge()
    assert (rig.status(unlucky), rig.status(first, "floatingip")) == ("ACTIVE", "DOWN")
    assert not rig.between_passes(rig.engine.status).errors
    check_everything(rig)


def test_a_floating_ip_is_in_error_while_its_node_has_no_zone_for_it(start_rig, monkeypatch):
    monkeypatch.setitem(leases.SIZES, Pool.ZONE, 3)
    rig = start_rig(nodes=1)
    public, web, spare = behind_a_router(rig)
    rig.converge()

    address = rig.api.create("floatingip", floating_network_id=public["id"], port_id=web["id"])
    rig.converge()
    assert (rig.status(web), rig.status(address, "floatingip")) == ("ACTIVE", "ERROR")

    rig.api.remove("port", spare)
    check_everything(rig)
    assert rig.status(address, "floatingip") == "ACTIVE"
