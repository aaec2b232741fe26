import base64
import json
import stat
import subprocess

import pytest
from cryptography.hazmat.primitives import serialization as forms
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.outside import program
from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.keys import create_key, has_key, load_identity
from witness.system.keytext import key_text, read_key_file

KEY = PrivateKey.from_seed(b"\x11" * 32)
PUBLIC = str(KEY.public_key)
PEM = key_text(KEY, None).decode()
SECRET = PEM.split("\n")[1]
OPENSSH = KEY.key.private_bytes(
    forms.Encoding.PEM, forms.PrivateFormat.OpenSSH, forms.NoEncryption()
).decode()
REFERENCE = json.dumps({"public_key": PUBLIC, "private_key_pkcs8_b64": SECRET}, indent=2)


def shown(home):
    result = home("key", "show", "--json")
    assert result.code == 0, result.err
    return result.json["public_key"]


def refused(home):
    result = home("key", "show")
    assert result.code == 2
    assert SECRET[24:40] not in result.out + result.err
    return result.err


def test_new_key_is_private_and_is_never_overwritten(home):
    assert not has_key(home.config)
    create_key(home.config, KEY)
    assert has_key(home.config)
    assert [stat.S_IMODE(path.stat().st_mode) for path in (home.state, home.key_file)] == [0o700, 0o600]
    with pytest.raises(LocalError, match="never overwritten"):
        create_key(home.config)
    assert shown(home) == PUBLIC


def test_lost_key_is_an_error_and_no_new_identity(home):
    assert "Restore it" in refused(home)
    assert not home.state.exists()


def test_key_that_others_can_read_is_refused_with_the_remedy(home):
    create_key(home.config, KEY)
    home.key_file.chmod(0o644)
    assert f"chmod 600 {home.key_file}" in refused(home)


def test_key_is_never_made_in_the_published_folder(home):
    home.configure('[key]\nfile = "public/key.pem"')
    with pytest.raises(LocalError, match="inside public_dir"):
        create_key(home.config)
    assert not home.public.exists()


@pytest.mark.parametrize("text", [PEM, OPENSSH, REFERENCE], ids=["pem", "openssh", "witness.mjs"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_key_file_is_read_however_it_was_saved(tmp_path, text, encoding):
    (tmp_path / "key").write_bytes(("\n" + text).replace("\n", "\r\n").encode(encoding))
    assert read_key_file(tmp_path / "key").public_key == KEY.public_key


@pytest.mark.parametrize(
    "text", [PEM, PEM.replace("\n", " "), PEM.replace("\n", "\\n"), f'"{OPENSSH}"', REFERENCE, SECRET]
)
def test_variable_is_read_however_a_secret_store_mangled_it(home, monkeypatch, text):
    monkeypatch.setenv("WITNESS_KEY", text)
    assert shown(home) == PUBLIC


_OTHER_KIND = ec.generate_private_key(ec.SECP256R1()).private_bytes(
    forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.NoEncryption()
)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (PEM[:-30], "cut off"),
        (PEM + PEM[:60], "cut off"),
        (PEM.replace(SECRET, SECRET[:-8]), "damaged"),
        (PEM.replace(SECRET, SECRET + "é"), "damaged"),
        (REFERENCE[:-10], "not a whole witness-key.json"),
        (REFERENCE.replace(PUBLIC, str(PrivateKey.from_seed(bytes(32)).public_key)), "is not that of its"),
        ("ssh-ed25519 AAAA", "holds a public key"),
        (_OTHER_KIND.decode(), "another kind of key"),
    ],
    ids=range(8),
)
def test_unusable_key_is_named_and_never_quoted(home, monkeypatch, text, cause):
    monkeypatch.setenv("WITNESS_KEY", text)
    assert cause in refused(home)


@pytest.mark.parametrize("setting", ["file", "env", "credential", "ssh_agent"])
def test_key_pasted_into_the_configuration_is_never_quoted(home, setting):
    home.configure(f'[key]\n{setting} = "{SECRET}"')
    assert "[key]" in refused(home)


