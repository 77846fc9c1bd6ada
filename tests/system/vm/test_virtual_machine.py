"""A real Linux guest under QEMU, plugged as libvirt would."""

import json
import shutil
import subprocess
import uuid
from pathlib import Path

import pytest

from controller.lab.plan import METADATA_ADDRESS
from controller.lab.processes import environment
from controller.lab.waiting import wait_until

pytestmark = pytest.mark.vm

HERE = Path(__file__).parent
BOOT_SECONDS = 300


@pytest.fixture
def image(tmp_path):
    shutil.copytree(HERE / "initramfs", tmp_path / "initramfs")
    pack = [HERE.parent / "kernel/pack", tmp_path, "virtio_pci", "virtio_net"]
    subprocess.run(pack, env=environment({}), check=True)
    return tmp_path


def plug_tap(cloud, node, port):
    tap = f"tap{port.id[:11]}"
    node.netns.ip(f"tuntap add dev {tap} mode tap", f"link set dev {tap} up")
    cloud.cleanup.callback(node.netns.ip, f"link delete dev {tap}")
    node.add_interface(tap, port.id, port["mac_address"])
    cloud.cleanup.callback(node.ovs.delete_port, tap)
    return tap


def boot(cloud, node, port, image):
    tap, console = plug_tap(cloud, node, port), image / "console"
    wait_until(lambda: cloud.status(port) == "ACTIVE", "the port to be ACTIVE, as Nova does")
    console.touch()
    qemu = node.spawn(
        *("qemu-system-x86_64", "-accel", "tcg", "-m", "256M", "-nodefaults", "-display", "none"),
        *("-no-reboot", "-serial", f"file:{console}"),
        *("-kernel", str(image / "vmlinuz"), "-initrd", str(image / "initrd")),
        *("-append", f"console=ttyS0 loglevel=1 panic=-1 METADATA={METADATA_ADDRESS}"),
        # Without that header the card has no offloads, which the userspace datapath would not finish.
        *("-netdev", f"tap,id=tap,ifname={tap},script=no,downscript=no,vnet_hdr=off"),
        *("-device", f"virtio-net-pci,netdev=tap,romfile=,mac={port['mac_address']}"),
    )
    cloud.cleanup.enter_context(qemu)
    cloud.cleanup.callback(qemu.kill)

    def is_ready():
        assert qemu.poll() is None, f"the guest ended:\n{console.read_text()}{qemu.stderr.read()}"
        return "The guest is ready." in console.read_text()

    wait_until(is_ready, "the guest to boot", BOOT_SECONDS)


def test_a_virtual_machine_gets_its_lease_and_metadata_and_is_reached_from_outside(cloud, image):
    public, network = cloud.public(), cloud.network()
    cloud.subnet(network, "10.0.0.0/24", enable_dhcp=True)
    cloud.router(network, gateway=public)
    group = cloud.security_group({"direction": "egress"}, {"direction": "ingress", "protocol": "icmp"})
    instance = {"device_owner": "compute:nova", "device_id": str(uuid.uuid4()), "dns_name": "web"}
    port = cloud.port(network, "10.0.0.5", on="hv3", security_groups=[group.id], **instance)
    address, outside = cloud.floating_ip(public, port).ip, cloud.outside

    def download(page):
        saved = image / f"{page}.saved"
        curl = ("curl", "-sf", "--noproxy", "*", "--connect-timeout", "3", "-o", str(saved))
        failed = outside.host.run(*curl, f"http://{address}/{page}", check=False).returncode
        return None if failed else saved.read_bytes()

    boot(cloud, cloud.node("hv3"), port, image)

    assert outside.pings(address)
    assert download("lease") is None

    cloud.rule(group, protocol="tcp", port_range_min=80, port_range_max=80)
    lease = set(download("lease").decode().splitlines())
    assert {"ip=10.0.0.5", "router=10.0.0.1", "mtu=1450", "hostname=web"} <= lease
    assert json.loads(download("metadata")) == {
        "uuid": port["device_id"],
        "project_id": port["project_id"],
        "address": "10.0.0.5",
    }
    assert download("busybox") == (image / "initramfs/bin/busybox").read_bytes()
