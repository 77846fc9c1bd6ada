import subprocess
import sys

import pytest

from controller import pki
from node_shim.settings import load_settings

DIAL = ("--node", "hv1", "--controller", "127.0.0.1:1")


@pytest.mark.parametrize(
    ("words", "config", "complaint"),
    [
        (DIAL[2:], "", "node: Field required"),
        ((*DIAL[:3], "nowhere"), "", "controllers: 'nowhere' is not HOST:PORT"),
        (DIAL, "state = [", "is not a readable TOML file"),
        (DIAL, "upstream_resolver = '192.0.2.1'", "upstream_resolver: Extra inputs"),
        (DIAL, "Nova-Metadata-URL = 'http://127.0.0.1:1'\r\n", "needs metadata_secret"),
        (DIAL, "nova_metadata_url = 'http://nova:secret@127.0.0.1:1'", "no user, password"),
        (DIAL, "state = '/a'\nState = '/b'", "state is set twice"),
    ],
)
def test_a_wrong_call_is_refused_by_name(tmp_path, words, config, complaint):
    (tmp_path / "shim.toml").write_text(config)
    command = [sys.executable, "-m", "node_shim.main", *words, "--config", tmp_path / "shim.toml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert complaint in done.stderr


@pytest.fixture
def config(tmp_path):
    (tmp_path / "shim.toml").touch(0o600)
    return tmp_path / "shim.toml"


def test_blanks_around_a_value_are_no_part_of_it(config, monkeypatch):
    config.write_text('\ufeffnode = " hv1 "\r\nupstream_resolvers = ["192.0.2.1 "]\ncontrollers = "ctl:9698"')
    monkeypatch.setenv("BARYON_SHIM_METADATA_SECRET", "two words\r")
    monkeypatch.setenv("BARYON_SHIM_TLS", "\r")

    settings = load_settings(config)

    assert (settings.node, settings.metadata_secret.get_secret_value()) == ("hv1", "two words")
    assert (str(*settings.upstream_resolvers), settings.tls) == ("192.0.2.1", None)


def test_a_misspelt_variable_is_refused(monkeypatch):
    monkeypatch.setenv("BARYON_SHIM_TSL", "/etc/baryon/node-tls")
    with pytest.raises(ValueError, match="'BARYON_SHIM_TSL' is not a setting"):
        load_settings(None, node="hv1", controllers=["ctl:9698"])


@pytest.mark.parametrize("secret", ["shim.toml", "nodes/hv1/key.pem"])
def test_a_secret_that_everyone_can_read_is_refused(config, tmp_path, secret):
    pki.create_authorities(tmp_path)
    tls = pki.issue(tmp_path, "nodes", "hv1", [], days=1, replace=False)
    config.write_text('node = "hv1"\ncontrollers = "ctl:9698"\nmetadata_secret = "x"')
    (tmp_path / secret).chmod(0o640)
    assert load_settings(config, tls=tls).tls == tls

    (tmp_path / secret).chmod(0o644)
    with pytest.raises(ValueError, match=f"chmod o= {tmp_path / secret}"):
        load_settings(config, tls=tls)