def test_variable_comes_before_credential_and_credential_before_state_dir(home, tmp_path, monkeypatch):
    create_key(home.config)
    (tmp_path / "witness-key").write_text(PEM)
    (tmp_path / "witness-key").chmod(0o440)
    monkeypatch.setenv("CREDENTIALS_DIRECTORY", str(tmp_path))
    assert shown(home) == PUBLIC
    other = PrivateKey()
    monkeypatch.setenv("WITNESS_KEY", key_text(other, None).decode())
    assert shown(home) == str(other.public_key)
    assert shown(home.configure('[key]\ncredential = "witness-key"')) == PUBLIC


@pytest.mark.parametrize(("setting", "cause"), [("env", "$OURS is empty"), ("credential", "LoadCredential=")])
def test_named_source_that_is_missing_does_not_fall_back(home, setting, cause):
    create_key(home.config)
    assert cause in refused(home.configure(f'[key]\n{setting} = "OURS"'))


def test_encrypted_key_needs_its_passphrase_and_opens_in_openssh(home, monkeypatch):
    create_key(home.config, KEY)
    monkeypatch.setenv("WITNESS_KEY_PASSPHRASE", "correct horse")
    assert home("key", "encrypt").code == 0
    command = [program("ssh-keygen"), "-y", "-P", "correct horse", "-f", home.key_file]
    line = subprocess.run(command, capture_output=True, check=True).stdout
    assert base64.b64decode(line.split()[1]).endswith(KEY.public_key.raw)

    monkeypatch.setenv("WITNESS_KEY_PASSPHRASE", "wrong horse")
    assert "does not open" in (error := refused(home))
    assert "horse" not in error
    monkeypatch.delenv("WITNESS_KEY_PASSPHRASE")
    assert "is encrypted" in refused(home)
    (home.folder / "phrase").write_bytes(b"correct horse\r\n")
    assert shown(home.configure('[key]\npassphrase_file = "phrase"')) == PUBLIC


def test_encrypted_pkcs8_is_read(home, monkeypatch):
    text = KEY.key.private_bytes(
        forms.Encoding.PEM, forms.PrivateFormat.PKCS8, forms.BestAvailableEncryption(b"x")
    )
    monkeypatch.setenv("WITNESS_KEY", text.decode())
    monkeypatch.setenv("WITNESS_KEY_PASSPHRASE", "x")
    assert shown(home) == PUBLIC


def test_one_secret_always_gives_the_same_two_vkeys(home, monkeypatch):
    monkeypatch.setenv("WITNESS_KEY", PEM)
    report = home("key", "show", "--json").json
    assert report.keys() == {"public_key", "vkeys"}
    # Others pin these, so the derivation may never change.
    assert [vkey.split("+")[1] for vkey in report["vkeys"]] == ["9015da11", "7bc0be6d"]


def test_name_that_c2sp_cannot_carry_still_shows_the_public_key(home):
    home.path.write_text('[node]\nname = "my witness"')
    create_key(home.config, KEY)
    result = home("key", "show", "--json")
    assert result.json == {"public_key": PUBLIC, "vkeys": []}
    assert "`name`" in result.err


def test_ssh_agent_signs_and_its_loss_is_a_local_error(home, agent, monkeypatch):
    agent.add("unrelated")
    home.configure(f'[key]\nssh_agent = "{agent.add("ours")}"')
    assert "SSH_AUTH_SOCK" in refused(home)
    monkeypatch.setenv("SSH_AUTH_SOCK", str(agent.socket))
    signer = load_identity(home.config).signer(0)
    assert signer.sign(b"head") == read_key_file(agent.folder / "ours").sign(b"head")
    result = home("key", "show", "--json")
    assert len(result.json["vkeys"]) == 1
    assert "no ML-DSA" in result.err

    agent.ssh_add("-D")
    assert "ssh-add" in refused(home)
    with pytest.raises(LocalError, match="did not sign"):
        signer.sign(b"head")
    agent.ssh_add(agent.folder / "ours")
    assert signer.public_key.verifies(signer.sign(b"head"), b"head")
    agent.stop()
    with pytest.raises(LocalError, match="does not answer"):
        signer.sign(b"head")
