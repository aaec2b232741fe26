"""The founding registry's real seals."""

import json
from hashlib import sha256

from tests.support.outside import shared
from witness.core.ed25519 import PublicKey
from witness.f916.citizens import key_history, thumbprint
from witness.f916.dossier import read_page
from witness.f916.heads import FOUNDING_KEY
from witness.f916.seals import CHECK, SEAL, read_seal
from witness.verify.bundle import Bundle


def real(name):
    return shared(f"data/1f916/{name}")


def rows():
    return [json.loads(line) for line in real("history/identity_events.rows.jsonl").read_bytes().splitlines()]


def test_real_signature_verifies_and_the_later_version_is_a_mismatch(world):
    """The seal's own event is not in the saved history, so the simulated registry logs it."""
    key = PublicKey.parse(json.loads(real("seal/keys-commonwealth.json").read_text())["keys"][0]["x"])
    seal = json.loads(real("seal/seals-witness-reference.json").read_text())["latest"]
    assert thumbprint(key) == seal["key_thumbprint"]
    citizen = world.citizens.register("commonwealth")
    world.citizens.bind(citizen, key)
    citizen.seals.append(seal)
    detail = f"label='{seal['label']}' sha256={seal['hash']}, signed by {seal['key_thumbprint']}"
    world.citizens.log(citizen, SEAL, detail)
    world.registry.stamp()

    def check(name):
        return world.check(real(f"seal/{name}").read_bytes(), seal["label"], handle="commonwealth")

    assert check("seal-1809-preimage.txt") == ("match", "consistent-unwitnessed")
    assert check("seal-8044-preimage.txt") == ("Quarantine", "mismatch")


def test_real_rows_prove_that_a_real_unsigned_seal_is_the_latest(world):
    """The real rows, under the simulator's key: no dossier of this citizen was saved."""
    world.registry.branches["main"].clear()
    for row in rows():
        world.registry.history().add(row)
    world.registry.stamp()
    world.citizens.register("leaf-litter").id = 645
    content, label = real("seal/event-189-preimage.txt").read_bytes(), "attest-head-2026-08-13"
    assert world.check(content, label, handle="leaf-litter") == ("AskAPerson", "unsigned")


def test_real_dossier_and_witness_carry_a_check_up_to_the_files_hash(world):
    (world.folder / "bundle").mkdir()
    bundle = Bundle.create(world.folder / "bundle", "https://1f916.ai", "citizen01")
    bundle.write("record-1.json", json.loads(real("responses/record-citizen01-2026-09-15.json").read_text()))
    outcome = world.outcome(
        b"not the report",
        "morning-report-2026-09-08",
        bundle=bundle.folder,
        handle="citizen01",
        registry_key=FOUNDING_KEY,
        witnesses=[real("witnesses/covers-record-2026-09-15.jsonl")],
        witness_keys=["nPYx-7Q4Zq-bpWuut006X0DzsoBF0cPjgo9UEhHqm9M"],
        read_log="none",
    )
    assert (outcome.failure.reason, outcome.verdict) == ("mismatch", "witnessed")


def test_every_real_seal_and_key_event_is_read():
    events = read_page({"handle": "all", "citizen_id": 0, "events_total": 0, "events": rows()}).events
    seals = [read_seal(each, each.detail.split("'")[1]) for each in events if each.kind in (SEAL, CHECK)]
    assert (len(seals), all(seals)) == (1089 + 735, True)
    assert len(key_history(events).ended) == 3
    row_189 = next(seal for seal in seals if seal.event.id == 189)
    assert row_189.digest == sha256(real("seal/event-189-preimage.txt").read_bytes()).hexdigest()
