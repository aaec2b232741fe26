"""Files behind the HTTP interface, so that the readers of feeds and tiles serve for a folder too."""

import re
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from os import fsdecode, fstat
from pathlib import Path
from typing import BinaryIO
from urllib.parse import unquote_to_bytes

from witness.core.errors import Outage
from witness.system.files import Mark
from witness.system.http import Http, Request, Stream


class LocalFiles(Http):
    """It answers for `file://` URLs, which only the caller's own paths ever become."""

    @asynccontextmanager
    async def stream(self, request: Request) -> AsyncIterator[Stream]:
        path = Path(fsdecode(unquote_to_bytes(request.url.removeprefix("file://"))))
        try:
            file = path.open("rb")
        except FileNotFoundError:
            yield Stream(404, {}, _chunks(None))
            return
        except OSError as error:
            raise Outage(f"cannot read {path.name}: {error.strerror}") from None
        with file:
            mark = Mark.of(fstat(file.fileno()))
            status, headers = 200, {"etag": "-".join(map(str, mark))}
            if request.headers.get("If-None-Match") == headers["etag"]:
                status = 304
            elif start := re.fullmatch(r"bytes=([0-9]+)-", request.headers.get("Range", "")):
                status = 206 if file.seek(int(start[1])) < mark.size else 416
                headers["content-range"] = f"bytes {start[1]}-{mark.size - 1}/{mark.size}"
            yield Stream(status, headers, _chunks(file))


async def _chunks(file: BinaryIO | None) -> AsyncIterator[bytes]:
    try:
        while file and (chunk := file.read(64 << 10)):
            yield chunk
    except OSError as error:
        raise Outage(f"cannot read it: {error.strerror}") from None
