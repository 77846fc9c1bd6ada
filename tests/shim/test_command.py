import subprocess
import sys

import pytest

DIAL = ("--node", "hv1", "--controller", "127.0.0.1:1")


@pytest.mark.parametrize(
    ("words", "config", "complaint"),
    [
        (DIAL[2:], "", "node: Field required"),
        ((*DIAL[:3], "nowhere"), "", "controllers: 'nowhere' is not HOST:PORT"),
        (DIAL, "state = [", "is not a readable TOML file"),
        (DIAL, "upstream_resolver = '192.0.2.1'", "upstream_resolver: Extra inputs"),
        (DIAL, "Nova-Metadata-URL = 'http://127.0.0.1:1'\r\n", "needs metadata_secret"),
    ],
)
def test_a_wrong_call_is_refused_by_name(tmp_path, words, config, complaint):
    (tmp_path / "shim.toml").write_text(config)
    command = [sys.executable, "-m", "node_shim.main", *words, "--config", tmp_path / "shim.toml"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2
    assert complaint in done.stderr
