"""The Mininet topologies, as a user runs them."""

import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from controller.lab.errors import LabError
from controller.lab.mininet import Tenant
from controller.lab.plan import Site
from controller.lab.waiting import wait_until
from tests.support.manual import DOCS, block, editions

CLONE = Path(__file__).parents[3]
TOPOLOGIES = CLONE / "mininet"
# What Mininet would raise, and what its NAT would switch on.
SYSCTLS = (
    *("fs/file-max", "kernel/pty/max", "net/core/[rw]mem_max", "net/core/netdev_max_backlog"),
    *("net/ipv4/tcp_[rw]mem", "net/ipv4/neigh/default/gc_thresh?", "net/ipv4/route/max_size"),
    "net/ipv4/ip_forward",
)
OWN_TOPOLOGY = """
import mininet.net
from mininet.topo import Topo
from controller.lab.mininet import Tenant, main

# On a machine whose limits are high already, raising them would leave no trace.
mininet.net.fixLimits = lambda: exit("Mininet was about to raise the machine's limits.")

def build(cloud):
    red = Tenant(cloud, "red")
    network = red.network("red", "10.0.0.0/24")
    red.guest("one", network, on="hv1")
    red.guest("two", network, on="{second_node}")

def check(cloud, expect):
    expect.allowed("one", "two")
    expect.denied("one", "two", 22)
    expect.served("one", cloud["two"].IP(), by=["two"], within=0.1)
    expect.that("pigs fly", lambda: False, within=0.1)
    cloud.iperf(seconds=2, fmt="m")
    cloud.configLinkStatus("hv1", "s1", "down")
    expect.allowed("one", "two", within=0.5)

underlay = Topo()
switch = underlay.addSwitch("s1")
for name in ("a", "b"):
    underlay.addLink(underlay.addHost(name), switch, bw=20)
main(build, check, underlay)
"""


def this_machine():
    """Only what no other test's lab changes."""
    files = [path for pattern in SYSCTLS for path in Path("/proc/sys").glob(pattern)]
    files.append(Path("/etc/resolv.conf"))
    routes = subprocess.run(["ip", "route"], capture_output=True, text=True, check=True).stdout
    return {path: path.read_text() for path in files}, socket.if_nameindex(), routes, socket.gethostname()


class Run:
    """A topology's process. Its home and temporary files are in one folder, which tells what is its."""

    def __init__(self, folder, topology, *words):
        folder.mkdir()
        self._folder, self._log = folder, folder.with_suffix(".log")
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [sys.executable, topology, *words],
                env={
                    **os.environ,
                    "HOME": str(folder),
                    "TMPDIR": str(folder),
                    "XDG_CACHE_HOME": f"{folder}.c",
                },
                stdin=subprocess.PIPE,
                stdout=log,
                stderr=log,
                text=True,
                start_new_session=True,
            )
        self._site = Site(wait_until(self._lab_folder, "the lab's folder"))

    def _lab_folder(self):
        assert self.process.poll() is None, self.output
        return next(self._folder.glob("baryon-*"), None)

    @property
    def output(self):
        return self._log.read_text()

    def await_prompt(self):
        wait_until(lambda: "mininet> " in self.output or self.process.poll() is not None, "the prompt", 180)

    def type(self, line):
        """Returns what the command printed."""
        self.await_prompt()
        before = len(self.output)
        print(line, file=self.process.stdin, flush=True)
        wait_until(lambda: self.output[before:].endswith("mininet> "), f"`{line}` to end")
        return self.output[before:].removeprefix(f"{line}\n").removesuffix("mininet> ")

    def ends_with(self, status):
        assert self.process.wait(timeout=300) == status, self.output
        assert "Traceback" not in self.output
        assert not self.leftovers()
        return self.output

    def processes(self):
        found = []
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                # PostgreSQL writes over its environment, but works in the lab's folder.
                signs = (process / "environ").read_bytes() + bytes((process / "cwd").readlink())
                if re.search(re.escape(bytes(self._folder)) + b"[/\0]", signs):
                    found.append((process / "cmdline").read_bytes())
        return found

    def leftovers(self):
        named = f"{self._site.namespace_prefix}*"
        in_run = [*Path("/run/netns").glob(named), *Path("/run").glob(named)]
        return [*self.processes(), *in_run, *self._folder.iterdir()]


@pytest.fixture
def start(root, tmp_path):
    before, runs = this_machine(), []

    def start(topology, *words):
        runs.append(Run(tmp_path / f"run{len(runs)}", topology, *words))
        return runs[-1]

    yield start
    for run in runs:
        with run.process:
            run.process.terminate()
    assert this_machine() == before


@pytest.fixture
def own_topology(tmp_path):
    def write(second_node="hv2"):
        (path := tmp_path / "mine.py").write_text(OWN_TOPOLOGY.format(second_node=second_node))
        return path

    return write


@pytest.mark.parametrize("example", editions("start/mininet.md", block("python")))
def test_two_topologies_pass_their_tests_side_by_side(start, example, tmp_path):
    (tmp_path / "example.py").write_text(example)
    tenants, tiers = start(tmp_path / "example.py", "--test"), start(TOPOLOGIES / "three_tier.py", "--test")

    assert "*** 4 of 4 expectations held" in tenants.ends_with(0)
    assert "*** 9 of 9 expectations held" in tiers.ends_with(0)


