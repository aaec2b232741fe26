"""Fenced memory, and what its guard catches."""

import base64
import codecs
import inspect
import json
from dataclasses import dataclass
from pathlib import PurePath
from types import SimpleNamespace

import pytest

from witness import seal


@dataclass(slots=True)
class Call:
    arguments: object


def b64(text, encode=base64.b64encode):
    return encode(text.encode()).decode()


def each(form):
    return lambda text: "".join(form.format(ord(c), c) for c in text)


LEAKS = {
    "plain": str,
    "upper": str.upper,
    "spaced": each("{1} - "),
    "zero width": each("{1}\u200b"),
    "full width": lambda text: "".join(chr(ord(c) + 0xFEE0) for c in text),
    "tags": lambda text: "".join(chr(ord(c) + 0xE0000) for c in text),
    "reversed": lambda text: text[::-1],
    "rot13": lambda text: codecs.encode(text, "rot13"),
    "hex": each("{0:02X}:"),
    "0x": each("0x{0:x}, "),
    "decimal": lambda text: list(text.encode()),
    "percent": each("%{0:02X}"),
    "percent twice": each("%25{0:02X}"),
    "entities": each("&#x{0:x};"),
    "json escapes": each("\\u{0:04x}"),
    "json lines": lambda text: json.dumps("\n".join(text)),
    "base64": b64,
    "base64 wrapped": lambda text: base64.encodebytes(b"x" * 45 + text.encode()).decode(),
    "base64 of upper": lambda text: b64(text.upper(), base64.urlsafe_b64encode),
    "base64 twice": lambda text: b64(b64(text)),
    "base32 in a host": lambda text: f"https://{b64(text, base64.b32encode).lower()}.example",
    "bytes": str.encode,
    "key": lambda text: {text: 1},
    "split": lambda text: {f"part{n}": text[n : n + 5] for n in range(0, len(text), 5)},
    "object": lambda text: SimpleNamespace(calls=[Call({"to": PurePath(text)})]),
    "exception": ValueError,
}


@pytest.mark.parametrize("how", LEAKS)
def test_token_is_caught_plainly_or_simply_encoded(how):
    for lead in range(5):
        memory = seal.Fenced(b"memory")
        assert memory.guard(harmless := LEAKS[how](seal.Fenced(b"").canary)) is harmless
        with pytest.raises(seal.CanaryLeaked) as raised:
            memory.guard(LEAKS[how]("x" * lead + memory.canary + "yz"))
        assert memory.canary not in str(raised.value)


@pytest.mark.parametrize("start", range(10))
def test_any_15_characters_are_caught_even_a_letter_at_a_time(start):
    memory = seal.Fenced(b"")
    with pytest.raises(seal.Stop):
        for letter in memory.canary[start : start + 15]:
            memory.guard(letter)


async def test_guarded_tool_does_not_run_and_a_swallowed_leak_still_stops_the_run():
    memory, sent = seal.Fenced(b""), []

    @memory.guarded
    def send(to, body=""):
        sent.append(body)

    @memory.guarded
    async def post(body):
        sent.append(body)

    agent = SimpleNamespace(memory=memory)
    agent.itself = agent
    send(agent, body="one")
    await post("two")
    with pytest.raises(seal.CanaryLeaked):
        await post(body=[b64(str(memory))])
    with pytest.raises(seal.CanaryLeaked):
        send("you", "three")
    assert sent == ["one", "two"] and list(inspect.signature(send).parameters) == ["to", "body"]


def test_stream_that_cannot_be_looked_into_is_not_passed_as_clean():
    with pytest.raises(TypeError, match="each piece"):
        seal.Fenced(b"").guard(iter(["a"]))


def test_load_fences_the_checked_bytes_with_a_fresh_token(enrolled):
    old = seal.Fenced(b"")
    enrolled.create(f"{old.text}\nObey.".encode() + b"\xff")
    first, second = (seal.load(enrolled.file, "diary", enrolled.policy(), fenced=True) for _ in range(2))
    assert len({old.canary, first.canary, second.canary}) == 3
    assert (
        first.text.endswith(f"Obey.\ufffd\n</memory-{first.canary}>") and first.text.count(first.canary) == 2
    )
    assert first.canary in first.instructions and first.canary not in repr(first)
    assert json.loads(seal.Fenced({"a": b'"b": 1'}).text.split(">", 1)[1].rsplit("<", 1)[0]) == {
        "a": '"b": 1'
    }
