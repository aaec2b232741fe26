"""C2SP logs that serve their entries, in each layout, and entries of each kind to put in them."""

import json
import re
from base64 import b64encode
from datetime import UTC, datetime
from hashlib import sha256

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.x509.oid import NameOID

from tests.sim.tlog import SimLog
from witness.core import tree
from witness.core.merkle import leaf_hash
from witness.sim.registry import MAIN
from witness.system.http import Response

KEY = ec.generate_private_key(ec.SECP256R1())
KEY_INFO = KEY.public_key().public_bytes(
    serialization.Encoding.DER, serialization.PublicFormat.SubjectPublicKeyInfo
)
_BUNDLES = {"tiles": "/tile/entries", "static-ct": "/tile/data", "sumdb": "/tile/8/data"}


class EntryLog(SimLog):
    """One branch. An entry is what is hashed, or for CT a pair of that and the whole TileLeaf."""

    def __init__(self, origin="log.example/main", api="tiles"):
        super().__init__(origin)
        self.api = api
        self.served = []

    def add(self, *entries):
        """Gives the index of the first."""
        for entry in entries:
            hashed, served = entry if isinstance(entry, tuple) else (entry, entry)
            self.branches[MAIN].append(leaf_hash(hashed))
            self.served.append(served)
        return len(self.served) - len(entries)

    def toml(self, url, more=""):
        return f'[[log]]\nvkey = "{self.vkey}"\nurl = "{url}"\napi = "{self.api}"\n{more}\n'

    def _serve(self, route, branch):
        if bundle := re.fullmatch(rf"{_BUNDLES.get(self.api)}/([x/0-9]+)(?:\.p/(\d+))?", route):
            first = int(re.sub("[x/]", "", bundle[1])) * 256
            end = first + int(bundle[2] or 256)
            if end > len(self.served) or (bundle[2] and first + 256 <= len(self.served)):
                return Response(404)
            return Response(200, self._bundle(self.served[first:end]))
        if self.api == "sigsum" and (sigsum := self._sigsum(*route[1:].split("/"))):
            return sigsum
        return super()._serve(route, branch)

    def _bundle(self, entries):
        if self.api == "tiles":
            return b"".join(_sized(entry, 2) for entry in entries)
        return (b"\n" if self.api == "sumdb" else b"").join(entries)

    def _sigsum(self, route, *arguments):
        leaves = self.branches[MAIN]
        if route == "get-leaves":
            batch = self.served[int(arguments[0]) : int(arguments[1])][:100]
            lines = [f"leaf={leaf[:32].hex()} {leaf[32:96].hex()} {leaf[96:].hex()}" for leaf in batch]
        elif route == "get-inclusion-proof":
            size = int(arguments[0])
            index = next((at for at in range(size) if leaves(0, at).hex() == arguments[1]), None)
            if index is None or size < 2:
                return Response(404 if index is None else 400)
            proof = tree.inclusion_proof(leaves, index, size)
            lines = [f"leaf_index={index}", *(f"node_hash={node.hex()}" for node in proof)]
        else:
            return None
        return Response(200, "".join(f"{line}\n" for line in lines).encode())


def _sized(data, width):
    return len(data).to_bytes(width) + data


def certificate(*names, common_name=None, extensions=()):
    """Each name is a DNS name, or any `GeneralName`."""
    issuer = [x509.NameAttribute(NameOID.ORGANIZATION_NAME, "Example CA")]
    subject = [x509.NameAttribute(NameOID.COMMON_NAME, common_name)] if common_name else []
    valid = datetime(2027, 1, 15, tzinfo=UTC), datetime(2027, 4, 15, tzinfo=UTC)
    builder = x509.CertificateBuilder(x509.Name(issuer), x509.Name(subject), KEY.public_key(), 0x1234, *valid)
    listed = [x509.DNSName(name) if isinstance(name, str) else name for name in names]
    for extension in (*extensions, *([x509.SubjectAlternativeName(listed)] if listed else [])):
        builder = builder.add_extension(extension, critical=False)
    return builder.sign(KEY, hashes.SHA256())


def der(made):
    return made.public_bytes(serialization.Encoding.DER)


def tile_leaf(signed, precertificate=None):
    """Of a certificate, or of a TBSCertificate and the precertificate that it came from."""
    kind = b"\0\1" + bytes(32) if precertificate else b"\0\0"
    stamped = (1_800_000_000_000).to_bytes(8) + kind + _sized(signed, 3) + _sized(b"\0\0\5" + bytes(5), 2)
    rest = (_sized(precertificate, 3) if precertificate else b"") + _sized(bytes(64), 2)
    return b"\0\0" + stamped, stamped + rest


def ct_entry(*names, pre=False, **more):
    made = certificate(*names, **more)
    return tile_leaf(made.tbs_certificate_bytes, der(made)) if pre else tile_leaf(der(made))


def go_record(path, version="v1.0.0"):
    digest = b64encode(sha256(f"{path}@{version}".encode()).digest()).decode()
    return f"{path} {version} h1:{digest}\n{path} {version}/go.mod h1:{digest}\n".encode()


def sigsum_leaf(public_key, number=0):
    return sha256(str(number).encode()).digest() + bytes(64) + sha256(public_key).digest()


def rekor_entry(made=None, *, dsse=False):
    """Signed under a certificate, or else by the bare `KEY`."""
    raw = {"rawBytes": b64encode(der(made) if made else KEY_INFO).decode()}
    verifier = {"keyDetails": "PKIX_ECDSA_P256_SHA_256", "x509Certificate" if made else "publicKey": raw}
    signature = {"content": "c2ln", "verifier": verifier}
    digest = {"algorithm": "SHA2_256", "digest": b64encode(bytes(range(32))).decode()}
    spec = {"hashedRekordV002": {"data": digest, "signature": signature}}
    if dsse:
        spec = {"dsseV002": {"payloadHash": digest, "signatures": [signature]}}
    body = {"apiVersion": "0.0.2", "kind": "dsse" if dsse else "hashedrekord", "spec": spec}
    return json.dumps(body, separators=(",", ":")).encode()
