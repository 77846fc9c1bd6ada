"""An outage shows in the check and in the metrics, and the audit trail says who. See also test_alerts.py."""

import json
import re
import resource
import subprocess

from prometheus_client.parser import text_string_to_metric_families

from controller.debug.supplies import LOW_DAYS, LOW_SHARE
from controller.lab.waiting import wait_until
from controller.model.network import Network
from tests.support.forking import run_baryon
from tests.support.guarded import guarded_server
from tests.support.monitoring import ALERTS, DEPLOY, METRICS_TOKEN, QUERIES, RULES, write_configuration


def value(text, name, **labels):
    samples = (each for family in text_string_to_metric_families(text) for each in family.samples)
    return sum(each.value for each in samples if each.name == name and labels.items() <= each.labels.items())


def test_the_rules_and_the_dashboard_are_valid_and_name_real_metrics(sandbox, tmp_path):
    panels = [{"record": f"panel{number}", "expr": each} for number, each in enumerate(QUERIES)]
    (tmp_path / "panels.yml").write_text(json.dumps({"groups": [{"name": "panels", "rules": panels}]}))
    for words in (
        ["rules", DEPLOY / "prometheus-rules.yml", tmp_path / "panels.yml"],
        ["config", write_configuration(tmp_path, ["127.0.0.1:9696"])],
    ):
        done = subprocess.run(["promtool", "check", *words], capture_output=True, text=True)
        assert not done.returncode, done

    real = set(re.findall(r"^# TYPE (\w+)", sandbox.api.http.get("/metrics").text, re.MULTILINE))
    used = set(re.findall(r"baryon_\w+", " ".join([*QUERIES, *(each["expr"] for each in ALERTS)])))
    assert len(used) > 20 and {re.sub("_(bucket|count)$", "", each) for each in used} <= real
    assert all(each["annotations"]["action"] for each in ALERTS)
    assert f"_capacity < {LOW_SHARE}\n" in RULES and f"< {LOW_DAYS} * 86400" in RULES


def test_a_dead_shim_and_a_lost_uplink_show(cloud):
    def shown(name, **labels):
        return value(cloud.api.http.get("/metrics").text, f"baryon_{name}", **labels)

    wait_until(lambda: shown("conntrack_free", node="hv1") > 0, "the shim to read its conntrack table")
    wait_until(lambda: shown("shim_connected") == 2 and shown("uplink_up", node="hv2") == 2, "all to be up")
    cloud.kill("hv1-shim")
    cloud.cut("hv2", "physnet1")
    wait_until(lambda: shown("shim_connected") == 1 and shown("uplink_up", node="hv2") == 1, "both to show")

    done = cloud.baryon("status", "--check", check=False)
    assert done.returncode == 1
    assert "hv1: its shim is not connected" in done.stdout and "hv2: every link of br-vlan" in done.stdout
    cloud.mend("hv2", "physnet1")
    cloud.start("hv1-shim")
    wait_until(lambda: shown("shim_connected") == 2 and shown("uplink_up", node="hv2") == 2, "both to end")


def test_a_scraper_the_check_and_the_audit_command_on_a_controller_with_tokens(tmp_path):
    settings = {"METRICS_TOKEN": METRICS_TOKEN, "VXLAN_RANGES": "1:2", "LOG_LEVEL": "error"}
    with guarded_server(tmp_path, **{f"BARYON_{name}": each for name, each in settings.items()}) as guarded:
        http, admin = guarded.server.http, {"X-Auth-Token": guarded.token("ops", "admin")}
        scraper = {"Authorization": f"Bearer {METRICS_TOKEN}"}
        access = {"BARYON_URL": guarded.server.url, "BARYON_TOKEN": admin["X-Auth-Token"], "no_proxy": "*"}

        def scraped(name, **labels):
            return value(http.get("/metrics", headers=scraper).text, f"baryon_{name}", **labels)

        def baryon(*words, exits=0):
            done = run_baryon(*words, **access)
            assert done.returncode == exits, done
            return done.stdout

        label = {"metering_label": {"name": "of-a-tenant", "project_id": "red"}}
        assert http.post("/v2.0/metering/metering-labels", json=label, headers=admin).is_success
        wait_until(lambda: "of-a-tenant" in http.get("/metrics", headers=admin).text, "an admin to see it")
        assert "of-a-tenant" not in http.get("/metrics", headers=scraper).text and scraped("leader") == 1
        assert http.get("/metrics").status_code == 401
        assert http.get("/v2.0/networks", headers=scraper).status_code == 401
        assert "Outages: none" in baryon("status", "--check")

        red = guarded.grpc("red")
        red.call(Network, "BatchCreate", body=[{"name": "one\x1b[2J"}, {"name": "two"}]).ok()
        assert red.call(Network, "Update", {"id": "nonsense"}, {"name": "three"}).status == 404
        assert guarded.grpc().call(Network, "Delete", {"id": "any"}).status == 401
        wait_until(lambda: scraped("segments_free", network_type="vxlan") == 0, "the ids to run out")
        assert "0 of 2 vxlan segment ids are free" in baryon("status", "--check", exits=1)
        trail = baryon("audit", "--since", "1h")
        for said in (
            r"create network one\x1b[2J",
            "member of red, from 127.0.0.1, grpc-python",
            "baryon.v1.NetworkService.BatchCreate",
            "refused: update network nonsense",
            "sent name=three",
            "NOT_FOUND NetworkNotFound",
            "by an unknown caller, from 127.0.0.1",
        ):
            assert said in trail

        database = f"--database={guarded.server.flags['database']}"
        token = json.loads(baryon("token", "create", "--project=red", "--json", database))
        baryon("token", "revoke", token["id"], database)
        assert http.post("/baryon/v1/repair", headers=admin | {"X-Forwarded-For": "192.0.2.7"}).is_success
        repair, revoked, made = json.loads(baryon("audit", "--limit=3", "--json"))
        assert (repair["address"], repair["forwarded_for"]) == ("127.0.0.1", "192.0.2.7")
        assert (revoked["operation"], revoked["before"]) == ("baryon token revoke", made["after"])
        assert (made["after"]["role"], made["after"]["digest"]) == ("member", "***")

        # No file can be written beyond its first byte, as on a full disk.
        limits = resource.prlimit(pid := guarded.server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, (1, limits[1]))
        assert http.post("/v2.0/address-groups", json={"address_group": {}}, headers=admin).status_code == 503
        assert scraped("write_failures_total") > 0 and "Writes fail" in baryon("status", "--check", exits=1)
        resource.prlimit(pid, resource.RLIMIT_FSIZE, limits)
        assert "503 ServiceUnavailable" in baryon("audit", "--refused", "--resource=address-group")
