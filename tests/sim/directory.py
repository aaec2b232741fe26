"""More of a simulated registry: its directory of witnesses, their pushes, and the rotation of its key."""

import secrets

from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.encoding import b64url
from witness.core.errors import Invalid
from witness.core.jsontext import Json, load_object
from witness.f916.heads import FinalHead, witness_payload
from witness.f916.receipts import receipt_payload
from witness.f916.registry_rotation import RegistryRotation, rotation_statement
from witness.f916.witness_rotation import Statement
from witness.sim.registry import CHECKPOINT, MAIN, Call, SimRegistry, answer, error
from witness.system.http import Response


class SimDirectory:
    def __init__(self, registry: SimRegistry) -> None:
        self.registry = registry
        self.secret = f"1f916_sk_{secrets.token_hex(32)}"
        self.rows: dict[int, Json] = {}
        registry.routes |= {
            "GET /api/witnesses": lambda call: answer({"witnesses": list(self.rows.values())[:100]}),
            r"GET /api/witnesses/(\d+)/history": self._history,
            "POST /api/witness": self._register,
            r"POST /api/witnesses/(\d+)/countersignatures": self._push,
        }

    def add(self, key: PublicKey, name: str = "witness", url: str = "https://witness.example/") -> int:
        number = len(self.rows) + 1
        row = {"id": number, "name": name, "url": url, "public_key": str(key)}
        self.rows[number] = row | {"epoch": 0, "countersigned": {}}
        return number

    def _history(self, call: Call) -> Response:
        row = self.rows.get(int(call.parts[0]))
        return answer({"witness": row, "events": []}) if row else error(404, "no such witness")

    def _register(self, call: Call) -> Response:
        headers = {name.lower(): value for name, value in call.request.headers.items()}
        if headers.get("authorization") != f"Bearer {self.secret}":
            return error(401, "unknown secret")
        body = load_object(call.request.body or b"", "the body")
        if not body["url"].startswith("https://"):
            return error(400, "url must be https")
        row = next((row for row in self.rows.values() if row["url"] == body["url"]), None)
        if row is None:
            number = self.add(PublicKey.parse(body["public_key"]), body["name"], body["url"])
            return answer({"registered": True, "witness_id": number, "url": body["url"], "epoch": 0}, 201)
        if "old_sig" not in body:
            return error(409, "that url is registered")
        keys = {"old_public_key": row["public_key"], "new_public_key": body["public_key"]}
        try:
            Statement.open(body | keys | {"witness_id": row["id"], "new_epoch": row["epoch"] + 1})
        except Invalid:
            return error(400, "bad rotation signature")
        changed = {"public_key": body["public_key"], "epoch": row["epoch"] + 1}
        row |= changed
        return answer({"rotated": True, "witness_id": row["id"]} | changed, 201)

    def _push(self, call: Call) -> Response:
        if not (row := self.rows.get(int(call.parts[0]))):
            return error(404, "no such witness")
        body = load_object(call.request.body or b"", "the body")
        if body.keys() != {"log", "tree_size", "root", "witness_sig"} or body["tree_size"] < 1:
            return error(400, "the body must be exactly log, tree_size, root and witness_sig")
        head = call.logs[body["log"]].stamps.get(body["tree_size"])
        if head is None or head.root.hex() != body["root"]:
            return error(422, "not a head that this registry signed")
        signed = witness_payload(head.log, head.size, head.root)
        if not PublicKey.parse(row["public_key"]).verifies_text(body["witness_sig"], signed):
            return error(422, "bad signature")
        kept = row["countersigned"].get(head.log.name)
        if kept and kept["tree_size"] > head.size:
            return answer({"accepted": False, "reason": "a larger head is held"})
        if kept and (kept["tree_size"], kept["witness_epoch"]) == (head.size, row["epoch"]):
            return answer({"accepted": True, "deduplicated": True, "receipt": kept["receipt"]})
        now = self.registry.clock.now()
        payload = receipt_payload(head.log, head.size, head.root, row["id"], row["epoch"], now)
        receipt = {"payload": payload, "sig": b64url(self.registry.key.sign(payload.encode()))}
        row["countersigned"][head.log.name] = body | {"witness_epoch": row["epoch"], "receipt": receipt}
        return answer({"accepted": True, "receipt": receipt, "witness_id": row["id"]}, 201)


class SimKeyHistory:
    """Serves `registry_key_history`. After `rotate`, a log keeps its old-key head until it grows."""

    def __init__(self, registry: SimRegistry) -> None:
        self.registry = registry
        first = {"epoch": 0, "public_key": str(registry.key.public_key), "activated_at": 0}
        self.entries: list[Json] = [first | {"retired_at": None, "rotation": None}]
        plain = registry.routes[f"GET {CHECKPOINT}"]
        registry.routes[f"GET {CHECKPOINT}"] = lambda call: answer(
            load_object(plain(call).body, "the answer") | {"registry_key_history": self.entries}
        )

    def rotate(self, new: PrivateKey | None = None, branch: str = MAIN) -> PrivateKey:
        """End the present key at the heads of `branch`, and give it back."""
        old, new = self.registry.key, new or PrivateKey()
        logs = sorted(self.registry.branches[branch].items())
        heads = tuple(FinalHead(name, log.head.size, log.head.root) for name, log in logs if log.stamps)
        at = max(self.registry.clock.now(), self.entries[-1]["activated_at"]) + 1
        fields = len(self.entries), old.public_key, new.public_key, at, heads
        signatures = (b64url(key.sign(rotation_statement(*fields).encode())) for key in (old, new))
        self.entries[-1]["retired_at"] = at
        self.entries.append(RegistryRotation(*fields, *signatures).to_json() | {"retired_at": None})
        self.registry.key = new
        return old
