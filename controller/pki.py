"""Two certificate authorities, and the folders that they issue to controllers and nodes.

Open vSwitch accepts any certificate of the CA that it trusts. With one CA, a node could program another.
"""

import ipaddress
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from controller.settings_input import require_private
from controller.tls import CA, CERTIFICATE, CRL, KEY, PEER_CA

Side = Literal["controllers", "nodes"]

AUTHORITY_DAYS = 20 * 365
_OTHER: Mapping[Side, Side] = {"controllers": "nodes", "nodes": "controllers"}
_CLOCK_SKEW = timedelta(hours=1)
_PEM = serialization.Encoding.PEM


class PkiError(Exception):
    """The message says what is wrong, and the way out."""


def authority(folder: Path, side: Side) -> Path:
    """The certificate of the CA that signs this side."""
    return folder / "authorities" / f"{side}.pem"


def revocation_list(folder: Path) -> Path:
    return folder / "authorities" / CRL


def create_authorities(folder: Path) -> None:
    if (target := authority(folder, "nodes").parent).exists():
        raise PkiError(f"{folder} already has authorities, and new ones would void their certificates.")
    files: dict[str, bytes] = {}
    for side in _OTHER:
        key, name = ec.generate_private_key(ec.SECP256R1()), _name(f"Baryon {side} CA")
        certificate = (
            _unsigned(name, key, AUTHORITY_DAYS, signs=True).issuer_name(name).sign(key, hashes.SHA256())
        )
        files |= {f"{side}.pem": certificate.public_bytes(_PEM), f"{side}-{KEY}": _private_bytes(key)}
    _write_folder(target, files)


def issue(folder: Path, side: Side, name: str, addresses: Sequence[str], days: int, replace: bool) -> Path:
    """Make the folder that a controller or a node is given, and return it."""
    if (target := _folder_of(folder, side, name)).exists() and not replace:
        raise PkiError(f"{target} exists. To issue a new key and certificate, add --replace.")
    signer, signing_key = _read_authority(folder, side)
    if replace and not target.exists():  # a mistyped name would look like a renewal, and revoke nothing
        raise PkiError(f"There is no {target} to replace. Check the name, or leave out --replace.")
    key = ec.generate_private_key(ec.SECP256R1())
    # Each side both dials and listens: nodes dial for OpenFlow, controllers for OVSDB.
    uses = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH])
    builder = (
        _unsigned(_name(name.lower()), key, days, signs=False)
        .issuer_name(signer.subject)
        .add_extension(uses, critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(signing_key.public_key()), False)
    )
    if addresses:
        builder = builder.add_extension(x509.SubjectAlternativeName(map(_address, addresses)), critical=False)
    files = {
        CERTIFICATE: builder.sign(signing_key, hashes.SHA256()).public_bytes(_PEM),
        KEY: _private_bytes(key),
        CA: authority(folder, _OTHER[side]).read_bytes(),
    }
    if addresses:
        files[PEER_CA] = authority(folder, side).read_bytes()
    if side == "controllers" and revocation_list(folder).exists():
        files[CRL] = revocation_list(folder).read_bytes()
    if side == "nodes" and (target / CERTIFICATE).exists():
        revoke(folder, name)
    _write_folder(target, files)
    return target


