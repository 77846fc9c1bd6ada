import pytest

from controller.settings import Endpoint, SegmentRange, SettingsError, load_settings


def test_a_flag_beats_a_variable_which_beats_the_file(tmp_path, monkeypatch):
    config = tmp_path / "baryon.toml"
    lines = ['rest = "127.0.0.1:1"', 'grpc = "127.0.0.1:1"', 'openflow = "[::1]:1"', 'Log-Level = "DEBUG"']
    config.write_text("\r\n".join(["\ufeff", *lines, 'vlan_ranges = ["a:1:9", "b:5:5"]']))
    monkeypatch.setenv("BARYON_REST", "127.0.0.1:2")
    monkeypatch.setenv("BARYON_GRPC", "localhost:2")

    settings = load_settings(config, rest="127.0.0.1:3", grpc=None)

    assert (settings.rest, settings.grpc) == (Endpoint("127.0.0.1", 3), Endpoint("127.0.0.1", 2))
    assert (settings.openflow_target, settings.log_level) == ("tcp:[::1]:1", "debug")
    assert settings.vlan_ranges == (SegmentRange("a", 1, 9), SegmentRange("b", 5, 5))


def test_listening_beyond_loopback_without_auth_needs_the_setting():
    with pytest.raises(SettingsError, match=r"rest: .*allow_remote_without_auth"):
        load_settings(None, rest="0.0.0.0:9696")
    assert (
        load_settings(
            None, rest="0.0.0.0:9696", allow_remote_without_auth=True, allow_remote_without_tls=True
        ).rest.host
        == "0.0.0.0"
    )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("rest = 9696", "rest: .*HOST:PORT"),
        ('rest = "127.0.0.1:70000"', "rest: .*65535"),
        ('openflow = "0.0.0.0:6653"', "advertised_openflow: "),
        ('database = "mysql://me:hunter2@db/baryon"', "database: it must be sqlite:///PATH or [^2]*$"),
        ('auth = "magic"', "auth: .*'none'"),
        ('vxlan_ranges = "9:1"', "vxlan_ranges: .*FIRST <= LAST"),
        ('vlan_ranges = "100:199"', "vlan_ranges: .*PHYSNET:FIRST:LAST"),
        ('tenant_network_type = "vlan"', "vlan_ranges: .*at least one"),
        ('tunnel_bridge = "br-int"', "tunnel_bridge: "),
        ("underlay_mtu = 100", "underlay_mtu: .*576"),
        ("node_timeout = nan", "node_timeout: "),
        ("colour = 1", "baryon.toml: 'colour' is not a setting"),
        ("rest =", "baryon.toml: is not valid TOML.*"),
    ],
)
def test_a_bad_setting_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "baryon.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings(tmp_path / "baryon.toml")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"gone\.toml: cannot be read"):
        load_settings(tmp_path / "gone.toml")
