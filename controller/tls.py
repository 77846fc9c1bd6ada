"""The controller's side of TLS. Its folder, which `baryon pki` makes, holds these files."""

import ssl
from functools import cache
from pathlib import Path
from typing import Any, cast

# The CA is the other side's: a controller has that of the nodes, and a node that of the controllers.
CERTIFICATE, KEY, CA = "cert.pem", "key.pem", "ca.pem"
# A controller also has its own side's CA, to know the other controller of a pair.
PEER_CA = "peer-ca.pem"
# And, once a node's certificate has been revoked, the list of those.
CRL = "crl.pem"


class WrongNode(ConnectionError):
    pass


@cache
def accepting_nodes(folder: Path) -> ssl.SSLContext:
    return _for_nodes(ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER), folder)


@cache
def dialling_nodes(folder: Path) -> ssl.SSLContext:
    return _for_nodes(ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT), folder)


@cache
def dialling_peer(folder: Path) -> ssl.SSLContext:
    return ssl.create_default_context(cafile=folder / PEER_CA)


@cache
def revoked_serials(folder: Path) -> frozenset[int]:
    if not (folder / CRL).exists():
        return frozenset()
    from cryptography import x509  # slow to load

    try:
        revoked = x509.load_pem_x509_crl((folder / CRL).read_bytes())
        signers = x509.load_pem_x509_certificates((folder / CA).read_bytes())
        if any(revoked.is_signature_valid(cast(Any, each.public_key())) for each in signers):
            return frozenset(each.serial_number for each in revoked)
    except ValueError:
        pass
    raise ValueError(f"{folder / CRL} is not a revocation list of the CA in {CA}. Copy it again")


def is_revoked(certificate: bytes, folder: Path) -> bool:
    """For gRPC, which takes no revocation list."""
    from cryptography import x509

    return x509.load_pem_x509_certificate(certificate).serial_number in revoked_serials(folder)


def require_node(certificate: Any, name: str) -> None:
    """A peer's verified certificate speaks for one node."""
    subject = dict(pair for part in certificate["subject"] for pair in part)
    if (named := subject.get("commonName", "")).lower() != name.lower():
        raise WrongNode(f"its certificate is that of {named!r}, not of {name}")


def _for_nodes(context: ssl.SSLContext, folder: Path) -> ssl.SSLContext:
    context.check_hostname = False  # a node is known by its name in Baryon, not by an address
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_cert_chain(folder / CERTIFICATE, folder / KEY, password="")
    context.load_verify_locations(folder / CA)
    if revoked_serials(folder):
        context.load_verify_locations(folder / CRL)
        context.verify_flags |= ssl.VERIFY_CRL_CHECK_LEAF
    return context
