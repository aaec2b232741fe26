"""`Trail`, through which a Python program records, anchors and checks."""

import logging
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Self

from witness.core.encoding import printable
from witness.core.errors import Invalid
from witness.system.clock import Clock
from witness.system.files import StrPath
from witness.trail.chain import Broken, Chain, earliest
from witness.trail.digests import keyed
from witness.trail.event import CLOSED, Event, own_event
from witness.trail.folder import Folder
from witness.trail.journal import Closed
from witness.trail.keyring import Keyring, read_recipient
from witness.trail.kinds import Payload, fields_of
from witness.trail.recorder import Recorder, upgrade
from witness.trail.redact import redact
from witness.trail.report import Anchoring, Report
from witness.trail.rerun import Rerun
from witness.trail.runs import Runs
from witness.trail.settings import MAX_SILENCE, Witness
from witness.trail.trust import Trust
from witness.trail.verify import ask_witnesses, examine

_warn = logging.getLogger("witness.trail").warning


@dataclass(frozen=True, slots=True)
class Entry:
    """One event of a batch. A negative parent counts back within the batch: -1 is the entry before."""

    payload: Payload
    actor: str
    parents: Sequence[int] = ()


class Snapshot(NamedTuple):
    """An entry as JSON, which the caller can no longer change."""

    kind: object
    actor: str
    parents: Sequence[int]
    payload: Any

    @classmethod
    def of(cls, entry: Entry) -> Self:
        if not isinstance(entry.payload, Payload):
            raise Invalid(
                "a payload must be a `Payload`, such as `ToolCall`, or a dataclass derived from one"
            )
        parents = entry.parents if type(entry.parents) is tuple else copy(entry.parents)
        return cls(getattr(entry.payload, "kind", None), entry.actor, parents, fields_of(entry.payload))


