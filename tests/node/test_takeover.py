"""`init --from`: a witness.mjs operator moves over."""

import base64
import json

import pytest
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from tests.support.command import witness
from tests.support.dayfiles import checked_chain
from witness.core.ed25519 import PrivateKey
from witness.core.encoding import b64url
from witness.f916.heads import head_row
from witness.sim.registry import LEDGER


class Old:
    """A state folder as witness.mjs leaves it."""

    def __init__(self, witnesses):
        self.registry, self.url, self.key = witnesses.registry, witnesses.registry_url, PrivateKey()
        self.folder, self.config = (
            witnesses.folder / "witness-state",
            witnesses.folder / "new" / "witness.toml",
        )
        self.feed = self.folder / "countersignatures.jsonl"
        self.folder.mkdir()
        der = self.key.key.private_bytes(Encoding.DER, PrivateFormat.PKCS8, NoEncryption())
        self.secret = base64.b64encode(der).decode()
        self.save(
            "witness-key.json", {"public_key": str(self.key.public_key), "private_key_pkcs8_b64": self.secret}
        )
        self.save("registry-key.json", {"registry_public_key": str(self.registry.key.public_key)})

    def save(self, name, value):
        (self.folder / name).write_text(json.dumps(value, indent=2))

    def countersign(self, head, consistency):
        line = head_row(head) | {"registry": self.registry.origin, "consistency": consistency}
        payload = "1f916.witness.v1:{registry}:{log}:{tree_size}:{root}".format(**line).encode()
        line |= {"registry_sig": line.pop("sig"), "status": "countersigned", "at": "2026-08-13T03:25:16.959Z"}
        line |= {
            "witness_sig": b64url(self.key.sign(payload)),
            "witness_public_key": str(self.key.public_key),
        }
        with self.feed.open("a") as file:
            file.write(json.dumps(line) + "\n")

    def __call__(self, *arguments):
        return witness("--config", self.config, *arguments)

    def take_over(self, *more):
        return self("init", "--from", self.folder, "--url", self.url, "--json", *more)

    def new_lines(self):
        return checked_chain(self.config.parent / "public" / "registry.example")


@pytest.fixture
def old(witnesses):
    """Its feed has the events at size 5; its heads file, left by a crash, still at 3."""
    made, registry = Old(witnesses), witnesses.registry
    first, ledger = registry.grow(3), registry.grow(2, LEDGER)
    made.countersign(first, "first observation")
    made.countersign(ledger, "first observation")
    made.save(
        "last-heads.json", {h.log.name: {"tree_size": h.size, "root": h.root.hex()} for h in (first, ledger)}
    )
    registry.fork("other")
    made.countersign(registry.grow(2), "verified from 3")
    made.countersign(ledger, "verified from 2")
    return made


def test_a_feed_in_utf_16_is_refused_by_name_and_left_as_it_is(old):
    old.feed.write_bytes(saved := old.feed.read_text().encode("utf-16"))
    result = old.take_over()
    assert (result.code, "UTF-16" in result.err, old.feed.read_bytes()) == (2, True, saved)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.encode(),
        lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
        lambda text: text.encode() + b'{"type":"witness-counters' * text.startswith('{"log'),
    ],
)
def test_the_identity_and_the_history_go_on_and_the_feed_keeps_growing(old, saved):
    for path in old.folder.iterdir():
        path.write_bytes(saved(path.read_text()))
    assert old.take_over().json["public_key"] == str(old.key.public_key)
    before = old.feed.read_bytes()
    old.registry.grow(2)
    assert old("once").code == old("once").code == 0

    lines = old.new_lines()
    assert [
        (line["tree_size"], line["consistency"]) for line in sorted(lines, key=lambda line: line["log"])
    ] == [
        (7, "verified from 5"),
        (2, "verified from 2"),
    ]
    after = old.feed.read_bytes()
    assert after.startswith(before)
    assert [json.loads(text) for text in after[len(before) :].splitlines() if text] == lines
    public = old.config.parent / "public"
    assert (public / old.feed.name).read_bytes() == after
    assert not any(old.secret[-24:] in path.read_text() for path in public.rglob("*") if path.is_file())


def test_the_feed_counts_where_it_is_ahead_of_the_heads_file(old):
    old.take_over()
    old.registry.grow(4, branch="other")
    old.registry.show("other")
    assert old("once").code == 1
    assert 7 not in [line["tree_size"] for line in old.new_lines() if "witness_sig" in line]


def test_a_feed_that_signed_two_roots_is_evidence(old):
    old.countersign(old.registry.grow(2, branch="other"), "verified from 3")
    old.take_over()
    assert old("status", "--json").json["incidents"][0]["kind"] == "split-view"


def test_a_torn_line_of_ours_in_the_feed_is_finished(old):
    old.take_over()
    old("once")
    whole = old.feed.read_bytes()
    old.feed.write_bytes(whole[:-100])
    old("once")
    assert old.feed.read_bytes() == whole


def test_without_a_pinned_key_it_asks_for_one(old):
    (old.folder / "registry-key.json").unlink()
    assert "--registry-key" in old.take_over().err
    assert "Check that key" in old.take_over("--registry-key", PrivateKey().public_key).err
    assert old.take_over("--registry-key", old.registry.key.public_key).code == 0


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda old: old.feed.unlink(), "no countersignatures.jsonl"),
        (lambda old: old.feed.write_text("404: Not Found"), "no countersignature by the key"),
        (lambda old: old.save("witness-key.json", {}), "witness-key.json"),
        (
            lambda old: old.save("last-heads.json", {"ledger": {"tree_size": 9}}),
            "beyond countersignatures.jsonl",
        ),
    ],
)
def test_a_folder_that_cannot_be_trusted_is_refused_and_nothing_is_made(old, damage, cause):
    damage(old)
    result = old.take_over()
    assert (result.code, cause in result.err, old.config.parent.exists()) == (2, True, False)


def test_a_head_that_the_old_witness_refused_is_compared(old):
    row = head_row(old.registry.grow(2, branch="other"))
    row |= {"registry_sig": row.pop("sig"), "status": "refused-consistency-failure"}
    old.feed.write_text(old.feed.read_text() + json.dumps(row) + "\n")
    old.take_over()
    assert old("status").code == 1


def test_what_the_old_witness_signs_after_the_takeover_is_not_contradicted(old):
    old.take_over()
    old.registry.fork("late")
    old.countersign(old.registry.grow(2), "verified from 5")
    old.registry.grow(2, branch="late")
    old.registry.show("late")
    assert old("once").code == 1
    assert 7 not in [line["tree_size"] for line in old.new_lines() if "witness_sig" in line]
