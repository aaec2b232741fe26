"""Private keys as text. No error here quotes the text, or a library's words about it."""

import base64
import re
import textwrap
from pathlib import Path

from cryptography.exceptions import InternalError, InvalidTag, UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey

from witness.core.ed25519 import PrivateKey
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import load_object
from witness.system.files import read_text

MAX_KEY_FILE = 256 << 10

_BLOCK = re.compile(r"-----BEGIN ([A-Z ]*PRIVATE KEY)-----(.*?)-----END \1-----", re.DOTALL)
_BCRYPT_ROUNDS = 16  # as ssh-keygen


class _Encrypted(LocalError):
    """And there is no passphrase."""


def read_key_file(path: Path) -> PrivateKey:
    """The newest key of a file that is not encrypted: PKCS#8 PEM, OpenSSH, or witness-key.json."""
    try:
        return parse_keys(read_secret(path), str(path))[-1]
    except _Encrypted:
        raise LocalError(f"{path} is encrypted. Decrypt it with `openssl pkey` or `ssh-keygen -p`.") from None


def read_secret(path: Path) -> str:
    try:
        return read_text(path, MAX_KEY_FILE)
    except Invalid as error:
        raise LocalError(str(error)) from None


def parse_keys(text: str, where: str, passphrase: bytes | None = None) -> list[PrivateKey]:
    """Every key in `text`, in order. Line breaks that a secret store flattened or escaped are forgiven."""
    text = text.strip().strip("\"'\ufeff\x1a")
    if text.startswith("{") or "private_key_pkcs8_b64" in text:
        return [_reference_key(text, where)]
    if text.startswith("MC4CAQAw"):  # how the base64 of every Ed25519 PKCS#8 key begins
        return [_load("PRIVATE KEY", text, where, None)]
    blocks = _BLOCK.findall(text)
    if not blocks or len(blocks) < text.count("PRIVATE KEY-----") / 2:
        raise LocalError(
            f"{where} {_looks_like(text)}. It must hold an Ed25519 private key in PEM or OpenSSH form, with "
            "its BEGIN and END lines. Restore it from your copy of the key."
        )
    return [_load(label, body, where, passphrase) for label, body in blocks]


def key_text(key: PrivateKey, passphrase: bytes | None) -> bytes:
    """PKCS#8; or, encrypted, OpenSSH's form, which stretches a passphrase far more than PKCS#8 does here."""
    pem, forms = serialization.Encoding.PEM, serialization.PrivateFormat
    if passphrase is None:
        return key.key.private_bytes(pem, forms.PKCS8, serialization.NoEncryption())
    encryption = forms.OpenSSH.encryption_builder().kdf_rounds(_BCRYPT_ROUNDS).build(passphrase)
    return key.key.private_bytes(pem, forms.OpenSSH, encryption)


def _looks_like(text: str) -> str:
    if not text:
        return "is empty"
    if "PRIVATE KEY-----" in text:
        return "is cut off"
    if text.startswith("ssh-") or "PUBLIC KEY" in text:
        return "holds a public key"
    return "holds no private key"


def _load(label: str, body: str, where: str, passphrase: bytes | None) -> PrivateKey:
    lines = textwrap.wrap(re.sub(r"\s|\\[rn]", "", body), 64)
    block = "\n".join([f"-----BEGIN {label}-----", *lines, f"-----END {label}-----", ""])
    pem = block.encode(errors="replace")
    openssh = label.startswith("OPENSSH")
    load = serialization.load_ssh_private_key if openssh else serialization.load_pem_private_key
    encrypted = False
    try:
        try:
            key: object = load(pem, None)
        except TypeError:
            encrypted = True
            if passphrase is None:
                raise _Encrypted(
                    f"{where} is encrypted. Set passphrase_file under [key], or $WITNESS_KEY_PASSPHRASE."
                ) from None
            key = load(pem, passphrase)
    except UnsupportedAlgorithm:
        key = None
    except (ValueError, InvalidTag, InternalError):  # the last, where the key's length is another curve's
        if encrypted:
            raise LocalError(f"the passphrase does not open {where}. Check the passphrase.") from None
        raise LocalError(f"{where} is damaged. Restore it from your copy of the key.") from None
    if not isinstance(key, Ed25519PrivateKey):
        raise LocalError(f"{where} holds another kind of key; it must be an Ed25519 key.")
    return PrivateKey(key)


def _reference_key(text: str, where: str) -> PrivateKey:
    """The witness-key.json of witness.mjs."""
    try:
        document = load_object(text, where)
        body = base64.b64encode(base64.b64decode(document["private_key_pkcs8_b64"])).decode()
    except (Invalid, KeyError, TypeError, ValueError):
        raise LocalError(
            f"{where} is not a whole witness-key.json: valid JSON, with its private_key_pkcs8_b64. "
            "Restore it from your copy of the key."
        ) from None
    key = _load("PRIVATE KEY", body, where, None)
    if document.get("public_key") != str(key.public_key):
        raise LocalError(
            f"the public_key in {where} is not that of its private key, which is {key.public_key}. "
            "Restore the file from your copy of the key."
        )
    return key
