"""Finding a token in any value, plainly or simply encoded.

The token's encodings are made in advance and sought, so nothing that a model wrote is decoded but its escapes.
"""

import codecs
import html
import re
import unicodedata
from base64 import b32encode, b64encode
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from types import ModuleType
from urllib.parse import unquote

_PIECE, _STEP = 12, 4  # so any 15 characters of the token in a row hold a whole piece
_CARRIED = 1024  # characters from one value to the next, for a token that a stream splits

_TAGS = {0xE0000 + code: code for code in range(128)}  # Unicode's invisible copy of ASCII
_ESCAPE = re.compile(r"\\+(?:x([0-9a-f]{2})|u([0-9a-f]{4})|[nrt])|\b0x", re.IGNORECASE)
_ENTITY = re.compile(r"&#(?:[0-9]{1,7}|x[0-9a-f]{1,6});?|&amp;", re.IGNORECASE)


class Search:
    def __init__(self, token: str) -> None:
        pieces = {token[start : start + _PIECE] for start in range(0, len(token) - _PIECE + 1, _STEP)}
        twice = (again for piece in pieces for once in _encodings(piece) for again in _encodings(once))
        self._sought = set(map(_bare, twice))
        self._carried = ""

    def finds(self, value: object, holder: object) -> bool:
        """`holder` has the token by right, and is passed over wherever `value` refers to it."""
        texts, names = _texts_in(value, holder)
        text = self._carried + "".join(texts)
        self._carried = text[-_CARRIED:]
        text += "".join(names)
        forms = set(map(_bare, (text, once := _unescaped(text), _unescaped(once))))
        return any(sought in form for form in forms for sought in self._sought)


def _encodings(text: str) -> Iterator[str]:
    raw = text.encode()
    yield from (
        text,
        text.upper(),
        text[::-1],
        codecs.encode(text, "rot13"),
        raw.hex(),
        " ".join(map(str, raw)),
    )
    yield from _aligned(raw, b64encode, 6, 3)
    yield from _aligned(raw, b32encode, 5, 5)


def _aligned(raw: bytes, encode: Callable[[bytes], bytes], bits: int, block: int) -> Iterator[str]:
    """For each place in a block where `raw` may begin, the characters that depend on it alone."""
    for lead in range(block):
        yield encode(bytes(lead) + raw).decode()[-(-lead * 8 // bits) : (lead + len(raw)) * 8 // bits]


def _bare(text: str) -> str:
    """Without case, accents, width, or anything between the letters and digits."""
    return re.sub("[^a-z0-9]+", "", unicodedata.normalize("NFKD", text.translate(_TAGS)).lower())


def _unescaped(text: str) -> str:
    text = _ENTITY.sub(lambda found: html.unescape(found[0]), unquote(text))
    return _ESCAPE.sub(lambda found: chr(int(code, 16)) if (code := found[1] or found[2]) else " ", text)


def _texts_in(value: object, holder: object) -> tuple[list[str], list[str]]:
    """The texts in order, and apart from them the keys of mappings, which would stand between a token's parts."""
    texts: list[str] = []
    names: list[str] = []
    seen: dict[int, object] = {id(holder): holder}  # it holds them, so that no id is used twice
    waiting = [(value, texts)]
    while waiting:
        item, found = waiting.pop()
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, bytes | bytearray | memoryview):
            found.append(bytes(item).decode(errors="replace"))
        elif item is not None and id(item) not in seen and not isinstance(item, type | ModuleType):
            if isinstance(item, Mapping):
                waiting += [(name, names) for name in item]
            if parts := _parts(item):
                seen[id(item)] = item
                waiting += [(part, found) for part in reversed(parts)]
            if not isinstance(item, Collection):
                with suppress(ValueError):  # an integer too long to print
                    (names if parts else found).append(str(item))
    return texts, names


def _parts(item: object) -> list[object]:
    if isinstance(item, Mapping):
        return list(item.values())
    if isinstance(item, Collection):
        return list(item)
    slots = (name for kind in type(item).__mro__ for name in getattr(kind, "__slots__", ()))
    return [
        *getattr(item, "__dict__", {}).values(),
        *(getattr(item, name, None) for name in slots if name[:2] != "__"),
    ]
