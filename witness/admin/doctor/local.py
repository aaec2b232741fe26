"""Checks of this machine's folders and of the key."""

import os
import re
import shlex
import shutil
from collections.abc import Iterator
from pathlib import Path

from witness.admin.doctor.results import KEY, PERMISSIONS, Result
from witness.config.schema import Config
from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.keys import Identity, load_identity
from witness.keys.sources import FileSource, passphrase_of, source_of
from witness.system.clock import iso
from witness.system.files import cause
from witness.system.keytext import parse_keys

_LOW_DISK = 256 << 20
_SECRET = re.compile(rb"-----BEGIN [A-Z ]*PRIVATE KEY|private_key_pkcs8_b64|1f916_sk_[0-9a-f]{64}")


def permissions(config: Config, path: Path) -> list[Result]:
    try:
        found = [
            *_configuration(config, path),
            *_folders(config),
            *_published_secrets(config.node.public_dir),
        ]
    except OSError as error:
        found = [PERMISSIONS.fault(f"cannot read {cause(error)}", "Run this as the node's user.")]
    return found or [
        PERMISSIONS.ok("state_dir is private, both folders are writable, and there is disk space")
    ]


def _configuration(config: Config, path: Path) -> Iterator[Result]:
    mode, quoted = path.stat().st_mode, shlex.quote(str(path))
    if mode & 0o002:
        yield PERMISSIONS.fault(f"any user can change {path}, and so the pins", f"Run: chmod o-w {quoted}")
    urls = [url for entry in config.alert for url in (entry.webhook, entry.apprise, entry.ping)]
    if mode & 0o004 and any(isinstance(url, str) for url in urls):
        remedy = f'Run `chmod o-r {quoted}`, or move them out, as in webhook = {{ file = "FILE" }}.'
        yield PERMISSIONS.warning(f"any user can read the alert URLs in {path}", remedy)


def _folders(config: Config) -> Iterator[Result]:
    for folder, closed_to, change in (
        (config.node.state_dir, 0o077, "700"),
        (config.node.public_dir, 0o002, "o-w"),
    ):
        nearest = next(path for path in (folder, *folder.parents) if path.exists())
        quoted = shlex.quote(str(nearest))
        if not nearest.is_dir():
            yield PERMISSIONS.fault(f"{nearest} is not a folder", "Move it away, or name another folder.")
        elif not os.access(nearest, os.R_OK | os.W_OK | os.X_OK):
            remedy = f"Run this as the node's user, or: chown -R USER {quoted}"
            yield PERMISSIONS.fault(f"this user cannot write to {nearest}", remedy)
        elif nearest == folder and (mode := folder.stat().st_mode & 0o777) & closed_to:
            detail = f"{folder} is open to other users (mode {mode:04o})"
            yield PERMISSIONS.fault(detail, f"Run: chmod {change} {quoted}")
        if (free := shutil.disk_usage(nearest).free) < _LOW_DISK:
            detail = f"only {free >> 20} MiB are free for {folder}"
            yield PERMISSIONS.warning(detail, "Free some space: on a full disk nothing is signed.")
    state = config.node.state_dir
    for path in state.iterdir() if state.is_dir() and state.stat().st_uid else ():
        if path.lstat().st_uid != state.stat().st_uid:
            remedy = f"Run: chown -R --reference={shlex.quote(str(state))} {shlex.quote(str(state))}"
            yield PERMISSIONS.fault(f"{path} belongs to another user than its folder", remedy)
            break


def _published_secrets(root: Path) -> Iterator[Result]:
    for folder, folders, files in os.walk(root):
        folders[:] = [name for name in folders if not name.startswith(".")]
        # The node's own files quote strangers, who could write anything.
        for path in (Path(folder, name) for name in files if not name.endswith((".jsonl", ".html"))):
            if path.is_file() and path.name != "state.json":
                with path.open("rb") as file:
                    if _SECRET.search(file.read(4096)):
                        remedy = "Move it out. If it was ever published, replace it (`witness key rotate`)."
                        yield PERMISSIONS.fault(f"{path} holds a secret, and is inside public_dir", remedy)


def key(config: Config, now: int) -> tuple[Identity | None, list[Result]]:
    try:
        identity = load_identity(config)
    except LocalError as error:
        return None, [KEY.failure(error)]
    except OSError as error:
        return None, [KEY.fault(f"cannot read {cause(error)}", "Run this as the node's user.")]
    results: list[Result] = []
    try:
        results += _signing(config, identity, now)
    except LocalError as error:
        results.append(KEY.failure(error))
    return identity, results


def _signing(config: Config, identity: Identity, now: int) -> Iterator[Result]:
    signer = identity.signer(now)
    signer.sign(b"witness-node.doctor.v1")
    yield KEY.ok(f"{signer.public_key} signs, from {identity.where}")
    if rotation := identity.upcoming(now):
        detail = f"the key {rotation.new} starts at {iso(rotation.starts_at)}"
        if identity.signer_of(rotation.new):
            yield KEY.ok(detail)
        else:
            remedy = "Put it there before then, or signing will stop."
            yield KEY.fault(f"{detail}, but {identity.where} does not hold it", remedy)
    if config.takes_notes and not config.node.watch_only:
        identity.cosigners(now)
        if "ml-dsa-44" in config.node.cosign and not isinstance(signer, PrivateKey):
            remedy = 'Use a key file, or set cosign = ["ed25519"].'
            yield KEY.warning("a key in ssh-agent gives no ML-DSA-44 cosignatures", remedy)
    if passphrase_of(config) and _holds_plain_key(config):
        yield KEY.warning("a passphrase is set, but the key is not encrypted", "Run `witness key encrypt`.")


def _holds_plain_key(config: Config) -> bool:
    source = source_of(config)
    try:
        return type(source) is FileSource and bool(parse_keys(source.text(), str(source)))
    except LocalError:
        return False
