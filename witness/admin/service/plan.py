"""What installing and uninstalling take on this machine."""

import os
import pwd
import sys
from collections.abc import Iterator
from functools import partial
from hashlib import sha256
from pathlib import Path

from witness.admin.service import caddy, units
from witness.admin.service.layout import CONFIG, DATA, KEY, PROGRAM, SETTINGS, TIMER, UNUSED, USER, WITNESSCTL
from witness.admin.service.steps import Step, execute, folder, keep, leave, run, write
from witness.admin.source import installed_from, requirement
from witness.config.load import load, parse
from witness.config.schema import Config
from witness.core.ed25519 import PrivateKey
from witness.core.errors import LocalError
from witness.node import node
from witness.store.connect import store_exists
from witness.system.files import write_atomic
from witness.system.keytext import key_text


def installation(text: str | None, host: str | None, timer: bool | None, source: str | None) -> list[Step]:
    """`text` is the configuration to write, if there is none. Without `timer`, it stays as it is."""
    config = parse(text, SETTINGS) if text else load(CONFIG)
    node.pins_of(config)
    timer = units.is_enabled(TIMER) if timer is None else timer
    if host and timer:
        raise LocalError("the timer opens no port. Leave out --host, or give --daemon.")
    if host and config.node.public_url != f"https://{host}":
        raise LocalError(f'{CONFIG} is never overwritten. Set public_url = "https://{host}" in its [node].')
    return [
        *_program(source),
        *_user(),
        *folder(DATA, owner=USER),
        *folder(SETTINGS),
        write(CONFIG, text.encode(), 0o640) if text else keep(CONFIG),
        *units.files(),
        *_witness(config),
        *units.start(timer=timer),
        *(caddy.site(host, config.node) if host else ()),
    ]


def removal() -> list[Step]:
    kept = [keep(path) for path in (KEY, CONFIG, DATA, PROGRAM) if path.exists()]
    return [*units.removal(), *caddy.removal(), *kept]


def _program(source: str | None) -> Iterator[Step]:
    """The service sees no home folder, and must not hand its key to code that another user can change."""
    if not (PROGRAM / "bin/witness").exists():
        source = source or installed_from()
        url = Path(source).absolute().as_uri() if "://" not in source else source
        yield run("/usr/bin/python3", "-m", "venv", PROGRAM)
        yield run(PROGRAM / "bin/python", "-m", "pip", "install", requirement(url))
        return
    yield keep(PROGRAM)
    if source or not PROGRAM.samefile(sys.prefix):
        yield leave(f"The service runs the program that was in {PROGRAM}. Its own pip upgrades that.")


def _user() -> Iterator[Step]:
    try:
        home = pwd.getpwnam(USER).pw_dir
    except KeyError:
        yield run(
            "useradd", "--system", "--user-group", "--home-dir", DATA, "--shell", "/usr/sbin/nologin", USER
        )
        return
    if Path(home) != DATA:
        raise LocalError(
            f"there is a user {USER} whose home is {home}, and it could read the service's key. Rename that user."
        )
    yield keep(f"the user {USER}")


def _witness(config: Config) -> Iterator[Step]:
    """Only a key that was made here is known never to have signed, so no other is given an empty store."""
    has_records = node.has_files(config) or store_exists(config)
    if os.path.lexists(KEY):
        yield run("chmod", "600", KEY) if KEY.stat().st_mode & 0o077 else keep(KEY)
    elif has_records:
        raise LocalError(
            f"there is a witness in {config.node.state_dir} or {config.node.public_dir}, but no key at {KEY}. "
            "Put its key there: a new one would be another witness."
        )
    else:
        yield Step(f"write   {KEY}, a new key", _make_key)
    if not os.path.lexists(KEY) or (UNUSED.exists() and UNUSED.read_bytes() == _digest(KEY.read_bytes())):
        yield Step(f"run     {WITNESSCTL} init", partial(_initialise, config))
    elif has_records:
        yield keep(DATA)
    else:
        yield Step(f"stop    since {KEY} has no records", _refuse_to_start)


def _make_key() -> None:
    text = key_text(PrivateKey(), None)
    write_atomic(UNUSED, _digest(text), mode=0o600)
    write_atomic(KEY, text, mode=0o600, overwrite=False)


def _initialise(config: Config) -> None:
    if not node.has_files(config):
        execute(WITNESSCTL, "init")
    UNUSED.unlink()


def _digest(key: bytes) -> bytes:
    return sha256(key).hexdigest().encode()


def _refuse_to_start() -> None:
    raise LocalError(
        f"the service is installed, and not started: {KEY} was there, but nothing that it has signed is. Run "
        "`witnessctl restore FILE` or, only if that key has never signed, `witnessctl init`. Then run this again."
    )
