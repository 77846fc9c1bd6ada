"""Turns what Barbican holds into the PEM that haproxy reads.

It runs as a program with little CPU time: a bundle can ask for any number of rounds to derive its key.
"""

import base64
import json
import resource
import sys
from collections.abc import Callable, Mapping

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    load_pem_private_key,
    pkcs12,
)

_CPU_SECONDS = 2
# A container's secrets by name, or a lone secret under "".
_Parts = Mapping[str, bytes]


def _identity(parts: _Parts) -> bytes:
    if "" in parts:
        key, certificate, chain = pkcs12.load_key_and_certificates(parts[""], None)
    else:
        key = load_pem_private_key(parts["private_key"], parts.get("private_key_passphrase"))
        text = parts["certificate"] + b"\n" + parts.get("intermediates", b"")
        certificate, *chain = x509.load_pem_x509_certificates(text)
    if not (key and certificate and key.public_key() == certificate.public_key()):
        raise ValueError
    public = b"".join(each.public_bytes(Encoding.PEM) for each in (certificate, *chain))
    return public + key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())


def _authorities(parts: _Parts) -> bytes:
    return b"".join(each.public_bytes(Encoding.PEM) for each in x509.load_pem_x509_certificates(parts[""]))


def _revocations(parts: _Parts) -> bytes:
    """A chain of authorities needs a list from each."""
    mark = b"-----BEGIN X509 CRL-----"
    first, *rest = parts[""].split(mark)[1:]
    return b"".join(x509.load_pem_x509_crl(mark + each).public_bytes(Encoding.PEM) for each in (first, *rest))


_ROLES: dict[str, tuple[Callable[[_Parts], bytes], str]] = {
    "identity": (_identity, "a certificate with its key: PKCS#12 with no passphrase, or a container of both"),
    "ca": (_authorities, "a secret with certificates in PEM"),
    "crl": (_revocations, "a secret with a revocation list in PEM"),
}

if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (_CPU_SECONDS, _CPU_SECONDS))
    convert, form = _ROLES[sys.argv[1]]
    try:
        pem = convert({name: base64.b64decode(text) for name, text in json.load(sys.stdin).items()})
    except (ValueError, KeyError, TypeError, UnsupportedAlgorithm):
        print(f"it is not {form}", end="")  # the library's words could quote the secret
        sys.exit(2)
    sys.stdout.buffer.write(pem)
