"""Checking day files by the published rules, with none of the product's own code."""

import base64
import json
import re
from hashlib import sha256

import rfc8785
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def _verify(key, signature, message):
    raw_key, raw_signature = (base64.urlsafe_b64decode(text + "==") for text in (key, signature))
    Ed25519PublicKey.from_public_bytes(raw_key).verify(raw_signature, message)


def checked_chain(folder):
    """Every line of a registry's day files, having checked each signature and link."""
    lines, previous = [], "0" * 64
    for path in sorted(folder.glob("????-??-??.jsonl")):
        content = path.read_bytes()
        assert content.endswith(b"\n"), f"{path} is torn"
        for text in content.splitlines():
            line = json.loads(text)
            assert (line["seq"], line["prev"], line["at"][:10]) == (len(lines) + 1, previous, path.stem)
            assert not lines or line["at"] >= lines[-1]["at"]
            key, rest = line["witness_public_key"], {k: v for k, v in line.items() if k != "line_sig"}
            _verify(key, line["line_sig"], b"witness-node.line.v1:" + rfc8785.dumps(rest))
            if line["status"] == "countersigned":
                payload = "1f916.witness.v1:{registry}:{log}:{tree_size}:{root}".format(**line)
                _verify(key, line["witness_sig"], payload.encode())
            lines.append(line)
            previous = sha256(text).hexdigest()
    return lines


def verdict(lines, *heads):
    """What the specification (sections 6 and 8) makes of these lines, for a checkpoint of these heads."""
    found = set()
    for head in heads:
        for line in lines:
            if (line.get("log"), line.get("tree_size")) != (head.log.name, head.size):
                continue
            if line["status"] != "countersigned" or line["root"] != head.root.hex():
                found.add("diverged")
            elif re.fullmatch(r"verified from \d+", line["consistency"]):
                found.add("witnessed")
    return min(found, default="unwitnessed")
