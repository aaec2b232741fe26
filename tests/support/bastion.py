"""Runs `bastion.mjs`, under a certificate of its own."""

import json
import subprocess
from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from pathlib import Path

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.command import wait_for
from tests.support.outside import program
from tests.support.witnesses import http
from witness.sim.server import reserved_port


def write_certificate(path, address="127.0.0.1"):
    """With its key, and self-signed, so that the file is also its own `ca_file`."""
    key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), timedelta(days=1)
    name = x509.Name.from_rfc4514_string("CN=bastion")
    draft = x509.CertificateBuilder(name, name, key.public_key(), 1, now - day, now + day)
    draft = draft.add_extension(x509.SubjectAlternativeName([x509.IPAddress(ip_address(address))]), False)
    pem, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    path.write_bytes(
        key.private_bytes(pem, form, serialization.NoEncryption())
        + draft.sign(key, hashes.SHA256()).public_bytes(pem)
    )


class Bastion:
    def __init__(self, witnesses):
        self.back, self.front = (witnesses.enter_context(reserved_port()) for _ in range(2))
        self.certificate = witnesses.folder / f"bastion-{self.back}.pem"
        write_certificate(self.certificate)
        self.address, self.url = f"127.0.0.1:{self.back}", f"http://127.0.0.1:{self.front}"
        self.entry = (
            f'[[bastion]]\naddress = "{self.address}"\nurl = "{self.url}"\nca_file = "{self.certificate}"\n'
        )
        self.process = None
        witnesses.callback(self.stop)

    def start(self, allowed, fault=""):
        script = Path(__file__).with_suffix(".mjs")
        command = [program("node"), script, self.certificate, str(self.back), str(self.front), allowed, fault]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        assert self.process.stdout.readline() == b"ready\n"

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self.process = None

    def seen(self):
        return json.loads(http(f"{self.url}/seen").body)

    def wait_for_back_end(self):
        wait_for(lambda: self.seen()["connected"], "the back end")
