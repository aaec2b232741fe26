"""Which of a registry's keys is pinned now, and which have been given up.

The rotations that we accept are a public value of the store, so a running daemon and a runner learn of them.
"""

from collections.abc import Iterable

from witness.compare.owners import Owners
from witness.config.schema import RegistrySection
from witness.core.ed25519 import PublicKey
from witness.core.head import Head
from witness.core.jsontext import Json
from witness.evidence.pins import Pins
from witness.f916.heads import RegistryPin
from witness.f916.registry_rotation import RegistryRotation, followed
from witness.runtime.context import Context
from witness.store.store import Tx

ROTATIONS = "registry-keys/"  # and an origin


def accepted(tx: Tx, origin: str) -> list[RegistryRotation]:
    kept = tx.values.get(ROTATIONS + origin, [])
    return [RegistryRotation.open(entry, PublicKey.parse(entry["old_key"])) for entry in kept]


def accept(tx: Tx, origin: str, rotations: Iterable[RegistryRotation]) -> None:
    entries = [rotation.to_json() | {"old_key": str(rotation.old)} for rotation in rotations]
    tx.outdate_copies()
    tx.values.set(ROTATIONS + origin, entries, public=True)


def furthest_followed(entries: list[Json]) -> tuple[int, int]:
    """Of two stored lists of rotations, the one for which this is larger is the later decision."""
    return (entries[-1]["epoch"] if entries else -1), len(entries)


def pin_of(tx: Tx, section: RegistrySection) -> RegistryPin:
    """The configured pin, moved along the rotations that were followed."""
    return followed(section.pin, accepted(tx, section.origin))


def is_given_up(ctx: Context, tx: Tx, head: Head) -> bool:
    """Whether its key was left since it was verified. A command does that in the store, at any time."""
    origin = head.log.origin
    if not head.log.name or not tx.values.get(ROTATIONS + origin):
        return False
    pins = Pins(pin_of(tx, section) for section in ctx.config.registry if section.origin == origin)
    return not pins.still_opens(head)


def is_current(ctx: Context, tx: Tx, head: Head) -> bool:
    """Whether it would be accepted now."""
    return ctx.pins.still_opens(head) and not is_given_up(ctx, tx, head)


async def load_pins(ctx: Context, *sections: RegistrySection) -> None:
    """Bring `ctx.pins` up to the store: for these registries, or for all and for the owners' trails."""
    chosen = sections or ctx.config.registry
    for pin in await ctx.store.read(lambda tx: [pin_of(tx, section) for section in chosen]):
        if pin != ctx.pins.registries[pin.origin]:
            ctx.pins.repin(pin)
    if not sections:
        await ctx.part(Owners).catch_up()


def own_pins(pins: Pins) -> Pins:
    """For the registries' heads in our own records, which may be from before a rotation."""
    return Pins(pin.for_own_records() for pin in pins.registries.values())
