"""Other witnesses' published files, and a host for them."""

import json
import re
from hashlib import sha256
from urllib.parse import urlsplit

from witness.f916.lines import countersignature
from witness.system.clock import iso
from witness.system.http import Response


def feed_line(head, key, when, **changes):
    """A line in the shape that `witness.mjs` writes."""
    fields = countersignature(head, None, key) | {"at": iso(when), "witness_public_key": str(key.public_key)}
    del fields["from_root"]
    return json.dumps(fields | changes).encode() + b"\n"


class FileHost:
    """Serves `files` by path, with or without Range and ETag."""

    def __init__(self, ranges=True, etags=True):
        self.files = {}
        self.ranges = ranges
        self.etags = etags
        self.answers = []

    async def handle(self, request):
        self.answers.append(self._answer(request))
        return self.answers[-1]

    def _answer(self, request):
        asked = {name.lower(): value for name, value in request.headers.items()}
        if (body := self.files.get(urlsplit(request.url).path)) is None:
            return Response(404, b"404: Not Found")
        headers = {"etag": f'"{sha256(body).hexdigest()}"'} if self.etags else {}
        if self.etags and asked.get("if-none-match") == headers["etag"]:
            return Response(304, b"", headers)
        if not self.ranges or "range" not in asked:
            return Response(200, body, headers)
        first, last = re.fullmatch(r"bytes=(\d*)-(\d*)", asked["range"]).groups()
        start = int(first) if first else max(0, len(body) - int(last))
        if start >= len(body):
            return Response(416)
        return Response(
            206, body[start:], headers | {"content-range": f"bytes {start}-{len(body) - 1}/{len(body)}"}
        )
