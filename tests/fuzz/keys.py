"""Targets for keys and secrets, wherever they are kept. No refusal may quote one."""

import re
from base64 import b64decode, b64encode
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from unittest.mock import patch

import bcrypt
from cryptography.hazmat.primitives import serialization

from tests.fuzz.mutate import text_of
from tests.fuzz.scene import BOB, FORMER_KEY, NOW, SECRET, configured
from tests.fuzz.sockets import speaking
from tests.fuzz.table import saved, target
from witness.config.outputs import Source, reveal
from witness.core.errors import LocalError, WitnessError
from witness.f916.witness_rotation import Rotation
from witness.keys import load_identity
from witness.keys.agent import AgentSigner
from witness.keys.history import ROTATIONS_FILE
from witness.keys.listing import read_bearer
from witness.seal import credentials
from witness.seal.digest import read_digest_key
from witness.store.pgsession import Address
from witness.system.keytext import key_text, parse_keys
from witness.system.urls import origin_of

SEEDS = Path(__file__).parent / "seeds"  # Bob's key, encrypted in one round by ssh-keygen and openssl
PASSPHRASE = b"open sesame"


@contextmanager
def keeping(secret):
    """Whatever is refused inside, the message is one printable line without the secret."""
    try:
        yield
    except WitnessError as error:
        assert str(error).isprintable() and secret not in str(error), error
        raise


def _string(data):
    return len(data).to_bytes(4) + data


_BLOB = _string(b"ssh-ed25519") + _string(BOB.public_key.raw)


@target(
    lambda: [_string(b"\x0c" + (1).to_bytes(4) + _string(_BLOB) + _string(b"comment"))],
    refusals=(LocalError,),
    runs=40,
)
def ssh_agent_keys(data, folder):
    with speaking(folder / "agent", lambda _: data):
        loaded = AgentSigner(folder / "agent", BOB.public_key).is_loaded()
    assert not loaded or (data[4] == 12 and _BLOB in data[: 4 + int.from_bytes(data[:4])])
    return loaded


@target(
    lambda: [_string(b"\x0e" + _string(_string(b"ssh-ed25519") + _string(BOB.sign(b"a head"))))],
    refusals=(LocalError,),
    runs=40,
)
def ssh_agent_signature(data, folder):
    with speaking(folder / "agent", lambda _: data):
        assert AgentSigner(folder / "agent", BOB.public_key).sign(b"a head") == BOB.sign(b"a head")
    return True


def pem(label, data):
    return f"-----BEGIN {label} PRIVATE KEY-----\n{b64encode(data).decode()}\n-----END {label} PRIVATE KEY-----\n"


@lru_cache(64)
def _one_round(password, salt, size, rounds, _quiet):
    """The file says how many rounds, and a spoiled one may ask for years of them."""
    return bcrypt.kdf(password, salt, size, min(rounds, 1), True)


def _openssh_keys():
    form = serialization.Encoding.PEM, serialization.PrivateFormat.OpenSSH, serialization.NoEncryption()
    with patch("os.urandom", bytes):
        plain = b64decode(BOB.key.private_bytes(*form).split(b"-----")[2])
    return [plain, *(path.read_bytes() for path in sorted(SEEDS.glob("bob-openssh-*")))]


@target(_openssh_keys, refusals=(LocalError,), runs=100)
def openssh_key(data):
    """The file names its public key, so damage must never make it another witness's."""
    kdf = patch("cryptography.hazmat.primitives.serialization.ssh._bcrypt_kdf", _one_round)
    with kdf, keeping(PASSPHRASE.decode()):
        [key] = parse_keys(pem("OPENSSH", data), "it", PASSPHRASE)
    assert key.public_key == BOB.public_key
    return True


@target(lambda: [(SEEDS / "bob-pkcs8.bin").read_bytes()], refusals=(LocalError,))
def encrypted_pkcs8_key(data):
    """More than 127 rounds would need four nested lengths to change together."""
    with keeping(PASSPHRASE.decode()):
        [key] = parse_keys(pem("ENCRYPTED", data), "it", PASSPHRASE)
    assert parse_keys(key_text(key, None).decode(), "it")[0].public_key == key.public_key
    return True


_ROTATION = Rotation.make(FORMER_KEY, BOB, NOW, [])


@target(
    lambda: [{"format": "witness-node.key-rotations.v1", "rotations": [_ROTATION.to_json()]}],
    refusals=(LocalError,),
    runs=40,
)
def key_rotations_file(data, folder):
    config = configured(folder, '[key]\nfile = "key"')
    saved(folder, "key", key_text(FORMER_KEY, None) + key_text(BOB, None)).chmod(0o600)
    config.node.public_dir.mkdir()
    saved(config.node.public_dir, ROTATIONS_FILE, data)
    rotations = load_identity(config).rotations
    assert rotations in ((), (_ROTATION,))
    return rotations


@target(lambda: [f"Bearer {SECRET}\n", SECRET.encode("utf-8-sig")], refusals=(LocalError,), runs=60)
def bearer_file(data, folder):
    config = configured(folder)
    with keeping(SECRET[-16:]):
        assert re.fullmatch("[!-~]+", read_bearer(config, saved(folder, "file", data)))
    return True


@target(lambda: [SECRET, {"handle": "ada", "secret": SECRET}], refusals=(LocalError,), runs=60)
def agent_secret_file(data, folder):
    with keeping(SECRET[-16:]):
        assert re.fullmatch("[!-~]+", credentials.read_secret(saved(folder, "file", data)))
    return True


@target(lambda: [SECRET[-64:] + "\n"], refusals=(LocalError,), runs=60)
def digest_key_file(data, folder):
    with keeping(SECRET[-16:]):
        assert len(read_digest_key(saved(folder, "file", data))) == 32
    return True


@target(lambda: [f"https://hooks.example/{SECRET}\n"], refusals=(LocalError,), runs=60)
def secret_url_file(data, folder):
    with keeping(SECRET[-16:]):
        assert origin_of(reveal(Source(file=saved(folder, "file", data)), "an alert")).isascii()
    return True


@target(lambda: ["PASSWORD", "a%40b%2F%20PASSWORD"], refusals=(LocalError,))
def store_password(data):
    """Whatever stands in a URL as the password, the address that is shown holds none of it."""
    with keeping("PASSWORD"):
        address = Address(f"postgresql://user:{text_of(data)}@db.example:5432/witness")
    assert str(address) == "postgresql://db.example:5432/witness"
    return True
