"""The types of the fields for TLS, and what a reference to Barbican stands for."""

import re
import ssl
from typing import Annotated, Literal, NamedTuple, get_args

from pydantic import AfterValidator, BeforeValidator, Field

from controller.apps.loadbalancer.values import IN_ORDER, among, shaped
from controller.model.values import BLANK_IS_NULL, NULL_IS_EMPTY, Text, canonical_uuid, null_is

_Version = Literal["TLSv1", "TLSv1.1", "TLSv1.2", "TLSv1.3"]
VERSIONS: tuple[str, ...] = get_args(_Version)
_SUITES = (
    *("TLS_AES_128_GCM_SHA256", "TLS_AES_256_GCM_SHA384", "TLS_CHACHA20_POLY1305_SHA256"),
    *("TLS_AES_128_CCM_SHA256", "TLS_AES_128_CCM_8_SHA256"),
)
_FORWARD_SECRET = (
    f"ECDHE-{key}-{cipher}"
    for cipher in ("AES128-GCM-SHA256", "AES256-GCM-SHA384", "CHACHA20-POLY1305")
    for key in ("ECDSA", "RSA")
)
DEFAULT_CIPHERS = ":".join((*_SUITES[:3], *_FORWARD_SECRET))
DEFAULT_VERSIONS = VERSIONS[2:]
DEFAULT_ALPN = ("h2", "http/1.1", "http/1.0")


class SecretName(NamedTuple):
    """Only the id of a reference counts. Its host is never contacted."""

    # "identity" for a certificate with its key, "ca" or "crl".
    role: str
    # "secrets" or "containers".
    collection: str
    id: str

    @classmethod
    def of(cls, role: str, reference: str) -> "SecretName":
        *path, last = reference.rstrip("/").split("/")
        return cls(role, "containers" if path[-1:] == ["containers"] else "secrets", canonical_uuid(last))

    @property
    def file(self) -> str:
        return f"{'.'.join(self)}.pem"


def split_ciphers(text: str) -> tuple[str, str]:
    """Those for TLS 1.2 and below, and the suites of 1.3. OpenSSL is given them apart."""
    names = [name for name in re.split("[:, ]", text) if name]
    older, suites = (":".join(name for name in names if (name in _SUITES) is new) for new in (False, True))
    return older, suites


def _ciphers(text: str) -> str:
    if older := split_ciphers(text)[0]:
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).set_ciphers(older)
        except ssl.SSLError:
            raise ValueError(f"OpenSSL knows none of the ciphers {older!r:.200}") from None
    return text


def _reference(text: str) -> str:
    try:
        SecretName.of("", text)
    except ValueError:
        raise ValueError(f"{text!r} must be the URL or the id of a secret in Barbican") from None
    return text


def _version(value: object) -> object:
    return next((each for each in VERSIONS if each.lower() == str(value).strip().lower()), value)


def _unbroken(versions: tuple[str, ...]) -> tuple[str, ...]:
    places = [VERSIONS.index(each) for each in versions]
    if max(places) - min(places) >= len(places):
        raise ValueError("a version between the lowest and the highest is missing")
    return versions


_Authentication = Literal["NONE", "OPTIONAL", "MANDATORY"]
_Reference = Annotated[Text, shaped(r"[!-~]+", "a URL or an id"), AfterValidator(_reference)]

Reference = Annotated[_Reference | None, BLANK_IS_NULL]
References = Annotated[tuple[_Reference, ...], Field(max_length=50), IN_ORDER, NULL_IS_EMPTY]
Authentication = Annotated[_Authentication, among(_Authentication), null_is("NONE")]
Ciphers = Annotated[
    str,
    Field(max_length=2048),
    shaped(r"[A-Za-z0-9][A-Za-z0-9:_+!@=., -]*", "a list of OpenSSL's ciphers, joined by ':'"),
    AfterValidator(_ciphers),
]
Versions = Annotated[
    tuple[Annotated[_Version, BeforeValidator(_version)], ...],
    Field(min_length=1, max_length=8),
    IN_ORDER,
    AfterValidator(_unbroken),
]
Alpn = Annotated[
    tuple[Literal["h2", "http/1.1", "http/1.0"], ...], Field(min_length=1, max_length=8), IN_ORDER
]
