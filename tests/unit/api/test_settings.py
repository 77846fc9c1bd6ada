import pytest
from sqlalchemy import make_url

from baryon_plugins.bgp.settings import BgpSettings
from controller import pki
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
        ("# nothing\n", "baryon.toml: has no settings"),
        ('auth = "token"\nAuth = "none"', "auth is set twice"),
        ('plugins = "none"\n[plugin.bgp]\nAuth = "token"', r"auth: it is not a setting of \[plugin.bgp]"),
        ('[plugin.bgp]\ndatabase = "sqlite:///a"', "database: .*above the file's first table"),
        ('[plugin.qos]\nauht = "token"', r"auht: it is not a setting of \[plugin.qos]"),
        ('[default_quotas]\nauth = "token"', "default_quotas.auth: "),
        ('database = "sqlite://var/lib/baryon.db"', "three slashes"),
        ('allowed_hosts = "ctl:9696"', "no port"),
        ("rest =", "baryon.toml: is not valid TOML.*"),
    ],
)
def test_a_bad_setting_is_named_with_its_cause(tmp_path, text, message):
    (tmp_path / "baryon.toml").touch(0o600)
    (tmp_path / "baryon.toml").write_text(text)
    with pytest.raises(SettingsError, match=message):
        load_settings(tmp_path / "baryon.toml")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(SettingsError, match=r"gone\.toml: cannot be read"):
        load_settings(tmp_path / "gone.toml")


def test_a_file_in_another_encoding_is_named(tmp_path):
    (tmp_path / "baryon.toml").write_text('auth = "token"', encoding="utf-16")
    with pytest.raises(SettingsError, match="is not UTF-8"):
        load_settings(tmp_path / "baryon.toml")


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("BARYON_AUHT", "Is BARYON_AUTH meant"),
        ("baryon_auth_mode", "'BARYON_AUTH_MODE' is not a setting"),
        ("BARYON_BGP_ROUTERID", "Is BARYON_BGP_ROUTER_ID meant"),
    ],
)
def test_a_misspelt_variable_is_refused_and_other_programs_are_not(monkeypatch, name, message):
    for other in ("URL", "TOKEN", "LAB", "LAB_SLOWNESS", "SHIM_NODE"):
        monkeypatch.setenv(f"BARYON_{other}", "1")
    assert load_settings(None).of(BgpSettings)

    monkeypatch.setenv(name, "token")
    with pytest.raises(SettingsError, match=message):
        load_settings(None).of(BgpSettings)


def test_blanks_around_a_value_are_no_part_of_it(tmp_path, monkeypatch):
    (config := tmp_path / "baryon.toml").write_text('database = "sqlite:///a "\ndefault_project = " ops"')
    monkeypatch.setenv("BARYON_TLS", "\r")
    monkeypatch.setenv("BARYON_AUTH", "token\r")
    settings = load_settings(config)
    assert (settings.database, settings.default_project, settings.auth) == ("sqlite:///a", "ops", "token")

    monkeypatch.setenv("BARYON_DATABASE", "sqlite:///b\r")
    assert load_settings(config).database == "sqlite:///b"
    assert load_settings(config, database="SQLite:///c ").database == "sqlite:///c"


@pytest.mark.parametrize("password", ["plain", "p@ss", "a/b?c#d,e:f", "@@", "100%"])
@pytest.mark.parametrize("hosts", ["db", "a:1,b:2"])
def test_postgresqls_url_may_be_written_as_its_own_clients_take_it(password, hosts):
    url = make_url(load_settings(None, database=f"postgres://me:{password}@{hosts}/baryon?user=a@b").database)

    assert (url.drivername, url.password, url.database) == ("postgresql", password, "baryon")
    assert (url.host or ",".join(url.query["host"])) == hosts


@pytest.mark.parametrize("secret", ["baryon.toml", "controllers/ctl/key.pem"])
def test_a_secret_that_everyone_can_read_is_refused(tmp_path, secret):
    pki.create_authorities(tmp_path)
    tls = pki.issue(tmp_path, "controllers", "ctl", ["127.0.0.1"], days=1, replace=False)
    (config := tmp_path / "baryon.toml").write_text('database = "postgresql://me:hunter2@db/baryon"')
    config.chmod(0o640)
    assert load_settings(config, tls=tls).tls == tls

    (tmp_path / secret).chmod(0o644)
    with pytest.raises(SettingsError, match=f"chmod o= {tmp_path / secret}"):
        load_settings(config, tls=tls)


@pytest.mark.parametrize(
    ("given", "enabled"),
    [
        ({"plugins": "qos"}, "bgp firewall flavors metering qos trunk vpn"),
        ({"plugins": []}, "bgp firewall flavors metering qos trunk vpn"),
        ({"plugins": "qos", "disabled_plugins": "BGP, qos"}, "firewall flavors metering trunk vpn"),
        ({"plugins": "none,qos"}, "qos"),
    ],
)
def test_a_plugin_is_off_only_when_that_is_said(given, enabled):
    assert load_settings(None, **given).plugins == tuple(enabled.split())
