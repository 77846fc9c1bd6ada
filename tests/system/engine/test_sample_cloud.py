"""Every app, on a cloud that gives each something to do."""

from dataclasses import replace

from controller.model.derived import LocalVlan
from controller.model.reports import Interface, Switch
from controller.pipeline.old_bridges import JOIN_PREFIX
from tests.support.declarations import APPS, all_breaches, items_of
from tests.support.plugins import from_plugins
from tests.support.recompute import check_everything
from tests.support.rig import Rig
from tests.support.sample import furnish


def test_every_apps_flows_keep_to_their_tables_and_reach_a_switch_unchanged(open_vswitch, tmp_path_factory):
    with Rig(tmp_path_factory.mktemp("rig")) as rig:
        for each in (furnish, *from_plugins("furnish")):
            each(rig)
        view = check_everything(rig).view

    for switch in list(view.records[Switch].values()):  # some apps serve the userspace datapath alone
        view.put(Switch, switch.id, replace(switch, datapath_type="netdev"))
    assert not all_breaches(view)
    unused = [app for app in APPS if not items_of(app, view)]
    # Last, since a node with an old Linux bridge does without its provider bridges.
    for local in list(view.records[LocalVlan].values()):
        where = {"node_id": local.node_id, "port_id": local.network_id, "ofport": 5000 + local.vlan}
        view.put(Interface, local.id, Interface(id=local.id, name=f"{JOIN_PREFIX}{local.vlan}", **where))
    assert not all_breaches(view)
    idle = [app.name for app in unused if not items_of(app, view)]
    assert not idle, "give these something to do in `furnish` of tests/features/NAME/support.py"
