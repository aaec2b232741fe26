"""What a feed's signed gap notes explain is no rewrite."""

import pytest

from gossip import feeds
from tests.gossip.test_feeds import Follower
from tests.support.gaps import GappedDays
from witness.core.ed25519 import PrivateKey
from witness.system.clock import DAY, HOUR


class Gapped(Follower):
    def __init__(self, name="latest", *, beside=True):
        super().__init__(f"/r/{name}.jsonl")
        self.chain, self.beside = GappedDays(self.registry, self.key), beside
        self.clock.advance((DAY - self.clock.now() % DAY + 12 * HOUR) / 1000)  # to noon

    def sign(self, count=2, ahead=0):
        self.chain.sign(self.clock.now() + ahead * DAY, count)

    def note(self, *what, **how):
        self.chain.note(self.clock.now(), *what, **how)

    async def rewritten(self, without=()):
        days = self.chain.files(without)
        self.files.update({f"/r/{day}.jsonl": text for day, text in days.items() if self.beside})
        self.files["/r/latest.jsonl"] = days[self.chain.days[self.chain.seq]]
        self.files["/r/all.jsonl"] = b"".join(text + b"\n" for text in self.chain.texts.values())
        await self.read()
        assert self.reading.problem is None
        return self.reading.rewritten


@pytest.mark.parametrize("later", [0, 2], ids=["at once", "later"])
@pytest.mark.parametrize("note", ["right", "too short", "another key's", "edited", "none"])
async def test_only_a_signed_note_of_all_of_a_hole_explains_it(note, later):
    feed = Gapped()
    feed.sign()
    assert not await feed.rewritten()
    feed.sign(2 + later)
    if note != "none":
        first = 4 if note in ("too short", "edited") else 3
        feed.note(first, 4, key=PrivateKey() if note == "another key's" else None)
    if note == "edited":
        feed.chain.texts[feed.chain.seq] = feed.chain.texts[feed.chain.seq].replace(b"[4,4]", b"[3,4]")
    else:
        feed.sign()
    assert bool(await feed.rewritten(without=[3, 4])) == (note != "right")


@pytest.mark.parametrize("noted", [True, False])
async def test_a_hole_waits_for_the_end_of_a_long_reading(monkeypatch, noted):
    monkeypatch.setattr(feeds, "MAX_LINES", 3)
    feed = Gapped()
    feed.sign(5)
    if noted:
        feed.note(2, 2)
    assert (await feed.rewritten(without=[2]), feed.reading.more) == (None, True)
    assert bool(await feed.rewritten(without=[2])) != noted


async def test_a_note_does_not_explain_the_loss_of_a_line_that_was_read():
    feed = Gapped()
    feed.sign(3)
    assert not await feed.rewritten()
    feed.note(3, 3)
    assert await feed.rewritten(without=[3])


@pytest.mark.parametrize("ahead", [1, 3])
@pytest.mark.parametrize(
    ("name", "beside"), [("latest", True), ("latest", False), ("{date}", True), ("all", True)]
)
async def test_a_clock_that_was_ahead_is_no_rewrite(name, beside, ahead):
    feed = Gapped(name, beside=beside)
    for days in (0, ahead, ahead, 0, ahead, 0, 0):
        feed.sign(ahead=days)
        assert not await feed.rewritten()
        feed.clock.advance(1200)
    for _ in range(8):
        feed.sign()
        feed.clock.advance(3600)  # it is published late
        assert not await feed.rewritten()
        feed.clock.advance(11 * 3600)


async def test_the_note_is_found_in_a_day_that_was_missed():
    feed = Gapped()
    feed.sign(ahead=3)
    assert not await feed.rewritten()
    feed.sign()
    feed.clock.advance(86400)
    feed.sign()
    assert not await feed.rewritten()
    assert len(feed.seen.heads) == 4


async def test_latest_may_not_go_back_without_a_note():
    feed = Gapped()
    feed.sign(ahead=1)
    assert not await feed.rewritten()
    feed.sign()
    assert await feed.rewritten(without=[3])


async def test_latest_may_not_go_back_from_a_day_that_has_begun():
    feed = Gapped()
    feed.sign()
    assert not await feed.rewritten()
    feed.sign(ahead=-1)
    assert await feed.rewritten()


async def test_a_future_date_does_not_hide_a_rewrite():
    feed = Gapped()
    feed.sign()
    assert not await feed.rewritten()
    feed.chain = GappedDays(feed.registry, feed.key)
    feed.sign(5, ahead=1)
    assert await feed.rewritten()
