"""Dossiers and proofs, and fetching them."""

import json

import pytest

from tests.sim.world import SimNetwork, VirtualClock
from tests.support.command import witness
from witness.f916.heads import head_row
from witness.f916.rows import row_hash
from witness.sim.registry import EVENTS, LEDGER, SimRegistry, error
from witness.sim.server import serving_in_thread
from witness.system.clock import Clock, day_of
from witness.system.http import Response
from witness.verify import run
from witness.verify.fetch import fetch_bundle
from witness.verify.remote import Remote
from witness.verify.trust import Trust


def verify(scene, *arguments):
    return witness("verify", "--registry-key", scene.key, "--json", *arguments).json


def texts(report):
    return "\n".join(check["text"] for check in report["checks"])


@pytest.fixture
def pages(scene):
    scene.citizens.page = 2
    for number in range(4):
        scene.seal(b"%d" % number)
    pages = [scene.citizens.dossier(scene.agent)]
    while pages[-1]["events_has_more"]:
        pages.append(scene.citizens.dossier(scene.agent, pages[-1]["next_events_since"]))
    return [scene.save(f"page-{number}.json", page) for number, page in enumerate(pages)]


def dossiers(*paths):
    return [word for path in paths for word in ("--dossier", path)]


def test_pages_in_any_order_make_a_complete_record(scene, pages):
    report = verify(scene, *dossiers(*pages[::-1], pages[0]))
    assert report["verdict"] == "consistent-unwitnessed"
    assert report["dossier"] == {"handle": "ada", "events": 5, "events_total": 5, "complete": True}


@pytest.mark.parametrize("missing", [0, 1, 2])
def test_missing_page_is_named(scene, pages, missing):
    report = verify(scene, *dossiers(*pages[:missing], *pages[missing + 1 :]))
    assert report["verdict"] == "input-unusable"
    assert "the dossier is incomplete" in texts(report)


def test_one_page_alone_is_sound_but_said_to_be_incomplete(scene, pages):
    report = verify(scene, "--dossier", pages[-1])
    assert (report["verdict"], report["dossier"]["complete"]) == ("consistent-unwitnessed", False)


def test_pages_of_two_citizens_are_refused(scene, pages):
    other = scene.save("other.json", scene.citizens.dossier(scene.citizens.register("bob")))
    assert "different citizens" in texts(verify(scene, *dossiers(*pages, other)))


def swap_ids(page):
    page["events"][0]["id"], page["events"][1]["id"] = page["events"][1]["id"], page["events"][0]["id"]


@pytest.mark.parametrize(
    ("lie", "cause"),
    [
        (lambda page: page["events"][1].update(detail="label='diary' else"), "do not give its hash"),
        (lambda page: page.update(citizen_id=9), "do not give its hash"),
        (lambda page: page["events"][1].update(leaf_index=2**32 + 1), "inclusion proof"),
        (lambda page: page["events"][1].update(proof=["G" * 64]), "inclusion proof"),
        (lambda page: page["events"][1].update(hash=None, proof=None), "has no hash"),
        (lambda page: page["events"][1].update(citizen_prev="0" * 64), "leaves out"),
        (lambda page: page["events"].pop(), "says that it holds 2"),
        (lambda page: page.update(events_total=1), "more than it says"),
        (lambda page: page["keys"][0].update(thumbprint="x" * 43), "not its own"),
        (lambda page: page.update(attestations_about=[{"payload": "a", "payload_hash": "b"}]), "attestation"),
        (swap_ids, "not after it in the log"),
    ],
)
def test_lie_in_a_dossier_that_the_registry_signed_again_is_caught(scene, lie, cause):
    scene.seal(b"memory")
    page = scene.citizens.dossier(scene.agent)
    lie(page)
    report = verify(scene, "--dossier", scene.save("record.json", scene.citizens.sign(page)))
    assert report["verdict"] == "diverged"
    assert cause in texts(report)


