"""The rules and the dashboard in deploy/, and a real Prometheus that runs those rules."""

import json
import re
import subprocess
from contextlib import nullcontext, suppress
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlencode

import yaml

from controller.lab.loopback import spare_port
from controller.lab.waiting import wait_until

DEPLOY = Path(__file__).parents[2] / "deploy"
RULES = (DEPLOY / "prometheus-rules.yml").read_text()
ALERTS = [rule for group in yaml.safe_load(RULES)["groups"] for rule in group["rules"]]
PANELS = json.loads((DEPLOY / "grafana-dashboard.json").read_text())["panels"]
QUERIES = [target["expr"] for panel in PANELS for target in panel["targets"]]
METRICS_TOKEN = "only-for-metrics"


def write_configuration(folder, targets, ca=None):
    """The shipped one, in which only the addresses and the times differ."""
    configuration = yaml.safe_load((DEPLOY / "prometheus.yml").read_text())
    [job] = configuration["scrape_configs"]
    job |= {"scrape_interval": "3s", "static_configs": [{"targets": targets}]}
    if ca:
        (folder / job["tls_config"]["ca_file"]).write_bytes(ca.read_bytes())
    else:
        del job["scheme"], job["tls_config"]
    (folder / job["authorization"]["credentials_file"]).write_text(f"{METRICS_TOKEN}\n")
    (folder / "prometheus-rules.yml").write_text(
        re.sub(r"for: \w+", "for: 4s", RULES).replace("[5m]", "[15s]")
    )
    (folder / "prometheus.yml").write_text(
        json.dumps(configuration | {"global": {"evaluation_interval": "1s"}})
    )
    return folder / "prometheus.yml"


class Prometheus:
    """On a host of a lab, or else on loopback."""

    def __init__(self, folder, targets, ca=None, host=None):
        self._host, self._port, self._targets = host, spare_port(), len(targets)
        words = ["prometheus", f"--config.file={write_configuration(folder, targets, ca)}"]
        words += [f"--storage.tsdb.path={folder}/data", f"--web.listen-address=127.0.0.1:{self._port}"]
        with (folder / "prometheus.log").open("w") as log:
            self._process = subprocess.Popen(host.command(*words) if host else words, stderr=log)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.wait()

    def query(self, expression):
        return self._get(f"query?{urlencode({'query': expression})}")["result"]

    def alerts(self, state=None):
        found = self._get("alerts")["alerts"]
        return {
            each["labels"]["alertname"].removeprefix("Baryon"): each
            for each in found
            if state in (None, each["state"])
        }

    def is_quiet(self):
        """Returns once it has scraped every target thrice, and no alert fires or is about to."""

        def scraped():
            with suppress(OSError, ValueError):  # it is starting
                return len(self.query("sum_over_time(up[12s]) >= 3")) == self._targets and not self.alerts()

        try:
            wait_until(scraped, "every alert to end", 120)
        except Exception as error:
            raise AssertionError(self.alerts()) from error

    def fires(self, name, saying=""):
        alert = wait_until(lambda: self.alerts("firing").get(name), f"{name} to fire", 120)
        assert saying in alert["annotations"]["summary"], alert
        print(f"{name}: {alert['annotations']['summary']}. All that fire: {sorted(self.alerts('firing'))}")

    def _get(self, path):
        connection = HTTPConnection("127.0.0.1", self._port, timeout=60)
        with self._host.entered() if self._host else nullcontext():
            connection.connect()
        try:
            connection.request("GET", f"/api/v1/{path}")
            return json.load(connection.getresponse())["data"]
        finally:
            connection.close()
