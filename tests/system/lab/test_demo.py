"""`baryon demo`."""

import re
import subprocess

import httpx
import pytest

from controller.lab import story
from controller.lab.errors import LabError
from controller.lab.waiting import PATIENCE


def test_the_demo_shows_real_packets_and_cleans_up(root, shell):
    output = shell.baryon("demo")

    assert "1450 bytes: answered" in output
    assert "no answer" in output
    assert "red-db, red-web, red-db" in output
    assert output.index(": refused") < output.index("Rule added") < output.index(": connected")
    assert "arrived from 203.0.113." in output
    assert "pointed at blue-web: answered" in output
    assert "red-web: leased 10.0.0.5/24" in output
    assert "metadata knows it as blue-web" in output
    assert " 0 lost" in output
    assert "no ingress rule of security group db on port blue-db allows tcp/22" in output
    assert "Delivered to port red-db on hv2, and the reply comes back." in output
    assert "Skipped" not in output
    assert not shell.leftovers()


def test_the_sandbox_demo_names_what_it_skips_and_its_advice_works(open_vswitch, shell):
    output = shell.baryon("demo", "--keep", "--datapath", "dummy")

    assert "delivered" in output
    assert "Skipped, because real packets need root: Ping across nodes" in output
    page = re.search(r"in a browser at (\S+)", output)[1]
    assert "<title>Baryon" in httpx.get(page, trust_env=False).text
    advice = output.split("Try:\n")[1].splitlines()
    answers = [shell.baryon(*line.split("baryon ", 1)[1].split()) for line in advice]
    assert "red-web" in answers[0]
    assert not shell.leftovers()


def test_the_demo_fails_when_the_network_does(cloud):
    cloud.cut("hv2", "underlay")

    with pytest.raises(LabError, match="red-db did not answer red-web"):
        list(story.tell(cloud.lab))


def test_the_page_of_a_lab_with_packets_is_on_loopback_for_root_alone(cloud):
    cloud.cleanup.callback((cloud.lab.mgmt.processes / "forwarder").kill)
    url = cloud.lab.page_url()

    def fetched_by(user):
        command = ["curl", "--silent", "--noproxy", "*", url]
        return subprocess.run(command, user=user, capture_output=True, text=True, timeout=PATIENCE).stdout

    assert cloud.lab.page_url() == url
    assert "<title>Baryon" in fetched_by("root")
    assert fetched_by("nobody") == ""
