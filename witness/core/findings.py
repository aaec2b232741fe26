"""What a node can find wrong, and how grave each kind is."""

from dataclasses import dataclass
from enum import StrEnum

from witness.core.head import LogId
from witness.core.jsontext import Json


class Level(StrEnum):
    OK = "ok"
    OUTAGE = "outage"  # we could not check, or could not deliver
    SUSPECT = "suspect"  # the answer is wrong, but a stranger would have only our word
    DIVERGED = "diverged"  # signed evidence

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def exit_code(self) -> int:
        return {Level.OK: 0, Level.DIVERGED: 1, Level.OUTAGE: 3, Level.SUSPECT: 4}[self]


_RANKS = {level: rank for rank, level in enumerate(Level)}


class Kind(StrEnum):
    UNREACHABLE = "unreachable"
    STALE = "stale"
    PROOF_UNAVAILABLE = "proof-unavailable"
    UNRECONCILED = "unreconciled"
    PUBLISH_FAILED = "publish-failed"
    SIGNING_STOPPED = "signing-stopped"
    JOB_FAILING = "job-failing"
    RELOAD_REFUSED = "reload-refused"
    BASTION_DOWN = "bastion-down"
    LOG_SILENT = "log-silent"
    PEER_SILENT = "peer-silent"
    PEER_KEY_CHANGED = "peer-key-changed"
    FEED_REWRITTEN = "feed-rewritten"
    FEED_REFUSES = "feed-refuses"
    NO_LIVE_SOURCE = "no-live-source"
    WATCH_BEHIND = "watch-behind"

    PEER_KEY_ROTATED = "peer-key-rotated"  # news and not a fault, so it is never open
    SUBSCRIBER_GONE = "subscriber-gone"  # likewise

    PROOF_INVALID = "proof-invalid"
    BAD_SIGNATURE = "bad-signature"
    BAD_HEAD = "bad-head"
    KEY_CHANGED = "key-changed"
    LEAVES_MISMATCH = "leaves-mismatch"
    ROLLBACK = "rollback"
    PROOF_WITHHELD = "proof-withheld"
    LOG_VANISHED = "log-vanished"
    FROZEN = "frozen"

    SPLIT_VIEW = "split-view"
    CHAIN_BROKEN = "chain-broken"

    @property
    def level(self) -> Level:
        if self in (Kind.PEER_KEY_ROTATED, Kind.SUBSCRIBER_GONE):
            return Level.OK
        if self in (Kind.SPLIT_VIEW, Kind.CHAIN_BROKEN):
            return Level.DIVERGED
        return Level.SUSPECT if self in _SUSPECT else Level.OUTAGE


_SUSPECT = {
    Kind.PROOF_INVALID,
    Kind.BAD_SIGNATURE,
    Kind.BAD_HEAD,
    Kind.KEY_CHANGED,
    Kind.LEAVES_MISMATCH,
    Kind.ROLLBACK,
    Kind.PROOF_WITHHELD,
    Kind.LOG_VANISHED,
    Kind.FROZEN,
}

NO_LOG = LogId("")


@dataclass(frozen=True, slots=True)
class Finding:
    """One observation short of evidence. Those with one `kind`, `log` and `subject` are one incident."""

    kind: Kind
    detail: str
    log: LogId = NO_LOG  # with an empty name, the whole registry
    subject: str = ""  # the peer, feed or publisher, where it is about one
    offered: Json | None = None  # what the registry showed, as it showed it
    becomes: Kind | None = None  # what it turns into once it outlasts `patience`
    since: int | None = None  # when it began, if that was before its incident

    def __post_init__(self) -> None:
        if Level.DIVERGED in (self.kind.level, (self.becomes or self.kind).level):
            raise ValueError("only evidence makes a log diverged")
