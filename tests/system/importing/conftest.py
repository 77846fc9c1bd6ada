import json

import pytest
from typer.testing import CliRunner

from controller.cli.main import app
from tests.system.importing.neutron import entry

# Not every kernel has VLAN devices. `./run test-kernel` names the file, and so runs it.
collect_ignore = ["test_vlan_devices.py"]


@pytest.fixture(scope="module")
def importer(tmp_path_factory):
    """Runs the command. A source is a URL, or an entry of clouds.yaml."""
    clouds = tmp_path_factory.mktemp("clouds") / "clouds.yaml"

    def importer(source, target, *words, exits=0, name="old", **variables):
        clouds.write_text(
            json.dumps({"clouds": {"old": entry(source) if isinstance(source, str) else source}})
        )
        variables |= {"OS_CLIENT_CONFIG_FILE": str(clouds), "BARYON_URL": target, "no_proxy": "*"}
        result = CliRunner().invoke(
            app, ["import", "--from", name, *words], env=variables, catch_exceptions=False
        )
        assert result.exit_code == exits, result.output
        return json.loads(result.stdout) if "--json" in words else result

    return importer
