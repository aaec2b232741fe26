"""What the operator is told: each match once, a flood in sum, and nothing lost while a channel is down."""

import email
import json

from aiosmtpd.controller import Controller

from witness.runtime.jobs import Stage
from witness.watch import alerts
from witness.watch.proofs import check

WATCH = 'pattern = ["busy", "quiet"]\nlog = "log.example"'


async def test_a_match_is_news_that_waits_for_its_channel_and_opens_no_incident(scene):
    log = scene.log()
    await scene.watch(WATCH)
    log.add(b"quiet")
    scene.hook_status = 503
    await scene.round()
    await scene.node.start()
    scene.hook_status = 200
    [alert] = await scene.round()
    assert (alert["kind"], alert["level"], alert["registry"], alert["count"]) == (
        "match",
        "ok",
        "log.example",
        1,
    )
    assert alert["title"] == "[MATCH] pattern quiet (watch pattern-1) in log.example (seen by alice)"
    status = await scene.node.status()
    assert (status["level"], status["incidents"]) == ("ok", [])
    assert [match["id"] for match in status["recent_matches"]] == [alert["id"]]


async def test_a_flood_is_summed_up_and_buries_no_other_name(scene):
    log = scene.log()
    await scene.watch(WATCH)
    log.add(*[b"busy"] * 1500, b"quiet")
    told = await scene.round()
    assert [(a["index"], a["count"]) for a in told] == [*((n, 1) for n in range(10)), (1500, 1), (10, 1490)]
    assert told[-1]["detail"].startswith("1,490 more between entries 10 and 1,499")
    log.add(b"busy", b"busy")
    assert [(a["count"], a["proof"]) for a in await scene.round()] == [(2, None)]
    scene.world.clock.advance(3600)
    log.add(b"busy")
    assert [bool(a["proof"]) for a in await scene.round()] == [True]


async def test_a_flood_of_different_names_is_bounded_too(scene):
    log, names = scene.log(), [f"<{number}>" for number in range(300)]
    await scene.watch(f"pattern = {names}")
    log.add(*(name.encode() for name in names))
    told = await scene.round()
    assert len(told) == 110 and sum(alert["count"] for alert in told) == 300


async def test_a_daemon_sums_a_flood_up_after_a_while_even_across_a_restart(scene):
    log = scene.log()
    await scene.watch(WATCH)
    log.add(*[b"busy"] * 30)
    scene.node.ctx.daemon = True
    await scene.node.run(Stage.POLL, Stage.WATCH, Stage.WATCH, Stage.DELIVER)
    assert len(scene.alerts) == 10
    await scene.node.start()
    scene.node.ctx.daemon = True
    scene.world.clock.advance(600)
    await scene.node.run(Stage.WATCH, Stage.DELIVER)
    assert [alert["count"] for alert in scene.alerts[10:]] == [20]


async def test_old_matches_are_forgotten_but_no_flood_pushes_out_an_alert(scene, monkeypatch):
    monkeypatch.setattr(alerts, "KEPT", 15)
    log = scene.log()
    await scene.watch(WATCH)
    log.add(b"quiet", *[b"busy"] * 100)
    await scene.round()
    await scene.round()
    kept = await scene.node.ctx.store.read(lambda tx: tx.matches.newest(1000))
    assert len(kept) == 12 + 15 and kept[-1].index == 0


async def test_a_pager_is_spared_unless_it_is_the_only_channel(scene):
    log, pager = scene.log(), '[[alert]]\nwebhook = "https://hook.example/"\nmin_level = "diverged"\n'
    for channels in (pager, pager + '[[alert]]\nwebhook = "https://hook.example/"\n'):
        await scene.watch(WATCH, channels=channels)
        log.add(b"quiet")
        assert len(await scene.round()) == 1


async def test_mail_has_the_proof_attached(scene, port):
    log, parts = scene.log(), []

    class Mailbox:
        async def handle_DATA(self, server, session, envelope):
            parts.extend(
                part for part in email.message_from_bytes(envelope.content).walk() if part.get_filename()
            )
            return "250 OK"

    url = f"mailto://127.0.0.1:{port}?from=witness@example.org&to=ops@example.org"
    await scene.watch(WATCH, channels=f'[[alert]]\napprise = "{url}"\n')
    log.add(b"quiet")
    (server := Controller(Mailbox(), hostname="127.0.0.1", port=port, ready_timeout=60)).start()
    try:
        await scene.round()
    finally:
        server.stop()
    assert [check(json.loads(part.get_payload(decode=True)), log.signer.key).entry for part in parts] == [
        b"quiet"
    ]
