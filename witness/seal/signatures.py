"""Whether a seal was signed by a key that the log shows as bound at that time.

The log holds only the signer's thumbprint. The signature comes from unsigned lists, which are
searched for one that verifies over what the log says; nothing else in them is believed.
"""

from collections.abc import AsyncGenerator, Collection, Sequence
from contextlib import aclosing
from urllib.parse import urlsplit

from witness.core.ed25519 import PublicKey
from witness.core.encoding import MAX_SAFE_INTEGER
from witness.core.errors import Outage
from witness.core.jsontext import Json, load_object
from witness.f916.citizens import key_history
from witness.f916.dossier import objects_in
from witness.f916.seals import CLOCK_SKEW, Seal, Signed
from witness.seal.material import Material
from witness.seal.memory import Memory
from witness.seal.outcomes import Reason, Stop
from witness.system.files import read_text
from witness.verify.record import Record
from witness.verify.remote import is_final
from witness.verify.report import Verdict

_WRITE_TIME = 60 * 1000  # between the registry's look at its clock and its event's time


def _signing_key(seal: Seal, record: Record, origin: str) -> PublicKey:
    """Raises `Stop` unless the key that the event names could make this seal, here and then."""
    then = key_history(event for event in record.events if event.id < seal.event.id)
    name = f"the key {seal.signer}"
    if ended := then.ended.get(seal.signer or ""):
        text = f"{name} was ended by event {ended.id} ({ended.kind}), before it made the seal"
        raise Stop(Reason.WRONG_KEY, text, Verdict.DIVERGED)
    if seal.signer not in then.bound:
        raise Stop(Reason.WRONG_KEY, f"the log does not bind {name} before the seal", Verdict.DIVERGED)
    if not (key := record.keys.get(seal.signer)):
        raise Stop(Reason.NO_SIGNATURE, f"the dossier does not list {name}")
    if seal.dated and seal.dated.host != (host := urlsplit(origin).hostname):
        text = f"the seal was signed for {seal.dated.host}, not for {host}; behind a proxy, set the origin"
        raise Stop(Reason.REPLAYED, text)
    if seal.dated and abs(seal.dated.at - seal.event.created_at) > CLOCK_SKEW + _WRITE_TIME:
        raise Stop(Reason.REPLAYED, "the seal was logged at another time than it was signed for")
    return key


def repetition(seal: Seal, earlier: Sequence[Seal], replaced: Collection[Signed]) -> str | None:
    """Signatures are public. Whoever can write to the log can bring an old seal back with its own."""
    if seal.dated and any(each.signed == seal.signed for each in earlier):
        raise Stop(Reason.REPLAYED, "the latest seal is a copy of an earlier one, date and all")
    if seal.signed in replaced:
        return "this content was sealed before and then replaced, and its signature can be copied"
    if seal.dated and any(at and at > seal.dated.at for _, at in replaced):
        return "the latest seal was signed before one that it follows"
    return None


class Signatures:
    def __init__(self, record: Record, material: Material, memory: Memory) -> None:
        self._memory = memory
        self._record = record
        self._bundle = bundle = material.bundle
        self._remote = material.remote
        self._origin = material.origin
        self._rows: list[Json] = []
        if bundle.signatures.exists():
            saved = load_object(read_text(bundle.signatures), str(bundle.signatures))
            self._rows = objects_in(saved, "signatures")

    async def require(self, seal: Seal, pinned: Collection[PublicKey], verdict: Verdict) -> PublicKey:
        """The key that made the seal. Raises `Stop` unless it may, and its signature can be found."""
        key = _signing_key(seal, self._record, self._origin)
        if pinned and key not in pinned:
            raise Stop(Reason.WRONG_KEY, f"the seal is by {key}, which is not a pinned agent key", verdict)
        payload = seal.payload(self._record.handle)
        try:
            async with aclosing(self._lists(seal)) as lists:
                async for rows in lists:
                    for row in rows:
                        if _may_sign(row, seal) and key.verifies_text(row.get("signature"), payload):
                            self._keep(row, seal)
                            return key
        except Outage as error:
            raise Stop(Reason.NO_ANSWER, f"the seal's signature could not be fetched: {error}") from None
        text = f"the log says that event {seal.event.id} is signed, but no signature that verifies is served"
        raise Stop(Reason.NO_SIGNATURE, text)

    async def _lists(self, seal: Seal) -> AsyncGenerator[list[Json], None]:
        yield self._rows
        yield self._record.listed("seals")
        if not self._remote:
            return
        query: Json = {"citizen": self._record.handle}
        if seal.checked_id is None:
            async for page in self._remote.pages("/api/seals", query | {"label": seal.label}, "since_id"):
                yield objects_in({"latest": [page.get("latest")]}, "latest") + objects_in(page, "seals")
        else:
            query["checks_of"] = seal.checked_id
            for since in dict.fromkeys((max(0, self._memory.read().check_id - 1), 0)):
                try:
                    async for page in self._remote.pages("/api/seals", query, "since_check_id", since):
                        yield objects_in(page, "checks")
                except Outage as error:
                    if not since or not is_final(error):
                        raise

    def _keep(self, row: Json, seal: Seal) -> None:
        if self._remote:
            if seal.checked_id is not None and type(row.get("id")) is int:
                with self._memory.changing() as remembered:
                    remembered.check_id = min(max(row["id"], 0), MAX_SAFE_INTEGER)
            self._rows.append(row)
            self._bundle.write(self._bundle.signatures.name, {"signatures": self._rows})


def _may_sign(row: Json, seal: Seal) -> bool:
    """Spares the verifying of rows that are plainly about something else."""
    signed_at = seal.dated and seal.dated.at
    return row.get("hash", seal.digest) == seal.digest and row.get("signed_at") in (None, signed_at)
