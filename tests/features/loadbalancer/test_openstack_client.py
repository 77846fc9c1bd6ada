import json
import subprocess
import sys

from controller.lab.web import fetch
from tests.support.balancing import Browser, Web
from tests.support.stock_client import DRIVER

BUILD = """
loadbalancer create --name front --vip-subnet-id {subnet} --vip-address 10.0.0.80 --tag prod --provider ovn
loadbalancer listener create --name http --protocol HTTP --protocol-port 80 --connection-limit 50 front
loadbalancer listener set --insert-headers X-Forwarded-For=true --allowed-cidr 10.9.0.0/24 http
loadbalancer listener unset --allowed-cidrs --connection-limit http
loadbalancer pool create --name web --listener http --protocol HTTP --lb-algorithm ROUND_ROBIN
loadbalancer pool set --session-persistence type=APP_COOKIE,cookie_name=session web
loadbalancer member create --name a --address 10.0.0.5 --protocol-port 80 --subnet-id {subnet} web
loadbalancer member create --name b --address 10.0.0.6 --protocol-port 80 web
loadbalancer member set --weight 3 web a
loadbalancer member delete web b
loadbalancer healthmonitor create --name up --type HTTP --delay 1 --timeout 2 --max-retries 1 web
loadbalancer healthmonitor set --url-path /health --expected-codes 200-204 --wait up
loadbalancer l7policy create --name hide --action REJECT http
loadbalancer l7rule create --type PATH --compare-type STARTS_WITH --value /admin --wait hide
loadbalancer l7policy list --listener http
loadbalancer flavorprofile create --name small --provider ovn --flavor-data {{}}
loadbalancer flavorprofile delete small
loadbalancer provider capability list ovn
loadbalancer quota defaults show
loadbalancer provider list -f value -c name
loadbalancer listener list --loadbalancer front -f value -c name
loadbalancer member list web -f value -c name -c weight -c operating_status
loadbalancer list --tags prod --provisioning-status ACTIVE -f value -c name -c operating_status
loadbalancer listener create --protocol SCTP --protocol-port 53 front
"""
FINISH = """
loadbalancer stats show front
loadbalancer listener stats show http
loadbalancer listener show http
loadbalancer pool show web
loadbalancer healthmonitor show up
loadbalancer member show web a
loadbalancer status show front
loadbalancer delete --cascade --wait front
"""


def test_the_stock_client_builds_a_load_balancer_that_works(cloud):
    network, mgmt = cloud.network("10.0.0.0/24"), cloud.lab.mgmt
    web = Web(cloud, cloud.guest(network, "10.0.0.5"), "a")
    [subnet] = cloud.api.list("subnet")

    def openstack(commands, root=""):
        variables = mgmt.environment()
        variables["OS_LOAD_BALANCER_ENDPOINT_OVERRIDE"] = variables["OS_ENDPOINT"] + root
        driver = mgmt.command(sys.executable, "-c", DRIVER)
        return subprocess.run(driver, input=commands, env=variables, capture_output=True, text=True)

    built = openstack(BUILD.format(subnet=subnet["id"]), "/load-balancer")
    assert built.stdout.splitlines()[-4:] == ["ovn", "http", "a ONLINE 3", "front ONLINE"], built.stderr
    assert "'SCTP' is not supported" in built.stderr
    assert fetch(web.guest.host, "10.0.0.80") == "a"
    assert "403" in Browser(web.guest, "10.0.0.80").get("/admin")

    finished = openstack(FINISH)
    assert finished.returncode == 0, finished.stderr
    tree = json.loads(finished.stdout[finished.stdout.rindex("\n{") :])["loadbalancer"]
    assert tree["listeners"][0]["pools"][0]["members"][0]["name"] == "a"
    cloud.converge()
    assert fetch(web.guest.host, "10.0.0.80") is None
