"""`witness key`: show, rotate and encrypt the witness's own key."""

from pathlib import Path

import click

from witness.cli._options import PATH, Parsed, json_option, load_config
from witness.cli._output import say, say_json
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.errors import LocalError
from witness.system.clock import Clock, iso


def _agent_key(text: str) -> PublicKey:
    from witness.config.key import AgentKey

    return AgentKey.read(text)


@click.group("key")
def command() -> None:
    """Show, rotate or encrypt this witness's key."""


@command.command()
@json_option
def show(as_json: bool) -> None:
    """Print the public key and the C2SP vkeys that others pin."""
    from witness.c2sp.keys import KeyType, VerifierKey
    from witness.keys import load_identity

    config, now = load_config(), Clock().now()
    identity = load_identity(config)
    signer, upcoming = identity.signer(now), identity.upcoming(now)
    notes = []

    def vkeys_of(key: PublicKey) -> list[VerifierKey]:
        held = identity.signer_of(key)
        return [cosigner.key for cosigner in identity.cosigners_of(held)] if held else []

    try:
        vkeys, next_vkeys = vkeys_of(signer.public_key), vkeys_of(upcoming.new) if upcoming else []
    except LocalError as error:  # only C2SP needs them
        vkeys, next_vkeys = [], []
        notes.append(f"There are no C2SP keys: {error}")
    if "ml-dsa-44" in config.node.cosign and not isinstance(signer, PrivateKey):
        notes.append("A key in ssh-agent gives no ML-DSA-44 cosignatures.")
    former = [str(rotation.old) for rotation in identity.rotations if rotation.starts_at <= now]

    if as_json:
        report: dict[str, object] = {"public_key": str(signer.public_key), "vkeys": [*map(str, vkeys)]}
        if former:
            report["former"] = former
        if upcoming:
            starts_at = iso(upcoming.starts_at)
            report["next"] = {
                "public_key": str(upcoming.new),
                "vkeys": [*map(str, next_vkeys)],
                "starts_at": starts_at,
            }
        say_json(report)
    else:
        say(f"Public key  {signer.public_key}", bold=True)
        say(f"Kept in     {identity.where}")
        for key in former:
            say(f"Former key  {key}")
        if upcoming:
            say(f"Next key    {upcoming.new}, from {iso(upcoming.starts_at)}")
        for label, listed in (("C2SP vkey", vkeys), ("Next vkey", next_vkeys)):
            for vkey in listed:
                algorithm = "ML-DSA-44" if vkey.type is KeyType.ML_DSA_44 else "Ed25519"
                say(f"{label}   {algorithm:<9}  {vkey}")
    for note in notes:
        click.echo(note, err=True)


@command.command()
@click.option(
    "--out",
    type=PATH,
    metavar="FILE",
    help="Write the old key and the new to this file. Before midnight, put its text where the key is kept.",
)
@click.option(
    "--to",
    type=Parsed("key", _agent_key),
    help="With ssh-agent: the new public key, which the agent must already hold.",
)
@json_option
def rotate(out: Path | None, to: PublicKey | None, as_json: bool) -> None:
    """Change to a new key at the next UTC midnight.

    Both keys sign the change, which is published as key-rotations.json. If the key is in `state_dir`, a
    running node notices by itself. Otherwise give --out, or --to for ssh-agent.
    """
    from witness.f916.witness_rotation import ROTATIONS_FILE
    from witness.keys import rotate as rotating

    config = load_config()
    rotation = rotating.rotate(config, Clock().now(), out, to)
    if as_json:
        say_json(rotation.to_json())
        return
    say(f"The new key is {rotation.new}", bold=True)
    say(f"It starts at {iso(rotation.starts_at)}. Until then the old key signs.")
    say(f"The statement that both keys signed is in {config.node.public_dir / ROTATIONS_FILE}")
    say("Before then:")
    if out:
        say(f"  - put the text of {out}, which holds both keys, in place of the key that you have now;")
        say("    restart a node that reads it from a variable or a credential")
        say(f"  - if the node runs elsewhere, publish {ROTATIONS_FILE} where it finds its files")
    elif not to:
        say("  - back up the key file again: it now holds both keys")
    say("  - give the new key to those who verify your day files; your peers follow by themselves")
    if any(entry.witness_id for entry in config.registry):
        say("After then, run `witness register --secret-file FILE` to tell the registry.")


@command.command()
def encrypt() -> None:
    """Encrypt the key file under the configured passphrase.

    That is `passphrase_file` in [key], or else $WITNESS_KEY_PASSPHRASE, or else the systemd credential
    `witness-key-passphrase`.
    """
    from witness.keys.history import key_lock
    from witness.keys.sources import FileSource, passphrase_of, source_of, write_keys

    config = load_config()
    source = source_of(config)
    if type(source) is not FileSource:
        raise LocalError(f"the key is in {source}; only a key file can be encrypted.")
    if passphrase_of(config) is None:
        raise LocalError(
            "there is no passphrase. Set passphrase_file under [key], or $WITNESS_KEY_PASSPHRASE."
        )
    with key_lock(config):
        write_keys(config, source.path, source.keys(), overwrite=True)
    say(f"{source} is encrypted. Without the passphrase the key is lost, so keep a copy of it.")