def test_old_event_rewritten_and_passed_off_as_too_new_for_a_proof_is_not_witnessed(scene, feed):
    feed.sign(scene.seal(b"memory"))
    page = scene.citizens.dossier(scene.agent)
    event = page["events"][0] | {"detail": "rewritten", "proof": None}
    page["events"][0] = event | {"hash": row_hash(EVENTS, event | {"citizen_id": scene.agent.id})}
    report = verify(scene, "--dossier", scene.save("record.json", scene.citizens.sign(page)), *feed.options)
    assert report["verdict"] == "input-unusable"
    assert "has no proof, although a later event has one" in texts(report)


def test_edited_or_unsigned_dossier_is_never_anchored(scene, feed):
    feed.sign(scene.seal(b"memory"))
    page = scene.citizens.dossier(scene.agent) | {"handle": "eve"}
    assert verify(scene, "--dossier", scene.save("a.json", page), *feed.options)["verdict"] == "diverged"
    unsigned = scene.save("b.json", page | {"registry_sig": None})
    assert verify(scene, "--dossier", unsigned, *feed.options)["verdict"] == "unanchored"
    assert witness("verify", "--dossier", unsigned, "--json").json["verdict"] == "unanchored"


def test_quiet_log_under_an_earlier_registry_key_accuses_nobody(scene):
    earlier = SimRegistry()
    rows = [
        head_row(scene.registry.grow()) | {"key_epoch": 1},
        head_row(earlier.grow(log=LEDGER)) | {"key_epoch": 0},
    ]
    document = {"registry_public_key": {"x": scene.key}, "registry_key_epoch": 1, "checkpoints": rows}
    mixed = ["--checkpoint", scene.save("mixed.json", document)]
    assert verify(scene, *mixed)["verdict"] == "input-unusable"
    old_pin = ["--registry-key", earlier.key.public_key, "--log", LEDGER]
    assert verify(scene, *mixed, *old_pin)["verdict"] == "consistent-unwitnessed"


def test_consistency_needs_both_heads_signed(scene):
    impostor = SimRegistry()
    scene.registry = impostor
    invented = scene.consistency(impostor.grow(3), impostor.grow(4))
    assert verify(scene, "--consistency", invented)["verdict"] == "diverged"
    document = json.loads(invented.read_text())
    del document["from"]["sig"]
    report = verify(scene, "--consistency", scene.save("bare.json", document))
    assert (report["verdict"], "lacks from.sig" in texts(report)) == ("input-unusable", True)


def test_proof_that_shows_a_fork_gives_evidence_and_a_spoilt_one_gives_none(scene):
    old = scene.registry.grow()
    document = json.loads(scene.consistency(old, scene.registry.grow(4)).read_text())
    twin = scene.registry.sign(EVENTS, old.size, bytes(32))
    forked = document | {"from": document["from"] | {"root": "0" * 64, "sig": twin.signed.sig}}
    forked["from"]["created_at"] = twin.signed.created_at
    assert len(verify(scene, "--consistency", scene.save("fork.json", forked))["evidence"]) == 1
    report = verify(scene, "--consistency", scene.save("spoilt.json", document | {"proof": ["0" * 64]}))
    assert (report["verdict"], report["evidence"]) == ("diverged", [])


def test_inclusion_is_witnessed_only_if_its_own_head_is_covered(scene, feed):
    old, new = scene.registry.grow(), scene.registry.grow()
    feed.sign(new)
    proof = scene.answer(f"/api/proof?log={EVENTS}&event={old.size}")
    files = [
        "--checkpoint",
        scene.checkpoint(new),
        "--inclusion",
        scene.save("proof.json", proof),
        *feed.options,
    ]
    assert verify(scene, *files)["verdict"] == "witness-unusable"
    assert verify(scene, *files, "--consistency", scene.consistency(old, new))["verdict"] == "witnessed"
    scene.save("proof.json", proof | {"event": proof["event"] | {"hash": "0" * 64}})
    assert verify(scene, *files)["verdict"] == "diverged"


