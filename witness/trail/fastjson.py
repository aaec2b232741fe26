"""`jsontext`'s values at several times its speed, which pays for encryption.

msgspec refuses lone surrogates and names no cause that a user can act on, so those go to `jsontext`.
"""

from typing import Any

import msgspec

from witness.core import jsontext

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder().decode


def loads(data: bytes, what: str) -> Any:
    if data.count(b"[") + data.count(b"{") > jsontext.MAX_DEPTH:
        return jsontext.loads(data, what)  # which alone limits the depth
    try:
        return _decode(data)
    except ValueError:
        return jsontext.loads(data, what)


def dumps(loaded: object) -> bytes:
    """Only for what `loads` or `values.to_json` gave."""
    try:
        return _encode(loaded)
    except ValueError:
        return jsontext.dumps(loaded)
