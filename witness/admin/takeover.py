"""Reading a `witness.mjs` state folder, so that its witness goes on here with its identity and its history."""

from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from witness.compare import own_records, questions
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.encoding import printable, read_integer
from witness.core.errors import Invalid, LocalError
from witness.core.head import Head
from witness.core.jsontext import Json, as_object, load_object
from witness.core.judge import Unproven
from witness.f916.heads import RegistryPin
from witness.f916.lines import COUNTERSIGNED, claimed_from, countersigned_by, heads_in
from witness.runtime.context import Context
from witness.signer.merge import Record
from witness.store.heads import Standing
from witness.store.logs import LogState
from witness.store.questions import REGISTRY
from witness.store.store import Tx
from witness.system.files import read_lines, read_text, require_text
from witness.system.keytext import read_key_file
from witness.system.urls import canonical_origin

FEED = "countersignatures.jsonl"
KEY_FILE = "witness-key.json"

_RUN_AGAIN = "Run witness.mjs once more, so that its feed gets a whole line for it, and then try again."


@dataclass(frozen=True, slots=True)
class _Signed:
    """One head that the witness countersigned."""

    size: int
    root: bytes
    head: Head | None  # None if no line of it carries a registry signature that verifies
    from_size: int | None


@dataclass(frozen=True, slots=True)
class Takeover:
    folder: Path
    key: PrivateKey
    pin: RegistryPin
    logs: dict[str, list[_Signed]]  # each in the order of the feed
    shown: set[Head]  # every head in the feed that the registry signed, refused ones too

    def adopt(self, ctx: Context, tx: Tx) -> None:
        for signed in self.logs.values():
            last = _furthest(signed)
            by_size = {item.size: item for item in signed[: signed.index(last) + 1]}
            start = by_size.get(last.from_size or -1)
            assert last.head
            state = LogState(last.head, (start.size, start.root) if start else None, tx.now)
            own_records.take(ctx, Record(FEED, heads=[state], expected=True), tx)
            # What it proved its way through is our history. The rest is compared like anybody's heads.
            while start and by_size.pop(start.size, None):
                if start.head:
                    tx.heads.add(start.head, Standing.SIGNED)
                start = by_size.get(start.from_size or -1)
        for head in sorted(self.shown, key=lambda head: (head.log, -head.size, head.root)):
            questions.place(ctx, tx, head, Unproven(), REGISTRY)


def _furthest(signed: list[_Signed]) -> _Signed:
    return max(reversed(signed), key=lambda item: item.size)


def read_folder(folder: Path, origin: str | None, registry_key: PublicKey | None) -> Takeover:
    """Raises `LocalError`. It changes nothing."""
    try:
        for name in (KEY_FILE, FEED):
            if not (folder / name).is_file():
                raise Invalid(f"it has no {name}. Name the folder that witness.mjs was given as --state.")
        key = read_key_file(folder / KEY_FILE)
        by_origin = _countersigned(folder / FEED, key.public_key)
        if not by_origin:
            for _, text in read_lines(folder / FEED):
                require_text(text or "", FEED)
            raise Invalid(f"{FEED} holds no countersignature by the key in {KEY_FILE}.")
        if origin is None and len(by_origin) > 1:
            raise Invalid(f"{FEED} covers {' and '.join(by_origin)}. Choose one with --registry.")
        origin = origin or next(iter(by_origin))
        if origin not in by_origin:
            raise Invalid(
                f"{FEED} covers {' and '.join(by_origin)}, not {origin}. To fetch elsewhere, use --url."
            )
        pin = RegistryPin(origin, registry_key or _pinned_key(folder))
        logs = _by_log(by_origin[origin], pin)
        _check_heads_file(folder / "last-heads.json", logs)
    except Invalid as error:
        raise LocalError(f"cannot take over {printable(folder)}: {error}") from None
    return Takeover(folder, key, pin, logs, _shown(folder / FEED, pin))


def _shown(feed: Path, pin: RegistryPin) -> set[Head]:
    rows: dict[str, Json] = {}
    heads = set()
    for _, text in read_lines(feed):
        with suppress(Invalid):
            rows |= {repr(row): row for row in heads_in(load_object(text or "", "a line"))}
    for row in rows.values():
        with suppress(Invalid):
            heads.add(pin.open(row))
    return heads


def _pinned_key(folder: Path) -> PublicKey:
    path = folder / "registry-key.json"
    if not path.exists():
        raise Invalid(f"it has no {path.name}. Give the registry's key with --registry-key.")
    found = load_object(read_text(path), path.name).get("registry_public_key")
    return PublicKey.pasted(str(found), f"the key in {path.name}")


def _countersigned(feed: Path, key: PublicKey) -> dict[str, list[Json]]:
    """By canonical origin, the lines that the key countersigned, without repeats."""
    found: dict[str, list[Json]] = defaultdict(list)
    seen = set()
    for _, text in read_lines(feed):
        with suppress(Invalid):
            line = load_object(text or "", "a line")
            mark = repr([value for name, value in sorted(line.items()) if name != "at"])
            if line.get("status") != COUNTERSIGNED or mark in seen:
                continue
            seen.add(mark)
            if countersigned_by(line, key):
                found[canonical_origin(line["registry"])].append(line)
    return found


def _by_log(lines: list[Json], pin: RegistryPin) -> dict[str, list[_Signed]]:
    logs: dict[str, dict[tuple[int, bytes], _Signed]] = defaultdict(dict)
    for line in lines:
        size, root, head = line["tree_size"], bytes.fromhex(line["root"]), None
        with suppress(Invalid, StopIteration):
            head = pin.open(next(heads_in(line)))
        claim = claimed_from(line)
        from_size = claim if claim is not None and claim <= size else None
        if earlier := logs[line["log"]].get((size, root)):  # the original's claim is the one that counts
            head, from_size = earlier.head or head, earlier.from_size or from_size
        logs[line["log"]][size, root] = _Signed(size, root, head, from_size)
    if not any(item.head for signed in logs.values() for item in signed.values()):
        raise Invalid(f"no head in {FEED} verifies under the registry key {pin.key}. Check that key.")
    for name, signed in logs.items():
        if (last := _furthest([*signed.values()])).head is None:
            raise Invalid(
                f"{FEED} lacks the registry's signature of {name} at size {last.size}. {_RUN_AGAIN}"
            )
    return {name: [*signed.values()] for name, signed in logs.items()}


def _check_heads_file(path: Path, logs: dict[str, list[_Signed]]) -> None:
    """The feed may be ahead of the heads file, and a crash may have emptied that. It must not be behind."""
    try:
        heads = load_object(read_text(path), path.name)
        sizes = {
            name: read_integer(as_object(head, name).get("tree_size"), name) for name, head in heads.items()
        }
    except Invalid:
        return
    for name, size in sizes.items():
        if name not in logs or size > _furthest(logs[name]).size:
            raise Invalid(f"{path.name} has {printable(name)} at size {size}, beyond {FEED}. {_RUN_AGAIN}")