@pytest.mark.parametrize("option", ["--checkpoint", "--dossier", "--inclusion", "--consistency"])
@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("404: Not Found", "404: Not Found"),
        ('{"error":"no such row"}', "no such row"),
        (None, "No such file"),
    ],
)
def test_saved_error_is_input_unusable_and_names_the_cause(scene, option, content, cause):
    if content:
        (scene.folder / "saved").write_text(content)
    result = witness("verify", option, scene.folder / "saved", "--registry-key", scene.key)
    assert (result.code, "VERDICT: input-unusable" in result.out, cause in result.out) == (4, True, True)


def spoilt(value):
    """Copies of a document with one member, at any depth, of a wrong type."""
    if isinstance(value, dict):
        for name, member in value.items():
            yield from (value | {name: other} for other in (None, [], {}, -1.5, "\ud800", *spoilt(member)))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in (None, *spoilt(value[0])))


def test_no_member_of_the_wrong_type_crashes(scene, feed):
    old, new = scene.registry.grow(), scene.seal(b"memory")
    trust, checkpoint = (
        Trust(scene.registry.key.public_key, frozenset([feed.signer.public_key])),
        scene.checkpoint(new),
    )
    samples = {
        "dossiers": scene.citizens.dossier(scene.agent),
        "checkpoints": scene.answer("/api/checkpoint"),
        "inclusions": scene.answer(f"/api/proof?log={EVENTS}&event=1"),
        "consistencies": json.loads(scene.consistency(old, new).read_text()),
        "witnesses": feed.signed(new) | {"seq": 1, "line_sig": "x", "offered": {"log": EVENTS}},
    }
    for kind, sample in samples.items():
        for document in spoilt(sample):
            document = scene.citizens.sign(document) if kind == "dossiers" else document
            files = {"checkpoints": [checkpoint], kind: [scene.save("spoilt.json", document)]}
            report = run.verify(run.Files(**files), trust)
            assert json.dumps(report.json()) and (kind == "witnesses" or report.verdict != "witnessed")


def test_fetch_saves_every_page_and_bridge_for_an_offline_check(scene, pages, feed, tmp_path):
    def grow_between_pages(call, response):
        feed.sign(scene.registry.grow())
        return response

    scene.registry.faults["/api/record/ada"] = grow_between_pages
    scene.registry.routes[f"GET /days/{day_of(Clock().now())}.jsonl"] = lambda _: Response(
        200, feed.path.read_bytes()
    )
    out = tmp_path / "a bundle"
    with serving_in_thread(scene.registry.handle) as url:
        pins = ["--registry-key", scene.key, "--witness-key", feed.key]
        fetch = ["fetch", "ada", "--registry", url, "--witness", f"{url}/days/", *pins, "--out", out]
        assert witness(*fetch).code == 0
        (out / "notes.txt").write_text("mine")
        result = witness(*fetch)
        assert witness(*fetch[:-1], tmp_path).code == 2
        assert witness("fetch", "nobody", "--registry", url, "--out", tmp_path / "none").code == 3
    assert f"witness verify --bundle '{out}'" in result.out
    assert len(list(out.glob("record-*"))) == len(list(out.glob("consistency-*"))) == 3
    assert (out / "notes.txt").exists() and not (tmp_path / "none").exists()
    assert witness("verify", "--bundle", out, *pins, "--require", "witnessed").code == 0


async def test_fetch_waits_out_a_rate_limit_and_a_slow_witness(scene, feed, tmp_path):
    head, clock = scene.seal(b"memory"), VirtualClock()
    scene.registry.faults["/api/record/ada"] = lambda _, honest: (
        honest if clock.monotonic() else error(429, "")
    )
    scene.registry.routes["GET /feed"] = lambda _: Response(
        200, feed.path.read_bytes() * (clock.monotonic() > 60)
    )
    feed.sign(head)
    url = scene.registry.origin
    remote = Remote(SimNetwork({url: scene.registry.handle}), url, clock)
    trust = Trust(scene.registry.key.public_key, frozenset([feed.signer.public_key]))
    assert (
        await fetch_bundle(remote, "ada", [f"{url}/feed"], trust, tmp_path / "b", 5)
    ).verdict == "witness-unusable"
    assert (
        await fetch_bundle(remote, "ada", [f"{url}/feed"], trust, tmp_path / "b", 300)
    ).verdict == "witnessed"
