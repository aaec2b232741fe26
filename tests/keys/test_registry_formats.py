import json

import pytest

from tests.sim.directory import SimKeyHistory
from tests.sim.world import VirtualClock
from tests.support.outside import shared
from witness.core.ed25519 import PrivateKey, PublicKey
from witness.core.errors import BadSignature, Invalid
from witness.core.head import Head, LogId, Stamp
from witness.f916.heads import FOUNDING_KEY, FOUNDING_ORIGIN, RegistryPin, SignedByRetiredKey, head_row
from witness.f916.receipts import open_receipt
from witness.f916.registry_rotation import followed, read_history, rotations_from, with_former_keys
from witness.sim.registry import EVENTS, LEDGER, SimRegistry


class Rotated:
    def __init__(self):
        self.registry = SimRegistry(clock=VirtualClock())
        self.pin = self.registry.pin
        self.earlier, self.final = self.registry.grow(2), self.registry.grow(2)
        self.quiet = self.registry.grow(3, LEDGER)
        self.history = SimKeyHistory(self.registry)
        self.old = self.history.rotate()

    @property
    def document(self):
        key = {"x": str(self.registry.key.public_key)}
        return {"registry_public_key": key, "registry_key_history": self.history.entries}

    def followed(self):
        return followed(self.pin, rotations_from(self.pin, read_history(self.document)))


def test_statement_has_the_protocols_form():
    world = Rotated()
    entry = world.history.entries[1]
    assert entry["rotation"]["statement"] == (
        f"1f916.registry-rotate.v1:1:{world.pin.key}:{entry['public_key']}:{entry['activated_at']}:"
        f"identity_events=4={world.final.root.hex()},ledger=3={world.quiet.root.hex()}"
    )


def test_quiet_log_keeps_its_old_key_head_through_two_rotations():
    world = Rotated()
    world.history.rotate()
    pin, grown = world.followed(), world.registry.grow()
    assert [pin.open(head_row(head)) for head in (world.quiet, grown)] == [world.quiet, grown]
    with pytest.raises(BadSignature):
        world.pin.open(head_row(grown))


def test_retired_key_counts_only_for_its_final_heads():
    world = Rotated()
    pin, thief = world.followed(), SimRegistry(key=world.old, clock=world.registry.clock)
    backdated = [thief.sign(EVENTS, size, bytes(32), 1) for size in (3, 4, 5)]
    redated = thief.sign(EVENTS, 4, world.final.root, 2**50)
    for head in (*backdated, redated, world.earlier):
        with pytest.raises(SignedByRetiredKey):
            pin.open(head_row(head))
    assert pin.for_own_records().open(head_row(world.earlier)) == world.earlier


@pytest.mark.parametrize(
    "spoil",
    [
        lambda old, new: new["rotation"].update(old_sig=new["rotation"]["new_sig"]),
        lambda old, new: new["rotation"].update(new_sig=new["rotation"]["old_sig"]),
        lambda old, new: new["rotation"]["final_heads"].reverse(),
        lambda old, new: new["rotation"]["final_heads"][0].update(tree_size=3),
        lambda old, new: new["rotation"]["final_heads"][0].update(tree_size="4"),
        lambda old, new: new.update(rotation=None),
        lambda old, new: new.update(retired_at=2**50),
        lambda old, new: old.update(epoch=1),
        lambda old, new: old.update(retired_at=5),
        lambda old, new: old.update(activated_at=old["retired_at"]),
        lambda old, new: old.update(public_key=str(PrivateKey().public_key)),
    ],
)
def test_spoiled_key_history_is_refused(spoil):
    world = Rotated()
    spoil(*world.history.entries)
    with pytest.raises(Invalid):
        read_history(world.document)


def test_former_keys_are_learned_only_behind_the_pinned_one():
    world = Rotated()
    assert with_former_keys(world.registry.pin, world.document).open(head_row(world.quiet)) == world.quiet
    assert with_former_keys(world.pin, world.document) == world.pin


def test_retired_key_never_comes_back():
    world = Rotated()
    pin = world.followed()
    world.history.rotate(world.old)
    with pytest.raises(Invalid, match="twice"):
        read_history(world.document)
    del world.history.entries[0]
    with pytest.raises(Invalid, match="brings back"):
        rotations_from(pin, read_history(world.document))


def test_real_receipts_verify_only_for_their_witness_and_head():
    rows = json.loads(shared("data/1f916/responses/witnesses-2026-10-20.json").read_text())["witnesses"]
    pin = RegistryPin(FOUNDING_ORIGIN, PublicKey.parse(FOUNDING_KEY))
    pushes = [(row["id"], log, kept) for row in rows for log, kept in row["countersigned"].items() if kept]
    assert len(pushes) >= 3
    for number, log, kept in pushes:
        head = Head(LogId(pin.origin, log), kept["tree_size"], bytes.fromhex(kept["root"]), Stamp(0, ""))
        assert open_receipt(kept["receipt"], pin, number, head).received_at == kept["received_at"]
        with pytest.raises(Invalid, match="another witness"):
            open_receipt(kept["receipt"], pin, number + 1, head)
        with pytest.raises(BadSignature):
            open_receipt(kept["receipt"], RegistryPin(pin.origin, PrivateKey().public_key), number, head)
