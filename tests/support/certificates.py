"""Certificates for tests of TLS on load balancers."""

import ssl
from datetime import UTC, datetime, timedelta

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, pkcs12

NOW, DAY = datetime.now(UTC), timedelta(days=1)


class Party:
    """With no issuer, an authority."""

    def __init__(self, folder, name, issuer=None, key=None):
        self.key = key or ec.generate_private_key(ec.SECP256R1())
        self.name = x509.Name.from_rfc4514_string(f"CN={name}")
        self.certificate = (
            x509.CertificateBuilder(
                (issuer or self).name, self.name, self.key.public_key(), x509.random_serial_number()
            )
            .not_valid_before(NOW - DAY)
            .not_valid_after(NOW + DAY)
            .add_extension(x509.BasicConstraints(issuer is None, None), True)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(name)]), False)
            .sign((issuer or self).key, hashes.SHA256())
        )
        self.public = self.certificate.public_bytes(Encoding.PEM)
        self.private = self.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
        self.bundle = pkcs12.serialize_key_and_certificates(
            None, self.key, self.certificate, None, NoEncryption()
        )
        self.file = folder / f"{name}.pem"
        self.file.write_bytes(self.public + self.private)

    def revoke(self, party):
        revoked = x509.RevokedCertificateBuilder(party.certificate.serial_number, NOW - DAY).build()
        crl = x509.CertificateRevocationListBuilder(self.name, NOW - DAY, NOW + DAY, [], [revoked])
        return crl.sign(self.key, hashes.SHA256()).public_bytes(Encoding.PEM)

    def trusted(self, side=ssl.PROTOCOL_TLS_CLIENT, by=None):
        context = ssl.SSLContext(side)
        context.verify_mode = ssl.CERT_REQUIRED
        context.load_verify_locations(cadata=self.public.decode())
        if by:
            context.load_cert_chain(by.file)
        return context
