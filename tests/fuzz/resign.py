"""Signing spoiled input again, as a registry, a log or another witness is free to do."""

from hashlib import sha256

from gossip import messages
from tests.fuzz.mutate import dump, parsed
from tests.fuzz.scene import BOB, FORMER_KEY, REGISTRY_KEY, SCENE
from witness.core.encoding import b64url
from witness.core.jsontext import canonical
from witness.f916.dossier import record_payload
from witness.sim.registry import EVENTS


def by_everybody(data):
    """A JSON document, or lines of them, with every signature made afresh."""
    return _signed(data, registry=True)


def by_the_witness(data):
    """The registry and the log stay honest."""
    return _signed(data, registry=False)


def note(data):
    """A note, or a request or a proof that ends in one."""
    before, blank, _ = data.rpartition(b"\n\n")
    text = before.rpartition(b"\n\n")[2] + b"\n"
    signer = SCENE.log.signer.key
    return before + blank + signer.line(SCENE.log.key.sign(text)).encode()


def as_bob(body):
    """The headers of a gossip message."""
    signature = b64url(BOB.sign(f"{messages.FORMAT}:{messages.digest(body)}".encode()))
    return {messages.KEY_HEADER: str(BOB.public_key), messages.SIGNATURE_HEADER: signature}


def _signed(data, registry):
    whole = parsed(data)
    lines, prev = [data] if whole else data.split(b"\n"), None
    for number, line in enumerate(lines):
        if value := parsed(line):
            if prev and "prev" in value and isinstance(value, dict) and len(str(value["prev"])) == 64:
                value["prev"] = prev
            lines[number] = dump(value := _walk(value, registry))
            prev = sha256(canonical(value)).hexdigest()
    return b"\n".join(lines)


def _sign(key, *parts):
    return b64url(key.sign(":".join(map(str, parts)).encode(errors="replace")))


def _walk(value, registry):
    if isinstance(value, list):
        return [_walk(item, registry) for item in value]
    if isinstance(value, str) and "line_sig" in value:
        return _signed(value.encode(errors="replace"), registry).decode()
    if not isinstance(value, dict):
        return value
    value = {name: _walk(item, registry) for name, item in value.items()}
    head = value.get("log", EVENTS), value.get("tree_size"), value.get("root")
    if registry:
        _as_registry(value, head)
    if isinstance(value.get("witness_sig"), str):
        value["witness_sig"] = _sign(BOB, "1f916.witness.v1", value.get("registry"), *head)
    if value.pop("line_sig", None) is not None:
        value["line_sig"] = b64url(BOB.sign(b"witness-node.line.v1:" + canonical(value)))
    return value


def _as_registry(value, head):
    for name in ("sig", "registry_sig"):
        if "root" in value and isinstance(value.get(name), str):
            value[name] = _sign(REGISTRY_KEY, "1f916.checkpoint.v1", *head, value.get("created_at"))
    match value:
        case {"note": str(text)}:
            value["note"] = note(text.encode(errors="replace")).decode()
        case {"registry_sig": dict(signed)}:
            signed["sig"] = b64url(REGISTRY_KEY.sign(record_payload(value)))
        case {"payload": str(payload), "sig": _}:
            value["sig"] = _sign(REGISTRY_KEY, payload)
        case {"rotation": {"final_heads": list(heads)} as rotation, "epoch": epoch, "activated_at": at}:
            rows = [row for row in heads if isinstance(row, dict)]
            finals = ",".join(f"{row.get('log')}={row.get('tree_size')}={row.get('root')}" for row in rows)
            text = f"1f916.registry-rotate.v1:{epoch}:{FORMER_KEY.public_key}:{REGISTRY_KEY.public_key}:{at}:"
            rotation["statement"] = statement = text + finals
            rotation |= {"old_sig": _sign(FORMER_KEY, statement), "new_sig": _sign(REGISTRY_KEY, statement)}
