"""The `witness trail` commands that make a trail, and tell others of it."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from witness.cli._options import PATH, json_option
from witness.cli._output import say, say_json
from witness.cli._trail_options import (
    Command,
    Pairs,
    folder_argument,
    identity_option,
    note,
    open_folder,
    read_witnesses,
    warn,
    witness_option,
)
from witness.core.errors import LocalError

if TYPE_CHECKING:
    from witness.trail.folder import Folder


def silence_option(default: str) -> Callable[[Command], Command]:
    return click.option(
        "--max-silence",
        metavar="DURATION",
        help=f"How long the witness waits for new events before it raises log-silent. Default: {default}.",
    )


def _show_entry(folder: "Folder", max_silence: str | None, as_json: bool) -> None:
    from witness.c2sp.keys import VerifierKey
    from witness.trail.settings import MAX_SILENCE, read_silence

    settings, key = folder.settings(), folder.key
    if (max_silence := settings.max_silence if max_silence is None else read_silence(max_silence)) is None:
        max_silence = MAX_SILENCE
        warn("this trail does not say which max_silence it was made with. Give --max-silence.")
    pinned = VerifierKey.of(settings.owner, key.type, key.raw) if settings.owner else key
    entry = [
        "[[trail_owner]]" if settings.owner else "[[log]]",
        f"vkey = {json.dumps(str(pinned), ensure_ascii=False)}",
        f'max_silence = "{max_silence}"',
    ]
    if as_json:
        files = {"reading_key_file": folder.reading_file(), "signing_key_file": folder.signing_file()}
        facts = {"origin": key.name, "vkey": str(key), "entry": "\n".join([*entry, ""])}
        say_json(facts | {name: file and str(file) for name, file in files.items()})
        return
    for line in ("", *entry):  # the empty line lets it follow a file that lacks its last newline
        say(line)


@click.command()
@folder_argument
@click.option(
    "--origin", metavar="NAME", help="A unique name, like example.com/agent-7. Default: a random one."
)
@click.option(
    "--owner", metavar="NAME", help="Sign with this name's key, which a witness pins once for all runs."
)
@witness_option("A witness to anchor at. Repeatable; `anchor` can add one later.")
@click.option(
    "--escrow",
    type=PATH,
    metavar="FILE",
    multiple=True,
    help="An Ed25519 public key whose holder can read the payloads too. Repeatable.",
)
@click.option("--no-encryption", is_flag=True, help="Store the payloads in the clear.")
@silence_option("1h")
@json_option
def init(
    path: Path,
    origin: str | None,
    owner: str | None,
    pairs: Pairs,
    escrow: Sequence[Path],
    no_encryption: bool,
    max_silence: str | None,
    as_json: bool,
) -> None:
    """Make a trail.

    It names the key files to back up, and prints the entry that a witness's operator adds to their
    configuration.
    """
    from witness.trail.folder import Folder
    from witness.trail.keyring import Keyring, read_recipient
    from witness.trail.settings import MAX_SILENCE

    folder = Folder.create(
        path,
        origin,
        read_witnesses(pairs),
        MAX_SILENCE if max_silence is None else max_silence,
        owner=owner,
        escrow=[read_recipient(file) for file in escrow],
        encrypted=not no_encryption,
        keyring=(keyring := Keyring()),
    )
    reading, signing = folder.reading_file(), folder.signing_file()
    note(f"Made a trail in {path}. The folder holds no key. Back up these two, apart from it:")
    note(f"  {reading}")
    lost = "no digest can be compared" if no_encryption else "the payloads are lost"
    use = (
        "is new, and reads this trail and later ones"
        if reading in keyring.made
        else "also reads earlier trails"
    )
    note(f"    {use}. Without it{' or an escrow key' * bool(escrow)}, {lost}.")
    note(f"  {signing}")
    note(
        f"    signs {f'every trail of {owner}' if owner else 'this trail'}. Without it, nothing more is anchored."
    )
    if owner and signing not in keyring.made:
        note("A witness that has this entry from an earlier trail needs nothing more:")
    else:
        note("The witness's operator adds this entry to witness.toml:")
    _show_entry(folder, None, as_json)


@click.command()
@folder_argument
@silence_option("what the trail was made with")
@json_option
def entry(path: Path, max_silence: str | None, as_json: bool) -> None:
    """Print the entry for the witness's operator again."""
    _show_entry(open_folder(path), max_silence, as_json)


@click.command()
@folder_argument
@click.argument("file", type=PATH, help="The recipient's Ed25519 public key, in OpenSSH or PEM form.")
@identity_option
def escrow(path: Path, file: Path, identity: Path | None) -> None:
    """Let the holder of another key read the payloads.

    That covers past and future payloads, and cannot be taken back. The recipient cannot sign the trail.
    """
    from witness.trail.keyring import read_recipient

    folder, recipient = open_folder(path, identity), read_recipient(file)
    if not (cipher := folder.cipher(required=True)):
        raise LocalError("nothing in this trail is encrypted yet. Name a recipient once it has grown")
    folder.add_escrow(cipher, [recipient])
    say(f"The holder of {recipient} can now read this trail, with --identity and their private key.")


@click.command()
@folder_argument
@click.option(
    "--quorum", metavar="N", default="1", show_default=True, help="How many witnesses must cosign, or `all`."
)
def policy(path: Path, quorum: str) -> None:
    """Print the trail's key and witnesses as a tlog-policy.

    Keep it where the agent cannot write, and give it to checks as --policy.
    """
    from witness.trail.trust import policy_text

    for line in policy_text(folder := open_folder(path), quorum).split("\n"):
        say(line)
    if not folder.witnesses():
        warn("this policy lists no witness, so it proves nothing. Anchor the trail first.")


COMMANDS = init, entry, escrow, policy
