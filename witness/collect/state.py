"""What a collector remembers between runs. It holds no URL, since one may be a secret."""

from pathlib import Path

import msgspec

from gossip.feeds import Cursor
from witness.core.errors import Invalid, LocalError
from witness.core.jsontext import Json, dumps, loads
from witness.system.files import read_text

FORMAT = "witness-node.collector.v1"

_MAX_STATE = 1 << 30


class Said(msgspec.Struct, frozen=True, omit_defaults=True):
    """A line that has been checked: a countersignature, or else a refusal or a finding."""

    text: str
    source: str
    key: str  # empty until a feed that begins with refusals has named its key
    log: str  # empty for a finding about a whole registry
    size: int | None
    at: int  # no later than when we read it
    seq: int  # 0 unless it is signed whole
    number: int  # in the order of reading
    signed: bool = False
    continuous: bool = False

    def follows(self, other: "Said") -> bool:
        if self.seq and other.seq:
            return self.seq > other.seq
        return (self.at, self.number) > (other.at, other.number)


class Place(msgspec.Struct, omit_defaults=True):
    """How far a source has been read."""

    way: int | None = None  # which of the things that its URL may name it turned out to be
    after: str = ""  # a node's cursor
    files: dict[str, Cursor] = {}
    tips: dict[str, str] = {}  # the last line of each chain, by its key and registry
    last_key: str = ""
    keys: list[str] = []  # that were pinned or followed while it was read


class Source(msgspec.Struct, omit_defaults=True):
    place: Place = msgspec.field(default_factory=Place)
    origins: list[str] = []  # that its lines give for our registry
    lines: int = 0
    heard_at: int = 0  # when it last had a new line
    problem: str | None = None  # why the last reading failed
    failing_since: int = 0
    fault: str | None = None  # how its lines were tampered with
    rejected: str | None = None  # why its last countersignature does not count


class Cosigning(msgspec.Struct, omit_defaults=True):
    """Of one witness of a C2SP log."""

    size: int | None = None  # that it last cosigned
    at: int = 0
    problem: str | None = None
    failing_since: int = 0
    refuses: bool = False


class Memory(msgspec.Struct, omit_defaults=True):
    format: str
    started_at: int
    evidence: list[Json] = []
    born: dict[str, dict[int, int]] = {}  # by log and size: when each recent head was made
    log_failing_since: int = 0
    # Of a registry:
    pin: str = ""  # the key and origin that its sources were read for
    checkpoint: Json = {}  # its last answer
    sources: dict[str, Source] = {}  # by the hash of the URL or path
    said: list[Said] = []
    links: list[Json] = []  # consistency proofs
    covered: dict[str, Json] = {}  # by log: the last covered head that all others were linked to
    unlinked_since: dict[str, int] = {}  # by log
    unlisted_since: dict[str, int] = {}  # by log that the registry does not list
    rotations: list[Json] = []
    # Of a C2SP log:
    notes: list[str] = []  # the covered checkpoint and those after it, with their cosignatures
    cosignings: dict[str, Cosigning] = {}  # by vkey
    # Alerts:
    open: dict[str, Json] = {}  # by id
    outbox: dict[str, list[Json]] = {}  # by channel


def load_memory(path: Path, now: int) -> Memory:
    if not path.exists():
        return Memory(FORMAT, now)
    try:
        memory = msgspec.convert(loads(read_text(path, _MAX_STATE), "it"), Memory, str_keys=True)
        if memory.format != FORMAT:
            raise Invalid(f"it is not in the format {FORMAT}")
    except (Invalid, msgspec.ValidationError) as error:
        raise LocalError(
            f"the collector's state {path} cannot be used: {error}. Move it away, and the witnesses are read anew."
        ) from None
    return memory


def memory_text(memory: Memory) -> bytes:
    return dumps(msgspec.to_builtins(memory, str_keys=True)) + b"\n"
