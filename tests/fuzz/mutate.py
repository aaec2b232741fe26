"""Spoiling a valid input: by its bytes, by its words, and by its JSON structure."""

import json
import re
from copy import deepcopy

MAX_INPUT = 64 << 10

NUMBERS = [
    *(0, 1, -1, 2, 3, 255, 2**31, 2**32, 2**53 - 1, 2**53, 2**63 - 1, 2**63, 2**64, -(2**63), 10**400),
    *(253_402_300_800, 253_402_300_800_000, 8_640_000_000_000_001),  # the year 10000, and JavaScript's last
    *(0.5, 5.0, -0.0, 1e21, 1e308, float("inf"), float("-inf")),
]
TEXTS = [
    *("", " ", "\0", "a\0b", "\ud800", "\udfff", "\n", "\r\n", "\x1b[2J", "\u2028", "\ufeff", "\U0001f600"),
    *("²", "\u0663", "ß", "\u0130", "%s{0}", "'\"", "\\", "/", ".", "..", ":", "~", "[", "<b>", "+", "="),
    *(
        "0" * 64,
        "f" * 64,
        "A" * 43,
        "9" * 5000,
        "a" * 300,
        "inf",
        "nan",
        "xn--",
        "http://[",
        "https://\u2100",
    ),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "1969-12-31T00:00:00Z", "2027-01-15"),
    "https://" + "".join(map(chr, range(0x4E00, 0x4E00 + 5000))),  # Punycode takes quadratic time
]
SHAPES = [None, True, False, [], {}, [[]], [None], [{}], {"": {}}, {"\ud800": "\0"}, [float("inf")]]

_WORD = re.compile(rb'"[^"\n]*"|[^\s"=,]+')


def dump(value):
    """JSON, with infinity spelled as a number that every reader takes."""
    return json.dumps(value, separators=(",", ":")).replace("Infinity", "1e999").encode()


def text_of(data):
    """As a command line, a header or a JSON string can hold it: perhaps with lone surrogates."""
    return data.decode(errors="surrogateescape")


def parsed(data):
    """The object or list that `data` holds, or None."""
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict | list) and data.count(b"[") + data.count(b"{") < 400 else None


def mutate(data, rng):
    for _ in range(rng.choice((1, 1, 1, 2, 3))):
        data = _once(data, rng)
    return data[:MAX_INPUT]


def _once(data, rng):
    if not data or rng.random() < (0.85 if b"\0" in data else 0.15):  # binary data has no words
        return _by_bytes(data, rng)
    if value := parsed(data):
        return dump(_by_structure(value, rng))
    lines = data.split(b"\n")
    at = rng.randrange(len(lines))
    if rng.random() < 0.15:
        lines[at : at + 1] = rng.choice(([], [lines[at], rng.choice(lines)]))
    elif value := parsed(lines[at]):
        lines[at] = dump(_by_structure(value, rng))
    else:
        return _by_words(data, rng)
    return b"\n".join(lines)


def _utf8(value):
    return str(value).encode(errors="surrogatepass")


def _by_bytes(data, rng):
    start = rng.randint(0, len(data))
    end = start + rng.choice((1, 1, 2, 8, 40))
    before, piece, after = data[:start], data[start:end], data[end:]
    return rng.choice(
        (
            before,
            before + after,
            before + rng.randbytes(1) + data[start + 1 :],
            before + bytes(byte ^ 1 << rng.randrange(7) for byte in piece[:1]) + data[start + 1 :],
            before + piece * rng.choice((2, 70, 1500)) + after,
            before + _utf8(rng.choice(TEXTS)) + data[start:],
        )
    )


def _by_words(data, rng):
    if not (words := list(_WORD.finditer(data))):
        return _by_bytes(data, rng)
    word, other = rng.choice(words), rng.choice(words)[0]
    if word[0].startswith(b'"'):
        text = dump(rng.choice(TEXTS))
        new = (text, word[0][:-1] + text[1:], dump(rng.choice(SHAPES + NUMBERS)), other)
    else:
        text = _utf8(rng.choice(TEXTS))
        new = (text, word[0] + text, _utf8(rng.choice(NUMBERS)), other)
    return data[: word.start()] + rng.choice(new) + data[word.end() :]


def places(value):
    """Every container in `value`, once with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)):
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


def _by_structure(value, rng):
    found = list(places(value))
    (holder, key), (other, other_key) = rng.choice(found), rng.choice(found)
    old, roll = holder[key], rng.random()
    if roll < 0.1:
        del holder[key]
    elif roll < 0.2 and isinstance(holder, list):
        holder.insert(key, deepcopy(old))
    elif roll < 0.2:
        holder[rng.choice((str(other_key), rng.choice(TEXTS)))] = deepcopy(other[other_key])
    elif roll < 0.3:
        holder[key] = deepcopy(other[other_key])
    elif roll < 0.7 and isinstance(old, str):  # it may hold a note or a line
        inner = _once(_utf8(old), rng).decode(errors="surrogateescape")
        holder[key] = rng.choice((inner, inner, old + rng.choice(TEXTS), rng.choice(TEXTS)))
    elif roll < 0.7 and type(old) is int:
        holder[key] = rng.choice((old + 1, old - 1, rng.choice(NUMBERS), rng.choice(NUMBERS)))
    else:
        holder[key] = deepcopy(rng.choice(rng.choice((SHAPES, SHAPES, TEXTS, NUMBERS))))
    return value
