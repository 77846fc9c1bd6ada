"""Plugs or unplugs a port with the real os-vif, given what Nova would give it.

Usage: plug.py plug|unplug OVSDB PORT_JSON MTU
"""

import json
import sys

import os_vif
from os_vif import objects
from oslo_config import cfg
from vif_plug_ovs import privsep
from vif_plug_ovs.ovs import OvsPlugin

verb, ovsdb, port, mtu = sys.argv[1], sys.argv[2], json.loads(sys.argv[3]), int(sys.argv[4])
details = port["binding:vif_details"]
assert (port["binding:vif_type"], details["ovs_hybrid_plug"]) == ("ovs", False)

# The plug-in reads its settings once, as it is loaded.
cfg.CONF([], default_config_files=[], default_config_dirs=[])
cfg.CONF.register_opts(OvsPlugin.CONFIG_OPTS, "os_vif_ovs")
cfg.CONF.set_override("ovsdb_connection", ovsdb, "os_vif_ovs")
os_vif.initialize()
privsep.vif_plug.set_client_mode(False)  # this runs as root already, so it needs no helper
vif = objects.vif.VIFOpenVSwitch(
    id=port["id"],
    address=port["mac_address"],
    plugin="ovs",
    vif_name=f"tap{port['id'][:11]}",
    bridge_name=details["bridge_name"],
    has_traffic_filtering=details["port_filter"],
    network=objects.network.Network(id=port["network_id"], bridge=details["bridge_name"], mtu=mtu),
    port_profile=objects.vif.VIFPortProfileOpenVSwitch(
        interface_id=port["id"],
        datapath_type=details.get("datapath_type"),
        create_port=True,
        create_tap=details["ovs_create_tap"],
    ),
)
getattr(os_vif, verb)(vif, objects.instance_info.InstanceInfo(uuid=port["device_id"], name="guest"))
