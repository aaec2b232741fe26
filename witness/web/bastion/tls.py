"""TLS 1.3 with ALPN `bastion/0`, and a self-signed Ed25519 client certificate."""

import secrets
import ssl
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import NamedTemporaryFile

from cryptography import x509
from cryptography.hazmat.primitives.serialization import BestAvailableEncryption, Encoding, PrivateFormat
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.system.files import cause

ALPN = "bastion/0"

_VALID = timedelta(days=1)  # on either side of now; each connection has a new certificate


def client_context(key: PrivateKey, ca_file: Path | None, scratch: Path) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=ca_file)
    except OSError as error:
        raise LocalError(f"cannot read certificates from {ca_file}: {cause(error)}") from None
    context.minimum_version = ssl.TLSVersion.TLSv1_3
    context.set_alpn_protocols([ALPN])
    password = secrets.token_hex().encode()  # `ssl` reads keys only from files, and a kill may leave this one
    private = key.key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, BestAvailableEncryption(password))
    with NamedTemporaryFile(dir=scratch, prefix=".bastion-", buffering=0) as file:
        file.write(private + _certificate(key))
        context.load_cert_chain(file.name, password=password)
    return context


def _certificate(key: PrivateKey) -> bytes:
    name, now = x509.Name([x509.NameAttribute(NameOID.COMMON_NAME, "witness-node")]), datetime.now(UTC)
    draft = x509.CertificateBuilder(
        name, name, key.key.public_key(), x509.random_serial_number(), now - _VALID, now + _VALID
    ).add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH]), critical=False)
    return draft.sign(key.key, None).public_bytes(Encoding.PEM)
