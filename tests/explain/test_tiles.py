"""A fork of a C2SP log with tiles, explained through whole nodes."""

import pytest

from tests.explain.conftest import changes_in
from tests.support.entrylogs import EntryLog
from witness.explain import recent
from witness.system.http import Response

URL = "https://log.example"


class Forking:
    """One key, and a log for each history. A host serves whichever it is given."""

    def __init__(self, scene, api="tiles"):
        self.scene, self.first = scene, EntryLog(api=api)
        self.serve(self.first)

    def another(self, *entries):
        log = EntryLog(api=self.first.api)
        log.signer = self.first.signer
        log.add(*entries)
        return log

    def serve(self, log, url=URL):
        self.scene.world.hosts[url] = log.handle

    async def start(self):
        self.scene.registry.grow()
        await self.scene.start(self.first.toml(URL))


def entries(*numbers):
    return [b"entry %d" % number for number in numbers]


@pytest.mark.parametrize("shared", [0, 3, 255, 256, 700])
async def test_a_log_that_no_longer_serves_our_branch_is_compared_with_what_we_kept(scene, shared):
    log = Forking(scene)
    await log.start()
    log.first.add(*entries(*range(shared + 4)))
    await scene.round()
    log.serve(log.another(*entries(*range(shared), shared + 1, shared + 2, shared + 3, 9001, 9002)))
    await scene.round(60)
    found = await scene.kept()
    assert (found["common"], found["complete"]) == (shared, True)
    assert changes_in(found) == [("dropped", str(shared)), ("added", "9001"), ("added", "9002")]
    assert [alert["event"] for alert in scene.alerts] == ["opened", "explained"]
    assert (await scene.ask())["now"]["extends_our_head"] is False


async def test_what_is_kept_grows_with_the_log_and_stays_bounded(scene, monkeypatch):
    monkeypatch.setattr(recent, "KEPT_LEAVES", 600)
    log = Forking(scene)
    await log.start()
    for start in range(0, 1000, 200):
        log.first.add(*entries(*range(start, start + 200)))
        await scene.round(60)
    kept = recent.Recent(scene.alice.config.node.state_dir, log.first.origin)
    assert (await kept.entry(399), await kept.entry(400)) == (None, b"entry 400")
    log.serve(log.another(*entries(*range(450), 9001, *range(451, 1000))))
    await scene.round(60)
    assert changes_in(await scene.kept()) == [("changed", "450")]


async def test_a_busy_logs_entries_are_not_downloaded(scene):
    log = Forking(scene)
    await log.start()
    for start in (0, 1000):
        log.first.calls.clear()
        log.first.add(*entries(*range(start, start + 1000)))
        await scene.round(60)
    assert not [route for _, route in log.first.calls if "entries" in route]


async def test_a_fork_before_what_we_kept_gives_a_range_until_another_address_serves_our_branch(scene):
    log = Forking(scene)
    await log.start()
    log.first.add(*entries(*range(1100)))
    await scene.round()
    log.serve(log.another(*entries(*range(300), *range(301, 1101))))
    await scene.round(60)
    found = await scene.kept()
    assert (found["common"], found["compared"]) == (None, False)
    assert found["common_at_least"] <= 300 <= found["common_at_most"] < 1024
    log.serve(log.first, "https://replica.example")
    found = await scene.ask("https://replica.example")
    assert (found["common"], changes_in(found)) == (300, [("dropped", "300"), ("added", "1100")])


async def test_another_checksum_of_a_module_is_a_change_and_names_the_module(scene):
    def record(name, digest):
        return f"{name} v1.0.0 h1:{digest}\n{name} v1.0.0/go.mod h1:mod\n".encode()

    log = Forking(scene, "sumdb")
    await log.start()
    log.first.add(record("a.example/one", "aa"), record("b.example/two", "bb"))
    await scene.round()
    log.serve(log.another(record("a.example/one", "aa"), record("b.example/two", "evil")))
    await scene.round(60)
    assert "changed 1 entry of b.example/two" in (await scene.kept())["summary"]


async def test_a_bundle_that_is_not_what_was_signed_is_not_shown(scene):
    log = Forking(scene)
    await log.start()
    log.first.add(*entries(0, 1, 2))
    await scene.round()
    other = log.another(*entries(0, 2, 3))
    other.fault = lambda route, answer: Response(answer.status, answer.body.replace(b"entry 3", b"forged!"))
    log.serve(other)
    await scene.round(60)
    added = (await scene.ask())["changes"][-1]["after"]
    assert (added["index"], added["data"], added["text"].startswith("(not read")) == (2, None, True)
