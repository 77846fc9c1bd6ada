"""An instance with VLAN interfaces, where the kernel may have no 802.1Q devices."""

import itertools

from controller.lab.guest import Guest
from controller.lab.host import Machine
from controller.lab.wires import add_cable
from tests.support.capture import Capture
from tests.support.endpoint import GuestEndpoint

_NATIVE = 4094
_numbers = itertools.count(1)


class VlanInstance:
    """A bridge stands for its kernel, with one cable to br-int, and a host on each VLAN."""

    def __init__(self, cloud, port, on):
        self._cloud, self._node, self._bridge = cloud, cloud.node(on), f"vm{next(_numbers)}"
        node, self._card, tap = self._node, f"{self._bridge}-card", f"{self._bridge}-tap"
        node.netns.ip(
            f"link add name {self._card} type veth peer name {tap}",
            *(f"link set dev {each} up" for each in (self._card, tap)),
        )
        cloud.cleanup.callback(node.netns.ip, f"link delete dev {tap}")
        node.ovs.add_bridge(self._bridge, f"datapath_type={cloud.lab.plan.datapath}")
        cloud.cleanup.callback(node.ovs.vsctl, "del-br", self._bridge, "--", "del-port", tap)
        node.ovs.vsctl("add-port", self._bridge, self._card, "vlan_mode=native-untagged", f"tag={_NATIVE}")
        node.add_interface(tap, port.id, port["mac_address"])
        cloud.update(port, **{"binding:host_id": on})

    def interface(self, port, vlan=_NATIVE, dhcp=False):
        """With the port's MAC and addresses."""
        name, api = f"vlan{next(_numbers)}", self._cloud.api
        host = Guest(name, self._node, port.id)
        Machine.create(host)
        self._cloud.cleanup.callback(host.remove)
        mtu = api.get("network", port["network_id"])["mtu"]
        add_cable(host.netns, "eth0", self._node.netns, name, f"address {port['mac_address']} mtu {mtu}")
        self._node.netns.ip(f"link set dev {name} up")
        self._node.ovs.vsctl("add-port", self._bridge, name, f"tag={vlan}")
        if dhcp:
            host.dhcp.ask_ipv4()
        else:
            host.configure(
                [(ip["ip_address"], api.get("subnet", ip["subnet_id"])) for ip in port["fixed_ips"]]
            )
        return GuestEndpoint(host, port, self._cloud.cleanup)

    def capture(self):
        """What br-int sends it, with the tags."""
        return self._cloud.cleanup.enter_context(Capture(self._node, self._card, arriving_only=True))
