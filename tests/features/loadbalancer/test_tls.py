"""TLS from clients and to members. With TEST_BARBICAN, a Python that has Barbican, it uses the real one."""

import os
import ssl
from contextlib import ExitStack

import pytest
from cryptography.hazmat.primitives.asymmetric import rsa

from controller.lab.api import ApiError
from controller.lab.lab import Lab
from controller.lab.waiting import wait_until
from tests.support.balancing import Balancer, Browser, Web
from tests.support.barbican import barbican
from tests.support.certificates import Party
from tests.support.cloud import Cloud
from tests.support.identity import Identity


@pytest.fixture
def cloud(root, tmp_path):
    """Of its own, because it needs Keystone."""
    with Lab.up(tmp_path / "lab", nodes=2) as lab, (cloud := Cloud(lab)).cleanup:
        yield cloud


def test_tls_is_ended_and_started_with_keys_that_are_stored_nowhere(cloud, tmp_path):
    lab, api, controller = cloud.lab, cloud.api, cloud.lab.controllers["controller1"]
    with controller.entered():
        identity = cloud.cleanup.enter_context(Identity())
    running = cloud.cleanup.enter_context(ExitStack())
    secrets = running.enter_context(barbican(controller, identity, tmp_path, os.environ.get("TEST_BARBICAN")))
    identity.take_over(lab)
    red, blue = (identity.account(project, "member") for project in ("red", "blue"))
    tokens = {
        "red": identity.issue(red),
        "blue": identity.issue(blue),
        "admin": api.http.headers["X-Auth-Token"],
    }

    def as_(who, call, *args, **fields):
        api.http.headers["X-Auth-Token"] = tokens[who]
        try:
            return call(*args, **fields)
        finally:
            api.http.headers["X-Auth-Token"] = tokens["admin"]

    def store(payload):
        return secrets.store(tokens["red"], payload)

    ca, other_ca = Party(tmp_path, "ca"), Party(tmp_path, "other")
    shop, blog, alice, mallory, proxy = (
        Party(tmp_path, name, ca) for name in ("shop.test", "blog.test", "alice", "mallory", "proxy")
    )
    weak = Party(tmp_path, "weak.test", ca, rsa.generate_private_key(65537, 1024))
    network = cloud.network("10.0.0.0/24", project_id=red.project_id)
    client, server = (cloud.guest(network, on=node) for node in ("hv1", "hv2"))
    plain = Web(cloud, server, "plain")
    secure = Web(cloud, server, "secure", port=443, tls=ca.trusted(ssl.PROTOCOL_TLS_SERVER, by=shop))
    balancer = Balancer(cloud, network)

    def listen(port, member, who="red", pool=(), **fields):
        pool = {
            "protocol": "HTTP",
            "lb_algorithm": "ROUND_ROBIN",
            "members": [member.as_member()],
            **dict(pool),
        }
        fields = {
            "protocol": "TERMINATED_HTTPS",
            "loadbalancer_id": balancer.id,
            "default_pool": pool,
        } | fields
        return as_(who, api.create, "listener", protocol_port=port, **fields)

    def ask(port, name="shop.test", by=None, path="/", context=None):
        try:
            browser = Browser(client, balancer.ip, port, context or ca.trusted(by=by), name)
            text = browser.get(path)
        except OSError:
            return None
        return text if browser.reply.status == 200 else browser.reply.status

    front, authority = {"default_tls_container_ref": store(shop.bundle)}, store(ca.public)
    in_parts = secrets.contain(tokens["red"], certificate=blog.public, private_key=blog.private)
    public = listen(443, plain, **front, sni_container_refs=[in_parts], hsts_max_age=60, hsts_preload=True)
    ending = f"A certificate of listener {public['id']}"
    wait_until(lambda: ending in str(api.call("GET", "/baryon/v1/overview")["notices"]), "its end to show")
    assert "\nbaryon_lb_certificate_expiry_timestamp_seconds " in api.http.get("/metrics").text
    rules = [
        {"type": "SSL_DN_FIELD", "key": "CN", "compare_type": "REGEX", "value": "^ali"},
        {"type": "SSL_CONN_HAS_CERT", "compare_type": "EQUAL_TO", "value": "True"},
        {"type": "SSL_VERIFY_RESULT", "compare_type": "EQUAL_TO", "value": "0"},
        {"type": "PATH", "compare_type": "EQUAL_TO", "value": "/not-alice"},
    ]
    listen(
        444,
        plain,
        **front,
        client_authentication="MANDATORY",
        client_ca_tls_container_ref=authority,
        client_crl_container_ref=store(ca.revoke(mallory)),
        insert_headers={"X-SSL-Client-CN": "true", "X-Forwarded-Proto": "true"},
        tls_versions=["TLSv1.3"],
        l7policies=[{"action": "REJECT", "rules": rules}],
    )
    onward = {"tls_enabled": True, "tls_container_ref": store(proxy.bundle)}
    monitor = {"type": "HTTPS", "delay": 1, "timeout": 5, "max_retries": 1}
    listen(445, secure, **front, pool=onward | {"ca_tls_container_ref": authority, "healthmonitor": monitor})
    listen(446, secure, **front, pool=onward | {"ca_tls_container_ref": store(other_ca.public)})
    balancer.settle()

    browser = Browser(client, balancer.ip, 443, ca.trusted(), "blog.test")
    assert (browser.get(), ask(443), ask(443, "else.test")) == ("plain", "plain", None)
    assert browser.reply.getheader("Strict-Transport-Security") == "max-age=60; preload"
    modern, old = ca.trusted(), ca.trusted(by=alice)
    modern.set_alpn_protocols(["h2"])
    assert Browser(client, balancer.ip, 443, modern, "shop.test").socket.selected_alpn_protocol() == "h2"
    old.maximum_version = ssl.TLSVersion.TLSv1_2
    assert (ask(443, context=old), ask(444, context=old)) == ("plain", None)
    assert [ask(444, by=each) for each in (None, mallory, other_ca, alice)] == [None, None, None, "plain"]
    assert [plain.requests["/"][name] for name in ("X-SSL-Client-CN", "X-Forwarded-Proto")] == [
        "alice",
        "https",
    ]
    assert [ask(444, by=each, path="/not-alice") for each in (alice, proxy)] == [403, "plain"]
    assert (ask(445), ask(446)) == ("secure", 503)

    # Baryon's account can read red's secrets by now, and that gives blue nothing.
    theirs = cloud.network("10.1.0.0/24", project_id=blue.project_id)
    pools = [{"protocol": "HTTP", "lb_algorithm": "ROUND_ROBIN"} | onward]
    with pytest.raises(ApiError, match=r"400.*Barbican answers 403"):
        as_("blue", api.create, "loadbalancer", vip_network_id=theirs.id, pools=pools)
    with pytest.raises(ApiError, match=r"400.*not a certificate with its key"):
        listen(447, plain, default_tls_container_ref=authority)

    refused = listen(447, plain, default_tls_container_ref=store(weak.bundle))
    balancer.settle()
    assert "unable to load SSL certificate" in api.get("listener", refused["id"])["status_reason"]
    assert (ask(447, "weak.test"), ask(443)) == (None, "plain")
    as_(
        "red", api.update, "listener", public["id"], default_tls_container_ref=in_parts, sni_container_refs=[]
    )
    balancer.settle()
    assert (ask(443), ask(443, "blog.test")) == (None, "plain")

    def fail_over():
        api.call("PUT", f"/v2/lbaas/loadbalancers/{balancer.id}/failover")
        balancer.settle()

    def holders(party):
        line = party.private.splitlines()[1]
        folders = (lab.site.folder, *map(lab.site.shim_state, lab.nodes))  # with the database and every log
        files = (each for folder in folders for each in folder.rglob("*") if each.is_file())
        return [each for each in files if line in each.read_bytes()]

    identity.take_over(lab)
    fail_over()
    assert (ask(443, "blog.test"), ask(445)) == ("plain", "secure")
    wait_until(lambda: len(holders(shop)) == 1, "the old node to forget the key")
    for party in (shop, blog, proxy):
        [file] = holders(party)
        assert file.is_relative_to(lab.site.shim_state(balancer.node)) and file.stat().st_mode & 0o077 == 0

    # With no Barbican, what runs goes on. Only what has to move is lost.
    running.close()
    identity.take_over(lab)
    listen(80, plain, protocol="HTTP")
    balancer.settle()
    assert (ask(443, "blog.test"), ask(445)) == ("plain", "secure")
    fail_over()
    assert "Barbican does not answer" in api.get("listener", public["id"])["status_reason"]
    assert (ask(443, "blog.test"), Browser(client, balancer.ip).get()) == (None, "plain")