class Trail:
    """A trail's folder. It holds nothing open, and any number of threads and processes may use it at once.

    `keys` is the folder of secret keys, and `identity` an escrow recipient's key file.
    """

    def __init__(
        self,
        path: StrPath,
        *,
        keys: StrPath | None = None,
        identity: StrPath | None = None,
        clock: Clock | None = None,
    ) -> None:
        self._folder = Folder(Path(path).absolute(), Keyring(_path(keys)), _path(identity))
        self._clock = clock or Clock()

    @classmethod
    def create(
        cls,
        path: StrPath,
        *,
        origin: str | None = None,
        witnesses: Iterable[Witness] = (),
        max_silence: str = MAX_SILENCE,
        owner: str | None = None,
        escrow: Iterable[StrPath] = (),
        encrypted: bool = True,
        keys: StrPath | None = None,
    ) -> Self:
        """Make an empty trail, and the keys that it needs. It never overwrites. Back up its `key_files`."""
        if isinstance(escrow, str | os.PathLike):
            raise Invalid("escrow must be a list of files")
        keyring = Keyring(_path(keys))
        Folder.create(
            Path(path),
            origin,
            witnesses,
            max_silence,
            owner=owner,
            escrow=[read_recipient(Path(file)) for file in escrow],
            encrypted=encrypted,
            keyring=keyring,
        )
        for file in keyring.made:
            _warn(f"{printable(file)} is a new key, on which this trail and later ones depend. Back it up.")
        return cls(path, keys=keys)

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_recorder"}

    @cached_property
    def _recorder(self) -> Recorder:
        return Recorder(self._folder, _warn)

    @property
    def key_files(self) -> list[Path]:
        """What to back up: the reading key, and the signing key."""
        return [file for file in (self._folder.reading_file(), self._folder.signing_file()) if file]

    @property
    def vkey(self) -> str:
        """What a witness's operator, and anybody who checks the trail, needs to know."""
        return str(self._folder.key)

    def record(self, payload: Payload, *, actor: str, parents: Sequence[int] = ()) -> int:
        """The new event's number, once it is on disk."""
        return self.record_many([Entry(payload, actor, parents)])[0]

    def record_many(self, entries: Iterable[Entry]) -> range:
        """As `record`, with one write to disk for them all. If one is refused, none is recorded."""
        return self._append(map(Snapshot.of, entries))

    def _append(self, entries: Iterable[Snapshot]) -> range:
        return self._folder.journal.append([self._recorder.draft(*entry) for entry in entries], self._clock)

    def keyed(self, sha256: str) -> str:
        """What this trail's payloads hold in place of that digest."""
        if not (digest := keyed(sha256, self._folder.cipher(required=True))):
            raise Invalid("a digest is 64 hex digits, as `digest` gives them")
        return digest

    def events(self) -> Iterator[Event]:
        """In order, as far as they link; then it raises `Broken`. Only `verify` compares signed heads."""
        journal = self._folder.journal
        with journal.reading() as lines:
            chain = Chain(lines.forward(), journal.genesis, cipher=self._folder.cipher())
            yield from chain
        if fault := earliest(chain.faults):
            raise Broken(fault)

    def anchor(self, *witnesses: Witness) -> Anchoring:
        """Have the head cosigned by the trail's witnesses, which from now on include `witnesses`."""
        from witness.trail.anchor import anchor
        from witness.trail.remote import with_http

        if witnesses:
            self._folder.add_witnesses(witnesses)
        return with_http(lambda http: anchor(self._folder, http))

    def close(self, *witnesses: Witness, actor: str = "operator", reason: str | None = None) -> Anchoring:
        """Record a last event and anchor it. Nothing is recorded after it. Called again, it only anchors."""
        if not witnesses:
            self._folder.require_witnesses()
        self._folder.signer()
        upgrade(self._folder, _warn)  # the event is in the clear, so a lost reading key does not stop this
        with suppress(Closed):
            self._folder.journal.append([own_event(CLOSED, actor, {"reason": reason})], self._clock)
        return self.anchor(*witnesses)

    def anchoring(self, every: float) -> AbstractContextManager[None]:
        """Anchor in the background: now, every so many seconds, and as the block ends, which waits for it.

        Failures go to the logger `witness.trail`, and the next round tries again.
        """
        from witness.trail.timer import anchoring

        if not every > 0:
            raise Invalid("the time between two rounds must be longer than zero")
        self._folder.require_witnesses()
        self._folder.signer()
        return anchoring(self.anchor, every)

    def verify(
        self,
        *,
        online: bool = False,
        key: str | None = None,
        witnesses: Sequence[Witness] = (),
        policy: StrPath | None = None,
    ) -> Report:
        """Check it, under your own `key` and `witnesses` or `policy` file, or else under the folder's.

        Only your own can make the report `proved`. The witnesses are asked if `online` is set or
        `witnesses` are given.
        """
        trust = Trust.brought(key, witnesses, _path(policy))
        return examine(
            self._folder, trust, ask_witnesses(self._folder, trust) if online or witnesses else None
        )

    def redact(
        self,
        events: Iterable[int] = (),
        *,
        older_than: float | None = None,
        fields: Sequence[str] = (),
        actor: str = "operator",
        reason: str | None = None,
    ) -> int:
        """Remove the payloads, or just their `fields`, of `events` and of all older than that many seconds.

        Gives how many events that changed.
        """
        done = redact(self._folder, Runs.of(events), older_than, fields, actor, reason, self._clock)
        for warning in done.warnings:
            _warn(warning)
        return len(done.events)

    def rerun(self, start: int = 0, stop: int | None = None, *, types: Iterable[type] = ()) -> Rerun:
        """The recorded results of the calls among the events from `start` up to `stop`.

        Dataclasses, enums and exceptions of `types` come back as such, and others as stand-ins.
        """
        return Rerun(self._folder, start, stop, types)


def _path(path: StrPath | None) -> Path | None:
    return None if path is None else Path(path).expanduser().absolute()
