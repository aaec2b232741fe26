"""The logs that `witness log add` knows by name. Each key is from the repository that is named beside it."""

from collections.abc import Iterable
from dataclasses import replace

from witness.c2sp.heads import LogPin
from witness.c2sp.keys import VerifierKey
from witness.c2sp.untiled import sigsum_key
from witness.catalog.entry import Entry
from witness.core.encoding import quoted
from witness.core.errors import LocalError

_GO = "github.com/golang/go, src/cmd/go/internal/modfetch/key.go"
_SIGSTORE = "github.com/sigstore/root-signing at 60cf2ce8, targets/trusted_root.json"
_SIGSUM = "github.com/sigsum/sigsum-go at 192b553, pkg/policy/builtin/sigsum-generic-2025-1.builtin-policy"
_GOOGLE = "github.com/transparency-dev/witness-network at 995d5ce, lists/staging/log-list-100qps-40klogs.1"

# These grow every minute. Silence means that the operator has moved on to a shard that we do not watch.
_BUSY = "1d"


def _pin(vkey: str, origin: str | None = None) -> LogPin:
    key = VerifierKey.parse(vkey)
    return LogPin(origin or key.name, key)


def _sigsum(key: str, url: str) -> Entry:
    return Entry(_pin(str(sigsum_key(bytes.fromhex(key)))), url, "sigsum", _SIGSUM)


def _google(vkey: str) -> Entry:
    pin = _pin(vkey)
    return Entry(pin, f"https://storage.googleapis.com/{pin.origin}", "static-ct", _GOOGLE, _BUSY)


KNOWN = {
    "go-sumdb": Entry(
        _pin("sum.golang.org+033de0ae+Ac4zctda0e5eza+HJyk9SxEdh+s3Ux18htTTAD8OuAn8", "go.sum database tree"),
        "https://sum.golang.org",
        "sumdb",
        _GO,
        _BUSY,
    ),
    "rekor-v1": Entry(
        _pin(
            "rekor.sigstore.dev+c0d23d6a+AjBZMBMGByqGSM49AgEGCCqGSM49AwEHA0IABNhtmPtrWm3U1eQXBogSMdGvXwBcK5AW5i0h"
            "rZLOC96l+smGNM7nwZ4QvFK/4sueRoVj//QP22Ni4Qt9DPfkWLc=",
            "rekor.sigstore.dev - 1193050959916656506",
        ),
        "https://rekor.sigstore.dev",
        "rekor-v1",
        _SIGSTORE,
        _BUSY,
    ),
    "rekor-v2-2025-1": Entry(
        _pin("log2025-1.rekor.sigstore.dev+cf119915+AbfK5adZJxsI323FwGD2AJJ9F4i89cfDuLdGJBIYntuO"),
        "https://log2025-1.rekor.sigstore.dev/api/v2",
        "tiles",
        _SIGSTORE,
        _BUSY,
    ),
    "sigsum-seasalp": _sigsum(
        "0ec7e16843119b120377a73913ac6acbc2d03d82432e2c36b841b09a95841f25", "https://seasalp.glasklar.is"
    ),
    "sigsum-ginkgo": _sigsum(
        "f00c159663d09bbda6131ee1816863b6adcacfe80b0b288000b11aba8fe38314", "https://ginkgo.tlog.mullvad.net"
    ),
    "ct-parcelyard2027h1": _google(
        "parcelyard2027h1.prod.certificate.transparency.goog+4e1a7d41+AWEIHJCHYZujgUTOSAGS2v4kV1k8VbFJ2J81M7TS9rEB"
    ),
    "ct-plumbersarms2027h1": _google(
        "plumbersarms2027h1.prod.certificate.transparency.goog+ecc62866+AYye1MubK7uroero+2RwN6M+I0KQ4f3fRRtF3Qo6ZlsI"
    ),
}


def named(names: Iterable[str], url: str | None = None) -> list[Entry]:
    """A name's first words, such as `rekor`, stand for all that begin with them. `url` moves a single log."""
    found: dict[str, Entry] = {}
    for name in names:
        matches = {full: entry for full, entry in KNOWN.items() if f"{full}-".startswith(f"{name.lower()}-")}
        if not matches:
            raise LocalError(
                f"no log is called {quoted(name)}. There are {', '.join(KNOWN)}; "
                "for others, see `witness log add --from FILE`."
            )
        found |= matches
    if url and len(found) != 1:
        raise LocalError(f"--url goes with one log, and {len(found)} are named.")
    return [replace(entry, url=url or entry.url) for entry in found.values()]


def with_key(raw: bytes) -> Entry | None:
    return next((entry for entry in KNOWN.values() if entry.pin.key.raw == raw), None)
