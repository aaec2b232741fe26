"""A registry's change of key. We move forward to a new one only on the operator's command."""

from collections.abc import Iterable, Sequence
from contextlib import suppress

from witness.compare import pinned
from witness.config.schema import RegistrySection
from witness.core.ed25519 import PublicKey
from witness.core.encoding import quoted
from witness.core.errors import Invalid, LocalError, Outage
from witness.core.head import Head
from witness.core.merkle import verify_consistency
from witness.f916.client import Checkpoint, RegistryClient
from witness.f916.heads import FinalHead, RegistryPin
from witness.f916.registry_rotation import (
    RegistryRotation,
    leading_to,
    read_history,
    rotations_from,
)
from witness.runtime.context import Context
from witness.store.logs import LogState
from witness.store.store import Tx


async def learn_former_keys(ctx: Context, section: RegistrySection, answer: Checkpoint) -> None:
    """Take in the rotations that led to the pinned key. It signed them, so they need no command."""
    pin = ctx.pins.registries[section.origin]
    if pin.retired or answer.key != str(pin.key):
        return
    with suppress(Invalid):
        if rotations := leading_to(pin.key, read_history(answer.document)):

            def accept(tx: Tx) -> None:
                if not pinned.pin_of(tx, section).retired:  # the operator may just have followed it further
                    pinned.accept(tx, pin.origin, rotations)

            await ctx.store.write(accept)
            await pinned.load_pins(ctx, section)


def describe_change(pin: RegistryPin, answer: Checkpoint, ours: Iterable[LogState]) -> str:
    """For a registry that names another key than ours."""
    claim = f"it says that its key is {quoted(answer.key)}, but we pin {pin.key}"
    try:
        if not (rotations := rotations_from(pin, read_history(answer.document))):
            return f"{claim}, and it shows no rotation from that key"
        _links_to_prove(rotations[0], ours)
    except Invalid as error:
        return f"{claim}. Its rotation is refused: {error}"
    new = rotations[-1].new
    return (
        f"it has rotated its key from {pin.key} to {new}, and both signatures verify. Once its operator "
        f"confirms that, run `witness registry follow --registry {pin.origin} --key {new}`"
    )


def _links_to_prove(rotation: RegistryRotation, ours: Iterable[LogState]) -> list[tuple[Head, FinalHead]]:
    """Each head of ours that is smaller than its log's final head. Raises `Invalid` if one is left behind."""
    finals = {final.log: final for final in rotation.final_heads}
    links = []
    for head in (state.head for state in ours if state.head.size and not state.retired):
        if (final := finals.get(head.log.name)) is None:
            raise Invalid(f"it has no final head for {head.log.name}, which we have seen at size {head.size}")
        if final.size > head.size:
            links.append((head, final))
        elif (final.size, final.root) != (head.size, head.root):
            raise Invalid(
                f"it ends {head.log.name} at size {final.size}, root {final.root.hex()[:12]}, "
                f"but we have seen {head}"
            )
    return links


async def follow(
    ctx: Context, section: RegistrySection, client: RegistryClient, key: PublicKey
) -> Sequence[RegistryRotation]:
    """Pin `key`, if the pinned key handed over to it at heads that extend ours. Gives the rotations."""
    await pinned.load_pins(ctx, section)
    pin = ctx.pins.registries[section.origin]
    if key == pin.key:
        return ()
    answer = await client.checkpoint()
    try:
        history = read_history(answer.document)
        if not (rotations := rotations_from(pin, history)):
            raise Invalid(f"the registry shows no rotation from the pinned key {pin.key}")
        if rotations[-1].new != key:
            raise Invalid(f"the registry's rotations lead to {rotations[-1].new}, not to {key}")
        ours = await ctx.store.read(lambda tx: tx.logs.of(pin.origin))
        for head, final in _links_to_prove(rotations[0], ours):
            await _prove(client, pin, head, final)
    except Invalid as error:
        raise LocalError(f"the rotation is not followed: {error}. Ask the registry's operator.") from None

    def accept(tx: Tx) -> None:
        if pinned.pin_of(tx, section) != pin or set(tx.logs.of(pin.origin)) != set(ours):
            raise LocalError("the pinned key or a head of ours changed meanwhile. Run this again.")
        before = pinned.accepted(tx, pin.origin) if pin.retired else leading_to(pin.key, history)
        pinned.accept(tx, pin.origin, [*before, *rotations])
        for question in tx.questions.of(pin.origin):  # a thief of the old key could have signed these
            tx.questions.close(question.head)

    await ctx.store.write(accept)
    await pinned.load_pins(ctx, section)
    return rotations


async def _prove(client: RegistryClient, pin: RegistryPin, head: Head, final: FinalHead) -> None:
    _, size, root = final
    try:
        proof = await client.proof(pin, head.log.name, head.size, size)
    except Outage as outage:
        raise Outage(f"cannot check the final head of {head.log.name}: {outage}. Try again later.") from None
    if not verify_consistency(head.size, head.root, size, root, proof.hashes):
        raise Invalid(
            f"the final head of {head.log.name}, of size {size}, is not proved to extend our {head}"
        )