def test_the_pair_outlives_a_gateway_and_its_leader(start):
    assert "*** 15 of 15 expectations held" in start(TOPOLOGIES / "ha_pair.py", "--test").ends_with(0)


def test_the_prompt(start, tmp_path):
    before = this_machine()
    (namesake := tmp_path / "iperf").symlink_to(shutil.which("cat"))
    run = start(TOPOLOGIES / "two_tenants.py")

    def pingall_shows(*lines):
        wait_until(
            lambda: set(lines) <= set(run.type("pingall 0.5").splitlines()), f"pingall to show {lines}"
        )

    pingall_shows("red1 -> red2 X X", "blue2 -> X X blue1", "*** Results: 67% dropped (4/12 received)")
    with subprocess.Popen([namesake], stdin=subprocess.PIPE) as bystander:
        assert re.search(
            r"red1 and red2\n\*\*\* Results: \['[\d.]+ .bits/sec', '", run.type("iperf red1 red2")
        )
        assert bystander.poll() is None
    assert run.type("link s1 s2 down") == ""
    assert "s2:s2-eth2 <-> s1:s1-eth2 down" in run.type("links")
    assert "100% dropped" in run.type("pingall 0.5")
    assert "no link between hv1 and s2" in run.type("link hv1 s2 down")
    assert "uses the same addresses" in run.type("baryon trace red1 blue2")
    run.type("link s1 s2 up")

    made = run.type(
        "openstack port create red-3 --network red --disable-port-security --description '#3' -fyaml"
    )
    assert "description: '#3'" in made
    assert run.type("baryon lab plug red-3 --node hv2 --name red-3") == ""
    assert run.type("red-3 hostname").strip() == "red-3"
    assert run.type("baryon lab unplug blue2") == ""
    pingall_shows("red1 -> red2 X red-3", "blue1 -> X X X")
    run.type("red1 setsid sleep 600 &")
    assert this_machine() == before
    assert any(b"ovs-vswitchd" in process for process in run.processes())

    run.process.stdin.close()
    run.ends_with(0)


def test_a_users_topology_shapes_its_links_and_reports_what_fails(start, own_topology):
    output = start(own_topology(), "--test").ends_with(1)

    assert re.findall(r"^(ok|FAILED) .*?(?:: (.*))?$", output, re.MULTILINE) == [
        ("ok", ""),
        ("FAILED", "it arrived"),
        ("FAILED", "answered by nobody"),
        ("FAILED", "Gave up waiting for it after 0.1 s."),
        ("FAILED", "nothing arrived"),
    ]
    assert "*** 1 of 5 expectations held" in output
    assert 0 < float(re.search(r"Results: \['([\d.]+) Mbits", output)[1]) < 22


def test_a_refused_resource_is_named(sandbox):
    red = Tenant(sandbox, "red")
    network = red.network("red", "10.0.0.0/24")

    with pytest.raises(LabError, match=r"^The port web of red was refused: [^{]*10\.9\.9\.9"):
        red.guest("web", network, on="hv1", address="10.9.9.9")
    with pytest.raises(LabError, match=r"^The loadbalancer shop of red was refused: [^{]*10\.9\.9\.9"):
        red.load_balancer("shop", network, "10.9.9.9")
    with pytest.raises(LabError, match="'ssh' is no resource"):
        red.guest("web", network, on="hv1", groups=["ssh"])


def test_nothing_is_left_however_it_ends(start, own_topology):
    def half_started():
        run = start(TOPOLOGIES / "two_tenants.py")
        wait_until(lambda: any(b"ovsdb-server" in each for each in run.processes()), "half a lab")
        return run

    terminated, interrupted = start(TOPOLOGIES / "two_tenants.py"), half_started()
    os.killpg(interrupted.process.pid, signal.SIGINT)  # as Ctrl-C does, which at the prompt ends nothing
    (killed := half_started()).process.kill()
    mistaken = start(own_topology(second_node="hv9"))
    terminated.await_prompt()
    terminated.process.terminate()

    interrupted.ends_with(128 + signal.SIGINT)
    terminated.ends_with(128 + signal.SIGTERM)
    assert "no node named 'hv9'. It has: hv1, hv2." in mistaken.ends_with(1)
    wait_until(lambda: not killed.leftovers(), "the killed run's lab to go")


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (
            ["two_tenant"],
            "named two_tenant. Give the path of your own file, or one of: ha_pair three_tier two",
        ),
        (["--test"], "one of: ha_pair three_tier two_tenants"),
        (["Two-Tenants", "--test"], "Mininet needs root"),
        (["mininet/ha_pair.py"], "Mininet needs root"),
    ],
)
def test_run_refuses_before_it_installs_anything(words, complaint):
    as_nobody = ["unshare", "--map-user=65534"] if os.geteuid() == 0 else []
    done = subprocess.run([*as_nobody, "./run", "mininet", *words], cwd=CLONE, capture_output=True, text=True)

    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert complaint in line


def test_the_manuals_example_is_a_shipped_topology():
    example = block("python")((DOCS / "start/mininet.md").read_text())

    assert (TOPOLOGIES / "two_tenants.py").read_text().endswith(f'"""\n\n{example}')
