"""Follow a witness, and check every signature. It needs only the `cryptography` package.

    python subscriber.py URL WITNESS_KEY REGISTRY_ORIGIN REGISTRY_KEY [CURSOR]

It prints [cursor, status, log, size] for each line. If you take webhooks instead, use `check_webhook`.
For several witnesses and their quorum, use `witness collect`.
"""

import base64
import hashlib
import http.client
import json
import sys
import time
import urllib.error
import urllib.parse
import urllib.request

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey


def verify(key, signature, message):
    """Raises `InvalidSignature`. The key and the signature are base64, of either alphabet."""
    key, signature = (
        base64.b64decode(text.replace("-", "+").replace("_", "/") + "==") for text in (key, signature)
    )
    Ed25519PublicKey.from_public_bytes(key).verify(signature, message)


def canonical(line):
    return json.dumps(line, sort_keys=True, ensure_ascii=False, separators=(",", ":")).encode()


def check_line(line, witness_key, origin, registry_key):
    rest = {name: value for name, value in line.items() if name != "line_sig"}
    verify(witness_key, line["line_sig"], b"witness-node.line.v1:" + canonical(rest))
    if line["registry"] != origin:
        raise ValueError("the line is about another registry")
    if line["status"] == "countersigned":
        head = f"{line['log']}:{line['tree_size']}:{line['root']}"
        verify(witness_key, line["witness_sig"], f"1f916.witness.v1:{origin}:{head}".encode())
        verify(
            registry_key, line["registry_sig"], f"1f916.checkpoint.v1:{head}:{line['created_at']}".encode()
        )


def check_webhook(headers, body, witness_key):
    """The lines in one POST. Pass each to `check_line`, and skip any `seq` that you already have."""
    id, sent_at = headers["webhook-id"], int(headers["webhook-timestamp"])
    verify(witness_key, headers["webhook-signature"].removeprefix("v1a,"), f"{id}.{sent_at}.".encode() + body)
    if abs(time.time() - sent_at) > 300:
        raise ValueError("the delivery is a replay, or a clock is wrong")
    return json.loads(body)["lines"]


def follow(url, origin, cursor):
    """Cursors and lines, for ever. A broken connection is resumed where it broke."""
    url = f"{url.rstrip('/')}/v1/countersignatures?{urllib.parse.urlencode({'registry': origin})}"
    while True:
        request = urllib.request.Request(
            url, headers={"Accept": "text/event-stream", "Last-Event-ID": cursor}
        )
        try:
            with urllib.request.urlopen(request, timeout=60) as stream:
                event = {}
                for text in stream:
                    name, _, value = text.rstrip(b"\n").partition(b": ")
                    event[name] = value
                    if text == b"\n" and b"data" in event:
                        cursor = event[b"id"].decode()
                        yield cursor, json.loads(event.pop(b"data"))
        except (OSError, http.client.HTTPException) as error:
            if isinstance(error, urllib.error.HTTPError) and error.code in (400, 404):
                sys.exit(f"the witness refuses the request: {error.read(300)!r}")
            print(f"reconnecting: {error}", file=sys.stderr)
        time.sleep(2)


def main(url, witness_key, origin, registry_key, cursor="0"):
    previous = None
    for place, line in follow(url, origin, cursor):
        try:
            check_line(line, witness_key, origin, registry_key)
        except (InvalidSignature, KeyError, TypeError, ValueError) as error:
            sys.exit(f"the line at {place!r} does not verify: {error!r}")
        if previous not in (None, line["prev"]):
            sys.exit(f"lines are missing before {place!r}")
        previous = hashlib.sha256(canonical(line)).hexdigest()
        print(json.dumps([place, line["status"], line.get("log"), line.get("tree_size")]), flush=True)


if __name__ == "__main__":
    if len(sys.argv) not in (5, 6):
        sys.exit(__doc__)
    main(*sys.argv[1:])
