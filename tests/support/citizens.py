"""A simulated registry with one citizen, and witnesses that write lines about it."""

import json
from hashlib import sha256

from witness.core.ed25519 import PrivateKey
from witness.core.encoding import b64url
from witness.f916 import lines
from witness.f916.heads import head_row, witness_payload
from witness.sim.citizens import SimCitizens
from witness.sim.registry import SimRegistry
from witness.system.clock import iso
from witness.system.http import Request


class Scene:
    def __init__(self, folder, clock=None):
        self.folder = folder
        self.registry = SimRegistry(clock=clock)
        self.citizens = SimCitizens(self.registry)
        self.registry.grow(3)
        self.agent, self.agent_key = self.citizens.register("ada"), PrivateKey()
        self.citizens.bind(self.agent, self.agent_key.public_key)
        self.key = str(self.registry.key.public_key)

    def seal(self, content, label="diary", key=True, dated=None):
        """Log a seal, then another citizen's row, and stamp a head over both."""
        key = self.agent_key if key is True else key
        self.event = self.citizens.seal(self.agent, label, sha256(content).hexdigest(), key, dated)
        return self.registry.grow()

    def save(self, name, document):
        path = self.folder / name
        path.write_text(json.dumps(document))
        return path

    def answer(self, route):
        """The registry's answer to a GET. Its routes never really wait."""
        try:
            self.registry.handle(Request(self.registry.origin + route)).send(None)
        except StopIteration as done:
            return json.loads(done.value.body)

    def checkpoint(self, *heads):
        document = {"registry_public_key": {"x": self.key}, "checkpoints": [head_row(each) for each in heads]}
        return self.save("checkpoint.json", document)

    def consistency(self, old, new):
        route = f"/api/checkpoint/consistency?log={old.log.name}&from={old.size}&to={new.size}"
        return self.save(f"consistency-{old.size}-{new.size}.json", self.answer(route))


class Feed:
    """Lines as `witness.mjs` writes them."""

    def __init__(self, path):
        self.path = path
        self.signer = PrivateKey()
        self.key = str(self.signer.public_key)
        self.options = ["--witness", path, "--witness-key", self.key]
        path.touch()

    def line(self, head, **fields):
        row = head_row(head)
        row["registry_sig"] = row.pop("sig")
        return {"type": "witness-countersignature", "registry": head.log.origin, **row, **fields}

    def signed(self, head, consistency="verified from 1"):
        signature = b64url(self.signer.sign(witness_payload(head.log, head.size, head.root)))
        signed = {"witness_sig": signature, "witness_public_key": self.key}
        return self.line(head, consistency=consistency, status="countersigned", **signed)

    def sign(self, head, consistency="verified from 1"):
        self.append(self.signed(head, consistency))

    def refuse(self, head, status="refused-consistency-failure", consistency="FAILED"):
        self.append(self.line(head, status=status, consistency=consistency))

    def append(self, line):
        with self.path.open("a") as file:
            file.write(json.dumps(line) + "\n")


class DayFiles:
    """Lines as a node writes them: signed whole, and chained across days."""

    def __init__(self, folder):
        self.folder = folder
        self.signer = PrivateKey()
        self.options = ["--witness", folder, "--witness-key", str(self.signer.public_key)]
        self.seq, self.prev = 0, lines.NO_LINE
        folder.mkdir(parents=True)

    def sign(self, head, proved_from=(1, bytes(32)), day=1):
        return self.append(lines.countersignature(head, proved_from, self.signer), day)

    def append(self, fields, day=1):
        self.seq += 1
        at = iso(day * 86_400_000 + self.seq)
        text = lines.seal_line(fields, at, self.seq, self.prev, self.signer)
        self.prev, path = lines.line_hash(text), self.folder / f"{at[:10]}.jsonl"
        with path.open("ab") as file:
            file.write(text + b"\n")
        (self.folder / "latest.jsonl").write_bytes(path.read_bytes())
        return path
