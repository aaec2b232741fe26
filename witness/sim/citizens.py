"""The citizen routes of a simulated registry: registering, keys, seals and dossiers."""

import secrets
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from witness.core import tree
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.encoding import b64url
from witness.core.jsontext import Json, load_object
from witness.f916.citizens import bind_payload, thumbprint
from witness.f916.dossier import record_payload
from witness.f916.heads import head_row
from witness.f916.seals import CHECK, CLOCK_SKEW, SEAL, Dated, seal_payload
from witness.sim.registry import EVENTS, MAIN, Call, History, SimRegistry, answer, error
from witness.system.clock import DAY
from witness.system.http import Response


@dataclass
class Citizen:
    id: int
    handle: str
    secret: str = field(default_factory=lambda: f"1f916_sk_{secrets.token_hex(32)}")
    keys: dict[str, Json] = field(default_factory=dict)  # by thumbprint
    seals: list[Json] = field(default_factory=list)  # as /api/seals lists them
    checks: list[Json] = field(default_factory=list)
    bindings: list[Json] = field(default_factory=list)


class SimCitizens:
    """The methods log whatever they are told to, as a lying registry can. The routes check it first."""

    def __init__(self, registry: SimRegistry) -> None:
        self.registry = registry
        self.citizens: dict[str, Citizen] = {}  # by handle in lower case
        self.page = 200
        self.accepts_dated = True
        self.daily = {SEAL: 100, CHECK: 480}  # for each citizen, in any 24 hours
        self.hidden_events: set[int] = set()  # ids that dossiers leave out, and do not count
        registry.routes |= {
            "POST /api/register": self._register,
            "POST /api/keys": self._bind,
            "POST /api/seal": self._seal,
            "GET /api/keys/([^/]+)": self._keys,
            "GET /api/record/([^/]+)": self._record,
            "GET /api/seals": self._seals,
        }

    def register(self, handle: str) -> Citizen:
        # Id 1 belongs to the rows that the registry makes up.
        return self.citizens.setdefault(handle.lower(), Citizen(len(self.citizens) + 2, handle))

    def log(self, citizen: Citizen, kind: str, detail: str, branch: str = MAIN) -> Json:
        return self.registry.append(
            EVENTS, branch, citizen_id=citizen.id, citizen=citizen.handle, kind=kind, detail=detail
        )

    def bind(self, citizen: Citizen, key: PublicKey) -> Json:
        self._list_key(citizen, key)
        detail = f"Ed25519 key bound, custody=undeclared, thumbprint={thumbprint(key)}"
        return self.log(citizen, "key-bind", detail)

    def revoke(self, citizen: Citizen, key: PublicKey) -> Json:
        citizen.keys[thumbprint(key)]["status"] = "revoked"
        return self.log(citizen, "key-revoke", f"{thumbprint(key)} revoked (revoke-by-credential)")

    def rotate(self, citizen: Citizen, old: PublicKey, new: PublicKey) -> Json:
        citizen.keys[thumbprint(old)]["status"] = "rotated"
        self._list_key(citizen, new)
        detail = f"{thumbprint(old)} rotated to {thumbprint(new)}, custody=undeclared"
        return self.log(citizen, "key-rotate", detail)

    def seal(
        self, citizen: Citizen, label: str, digest: str, key: PrivateKey | None, dated: Dated | None = None
    ) -> Json:
        """Sign a seal with `key`, if there is one, and log it. Gives the event's row."""
        signature = key and b64url(key.sign(seal_payload(SEAL, citizen.handle, label, digest, dated)))
        signed = {"signature": signature, "key_thumbprint": key and thumbprint(key.public_key)}
        return self._store(citizen, SEAL, label, digest, signed, dated)

    def dossier(self, citizen: Citizen, since: int = 0, branch: str = MAIN) -> Json:
        history = self.registry.history(EVENTS, branch)
        head = history.head if history.stamps else None
        own = [
            (index, row)
            for index, row in enumerate(row for row in history.rows if row["hash"])
            if row["citizen_id"] == citizen.id and row["id"] not in self.hidden_events
        ]
        later = [(index, row) for index, row in own if row["id"] > since]
        events = []
        for index, row in later[: self.page]:
            event = {name: row[name] for name in ("id", "kind", "detail", "created_at", "prev_hash", "hash")}
            if head and index < head.size:
                proof = [item.hex() for item in tree.inclusion_proof(history.leaves, index, head.size)]
                events.append(event | {"leaf_index": index, "proof": proof})
            else:
                events.append(event | {"proof": None, "proof_note": "not yet checkpointed"})
        undated = ("id", "hash", "label", "signature", "key_thumbprint", "sealed_at", "signed")
        document = {
            "protocol": "1f916/0",
            "handle": citizen.handle,
            "citizen_id": citizen.id,
            "keys": list(citizen.keys.values()),
            "bindings": citizen.bindings,
            "events": events,
            "events_total": len(own),
            "events_returned": len(events),
            "events_has_more": len(later) > self.page,
            "attestations_about": [],
            "checkpoint": head and head_row(head),
            "seals": [{name: row[name] for name in undated} for row in citizen.seals[: self.page]],
        }
        more = {"next_events_since": events[-1]["id"]} if len(later) > self.page else {}
        return self.sign(document | more)

    def sign(self, dossier: Json) -> Json:
        """Sign any dossier, true or not."""
        key = self.registry.key
        signed = {
            "sig": b64url(key.sign(record_payload(dossier))),
            "registry_public_key": str(key.public_key),
        }
        return dossier | {"registry_sig": signed}

    def _list_key(self, citizen: Citizen, key: PublicKey) -> None:
        listed = {"public_key": str(key), "thumbprint": thumbprint(key), "custody": "undeclared"}
        citizen.keys[thumbprint(key)] = listed | {"status": "active"}

    def _store(
        self, citizen: Citizen, kind: str, label: str, digest: str, signed: Json, dated: Dated | None
    ) -> Json:
        signer = signed["key_thumbprint"]
        tail = f"signed by {signer}" if signer else "unsigned (bearer-authenticated)"
        tail += f" (dated {dated.at} for {dated.host})" if dated else ""
        row = signed | {"signed": bool(signer), "signed_at": dated and dated.at}
        row |= {"signed_host": dated and dated.host, "sealed_at": self.registry.clock.now()}
        if kind == CHECK:
            of = _labelled(citizen, label)[-1]["id"]
            citizen.checks.append(row | {"id": len(citizen.checks) + 1, "of": of})
            return self.log(citizen, CHECK, f"label='{label}' still sha256={digest} (seal {of}), {tail}")
        number = 1 + sum(len(each.seals) for each in self.citizens.values())
        citizen.seals.append(row | {"id": number, "hash": digest, "label": label})
        return self.log(citizen, SEAL, f"label='{label}' sha256={digest}, {tail}")

    def _bearer(self, call: Call) -> Citizen | None:
        sent = {name.lower(): value for name, value in call.request.headers.items()}.get("authorization")
        return next((each for each in self.citizens.values() if sent == f"Bearer {each.secret}"), None)

    def _register(self, call: Call) -> Response:
        handle = _body(call)["handle"]
        if handle.lower() in self.citizens:
            return error(409, "that handle is taken")
        return answer({"handle": handle, "secret": self.register(handle).secret}, 201)

    def _bind(self, call: Call) -> Response:
        if not (citizen := self._bearer(call)):
            return error(401, "unknown secret")
        body = _body(call)
        key = PublicKey.parse(body["public_key"])
        if not key.verifies_text(body["signature"], bind_payload(citizen.handle, key)):
            return error(400, "the signature does not verify")
        if any(thumbprint(key) in each.keys for each in self.citizens.values()):
            return error(409, "that key has been bound before")
        return answer({"bound": True, "chained": self.bind(citizen, key)["hash"]}, 201)

    def _seal(self, call: Call) -> Response:
        if not (citizen := self._bearer(call)):
            return error(401, "unknown secret")
        body = _body(call)
        label, digest, dated = body.get("label", ""), body["hash"], None
        kind = CHECK if [row["hash"] for row in _labelled(citizen, label)[-1:]] == [digest] else SEAL
        if self.accepts_dated and "signed_at" in body:
            dated = Dated(body["signed_at"], urlsplit(self.registry.origin).hostname or "")
            if abs(dated.at - self.registry.clock.now()) > CLOCK_SKEW:
                return error(400, "signed_at is too far from the registry's clock")
        payload = seal_payload(kind, citizen.handle, label, digest, dated)
        signers = (
            name
            for name, listed in citizen.keys.items()
            if listed["status"] == "active"
            and PublicKey.parse(listed["public_key"]).verifies_text(body.get("signature"), payload)
        )
        signed = {"signature": body.get("signature"), "key_thumbprint": next(signers, None)}
        if signed["signature"] and not signed["key_thumbprint"]:
            return error(400, "the signature does not verify under any active key")
        made, since = citizen.seals if kind == SEAL else citizen.checks, self.registry.clock.now() - DAY
        if sum(row["sealed_at"] > since for row in made) >= self.daily[kind]:
            return error(429, f"the budget of {self.daily[kind]} in 24 hours is spent")
        row = self._store(citizen, kind, label, digest, signed, dated)
        return answer({"sealed": kind == SEAL, "checked": kind == CHECK, "chained": row["hash"]}, 201)

    def _keys(self, call: Call) -> Response:
        if not (citizen := self.citizens.get(call.parts[0].lower())):
            return error(404, "no such citizen")
        return answer({"handle": citizen.handle, "keys": list(citizen.keys.values())})

    def _record(self, call: Call) -> Response:
        if not (citizen := self.citizens.get(call.parts[0].lower())):
            return error(404, "no such citizen")
        branch = next(name for name, logs in self.registry.branches.items() if logs is call.logs)
        if (since := int(call.query.get("events_since", 0))) > len(call.logs.get(EVENTS, History()).rows):
            return error(400, "events_since is above the newest event")
        return answer(self.dossier(citizen, since, branch))

    def _seals(self, call: Call) -> Response:
        if not (citizen := self.citizens.get(call.query["citizen"].lower())):
            return error(404, "no such citizen")
        if "checks_of" in call.query:
            checks = [row for row in citizen.checks if row["of"] == int(call.query["checks_of"])]
            return answer(self._paged("checks", checks, call, "since_check_id"))
        seals = _labelled(citizen, call.query["label"]) if "label" in call.query else citizen.seals
        return answer(
            {"latest": seals[-1] if seals else None} | self._paged("seals", seals, call, "since_id")
        )

    def _paged(self, name: str, rows: list[Json], call: Call, cursor: str) -> Json:
        later = [row for row in rows if row["id"] > int(call.query.get(cursor, 0))]
        more = {f"next_{cursor}": later[self.page - 1]["id"]} if len(later) > self.page else {}
        return {name: later[: self.page], "has_more": bool(more)} | more


def _labelled(citizen: Citizen, label: str) -> list[Json]:
    return [row for row in citizen.seals if row["label"] == label]


def _body(call: Call) -> Json:
    return load_object(call.request.body or b"", "the body")
