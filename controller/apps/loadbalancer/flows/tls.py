"""haproxy's options for TLS, from clients and to members."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from controller.apps.loadbalancer.flows.text import Files, word
from controller.apps.loadbalancer.model import Listener, Pool, TlsEnd
from controller.apps.loadbalancer.values_tls import VERSIONS, split_ciphers
from controller.model.record import Record

_VERIFY = {"OPTIONAL": "optional", "MANDATORY": "required"}
_HAPROXY_VERSIONS = ("TLSv1.0", *VERSIONS[1:])
HEADER_SAMPLES = {
    "X-SSL-Client-Verify": "%[ssl_c_verify]",
    "X-SSL-Client-Has-Cert": "%[ssl_c_used]",
    "X-SSL-Client-DN": "%{+Q}[ssl_c_s_dn]",
    "X-SSL-Client-CN": "%{+Q}[ssl_c_s_dn(cn)]",
    "X-SSL-Issuer": "%{+Q}[ssl_c_i_dn]",
    "X-SSL-Client-SHA1": "%{+Q}[ssl_c_sha1,hex]",
    "X-SSL-Client-Not-Before": "%{+Q}[ssl_c_notbefore]",
    "X-SSL-Client-Not-After": "%{+Q}[ssl_c_notafter]",
}


@dataclass(frozen=True, slots=True, kw_only=True)
class Secret(Record):
    """What Barbican gave, or why it gave nothing. The id is the name of its file."""

    pem: str = field(default="", repr=False)
    problem: str = ""


def bind_options(listener: Listener, files: Files) -> Iterator[str]:
    names = listener.secrets
    # haproxy picks by the name that a client asks for, and else takes the first.
    certificates = "".join(f"{name.file}\n" for name in names if name.role == "identity")
    yield f"ssl crt-list {files.add(certificates, 'list')}"
    if verify := _VERIFY.get(listener.client_authentication):
        yield f"verify {verify}"
        yield from (f"{name.role}-file {name.file}" for name in names if name.role != "identity")
    yield from _protocol_options(listener)


def server_options(pool: Pool) -> Iterator[str]:
    yield f"ssl sni ssl_fc_sni verify {'required' if pool.ca_tls_container_ref else 'none'}"
    for name in pool.secrets:
        yield f"crt {name.file}" if name.role == "identity" else f"{name.role}-file {name.file}"
    yield from _protocol_options(pool)
    if pool.alpn_protocols and "http/1.1" in pool.alpn_protocols:
        yield "check-alpn http/1.1"


def strict_transport(listener: Listener) -> Iterator[str]:
    if listener.hsts_max_age is not None:
        flags = {"; includeSubDomains": listener.hsts_include_subdomains, "; preload": listener.hsts_preload}
        value = f"max-age={listener.hsts_max_age}" + "".join(filter(flags.get, flags))
        yield f"http-after-response set-header Strict-Transport-Security {word(value)}"


def _protocol_options(end: TlsEnd) -> Iterator[str]:
    older, suites = split_ciphers(end.tls_ciphers or "")
    places = [VERSIONS.index(each) for each in end.tls_versions or ()]
    lowest = min(places) if older else max(places)
    yield f"ssl-min-ver {_HAPROXY_VERSIONS[lowest]} ssl-max-ver {_HAPROXY_VERSIONS[max(places)]}"
    if older:
        # At its usual level, OpenSSL 3 speaks nothing below 1.2.
        yield f"ciphers {word(older + (':@SECLEVEL=0' if lowest < VERSIONS.index('TLSv1.2') else ''))}"
    if suites:
        yield f"ciphersuites {suites}"
    if end.alpn_protocols:
        yield f"alpn {','.join(end.alpn_protocols)}"