def revoke(folder: Path, name: str) -> None:
    """Add a node's certificate to the revocation list, of which each controller's folder gets a copy."""
    signer, signing_key = _read_authority(folder, "nodes")
    if not (issued := _folder_of(folder, "nodes", name) / CERTIFICATE).exists():
        raise PkiError(
            f"There is no {issued}. Check the name, or put a copy of the node's certificate there."
        )
    path, since = revocation_list(folder), datetime.now(UTC) - _CLOCK_SKEW
    try:
        earlier = list(x509.load_pem_x509_crl(path.read_bytes())) if path.exists() else []
        serial = x509.load_pem_x509_certificate(issued.read_bytes()).serial_number
    except ValueError:
        raise PkiError(f"{path} or {issued} is damaged. Restore it from a backup.") from None
    entries = {serial: x509.RevokedCertificateBuilder(serial, since).build()}
    entries |= {each.serial_number: each for each in earlier}
    # A list that ran out would shut every node out, so it lasts as long as its CA.
    builder = x509.CertificateRevocationListBuilder().issuer_name(signer.subject).last_update(since)
    builder = builder.next_update(signer.not_valid_after_utc)
    for entry in entries.values():
        builder = builder.add_revoked_certificate(entry)
    content = builder.sign(signing_key, hashes.SHA256()).public_bytes(_PEM)
    for target in (path, *(each.with_name(CRL) for each in folder.glob(f"controllers/*/{CERTIFICATE}"))):
        target.with_suffix(".new").write_bytes(content)
        target.with_suffix(".new").replace(target)


def _folder_of(folder: Path, side: Side, name: str) -> Path:
    if not re.fullmatch(r"[A-Za-z0-9_][A-Za-z0-9._-]{0,63}", name):
        raise PkiError(f"{name!r} must be at most 64 letters, digits, '.', '_' and '-'.")
    return folder / side / name.lower()


def _read_authority(folder: Path, side: Side) -> tuple[x509.Certificate, ec.EllipticCurvePrivateKey]:
    path = authority(folder, side)
    if not path.exists():
        raise PkiError(f"{folder} has no authorities. Make them with: baryon pki init --folder {folder}")
    try:
        require_private(path.with_name(f"{side}-{KEY}"))
    except ValueError as error:
        raise PkiError(error) from None
    try:
        key = serialization.load_pem_private_key(path.with_name(f"{side}-{KEY}").read_bytes(), None)
        if isinstance(key, ec.EllipticCurvePrivateKey):
            return x509.load_pem_x509_certificate(path.read_bytes()), key
    except (ValueError, TypeError):
        pass
    raise PkiError(f"{path} or its key is not as `baryon pki init` made it. Restore it from a backup.")


def _unsigned(
    name: x509.Name, key: ec.EllipticCurvePrivateKey, days: int, signs: bool
) -> x509.CertificateBuilder:
    now = datetime.now(UTC)
    usage = x509.KeyUsage(
        digital_signature=not signs,
        key_cert_sign=signs,
        crl_sign=signs,
        content_commitment=False,
        key_encipherment=False,
        data_encipherment=False,
        key_agreement=False,
        encipher_only=False,
        decipher_only=False,
    )
    return (
        x509.CertificateBuilder()
        .subject_name(name)
        .public_key(key.public_key())
        .serial_number(x509.random_serial_number())
        .not_valid_before(now - _CLOCK_SKEW)
        .not_valid_after(now + timedelta(days=days))
        .add_extension(x509.BasicConstraints(ca=signs, path_length=0 if signs else None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
    )


def _name(text: str) -> x509.Name:
    return x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, text)])


def _address(text: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(text.strip("[] ")))
    except ValueError:
        if not re.fullmatch(r"([a-z0-9-]{1,63}\.){0,20}[a-z][a-z0-9-]{0,62}", name := text.strip().lower()):
            raise PkiError(f"{text!r} is neither an IP address nor a host name. Give it no port.") from None
        return x509.DNSName(name)


def _private_bytes(key: ec.EllipticCurvePrivateKey) -> bytes:
    return key.private_bytes(_PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())


def _write_folder(target: Path, files: Mapping[str, bytes]) -> None:
    """All the files or none, in a folder that only its owner can open."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent) as scratch:
        (new := Path(scratch, "new")).mkdir(mode=0o700)
        for name, content in files.items():
            (new / name).touch(mode=0o600 if name.endswith(KEY) else 0o644)
            (new / name).write_bytes(content)
        if target.exists():
            shutil.move(target, Path(scratch, "old"))
        new.rename(target)
