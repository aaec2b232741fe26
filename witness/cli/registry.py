"""`witness registry`: the decisions about a registry that only the operator makes."""

from typing import TYPE_CHECKING

import click

from witness.cli._options import KEY, choose_registry, json_option, load_config, registry_option
from witness.cli._output import say, say_json
from witness.core.ed25519 import PublicKey
from witness.core.encoding import quoted
from witness.core.errors import LocalError

if TYPE_CHECKING:
    from collections.abc import Sequence

    from witness.core.head import Head
    from witness.f916.registry_rotation import RegistryRotation
    from witness.runtime.context import Context
    from witness.store.store import Tx


@click.group("registry")
def command() -> None:
    """Follow a registry's new key, or retire a log that has ended."""


@command.command()
@click.option("--key", type=KEY, required=True, help="The new key, as the registry's operator confirms it.")
@registry_option
@json_option
def follow(key: PublicKey, origin: str | None, as_json: bool) -> None:
    """Pin the key to which a registry has rotated.

    The old key and the new must both have signed the rotation, and its final heads must extend ours.
    A running node follows from its next poll.
    """
    from witness.cli._node import with_node
    from witness.intake import registry_keys
    from witness.publish.publishing import Publishing

    config = load_config()
    section = choose_registry(config, origin)

    async def work(ctx: "Context") -> "Sequence[RegistryRotation]":
        rotations = await registry_keys.follow(ctx, section, section.client(ctx.http, ctx.clock), key)
        await ctx.part(Publishing).write_files()
        return rotations

    rotations = with_node(config, work)
    if as_json:
        say_json({"registry": section.origin, "key": str(key), "rotations": [r.to_json() for r in rotations]})
        return
    for rotation in rotations:
        say(f"Epoch {rotation.epoch}: {rotation.old} handed over to {rotation.new}")
        for final in rotation.final_heads:
            say(f"  {final.log} at size {final.size}, root {final.root.hex()[:12]}")
    say(f"The key of {section.origin} is {'now' if rotations else 'already'} pinned as {key}", bold=True)
    if section.key != key:
        say("Put it in the configuration too: commands that read no store, such as `audit`, go by that.")


@command.command()
@click.argument("name", metavar="LOG", help="The name of a registry's log, or a C2SP origin.")
@registry_option
@click.option("--undo", is_flag=True, help="Watch the log again, from where it stood.")
@json_option
def retire(name: str, origin: str | None, undo: bool, as_json: bool) -> None:
    """Stop expecting and signing a log that has ended.

    Its state is kept, and its heads are still compared. Its incidents short of diverged are closed.
    """
    from witness.admin import retiring
    from witness.cli._node import with_node
    from witness.publish.publishing import Publishing

    def change(ctx: "Context", tx: "Tx") -> "Head":
        head = _find(tx, name, origin)
        if undo:
            retiring.undo(tx, head.log)
        else:
            retiring.retire(ctx, tx, head.log)
        return head

    async def work(ctx: "Context") -> "Head":
        head = await ctx.store.write(lambda tx: change(ctx, tx))
        await ctx.part(Publishing).write_files()
        return head

    head = with_node(load_config(), work)
    if as_json:
        say_json(head.log.json() | {"tree_size": head.size, "root": head.root.hex(), "retired": not undo})
    elif undo:
        say(f"{head.log} is watched again. Its next head must extend {head}.")
    else:
        say(f"{head.log} is retired at {head}. Its state is kept; --undo watches it again.")


def _find(tx: "Tx", name: str, origin: str | None) -> "Head":
    heads = [state.head for state in tx.logs.all() if origin in (None, state.head.log.origin)]
    found = [head for head in heads if name in (head.log.name, str(head.log))]
    if len(found) > 1:
        raise LocalError(f"several registries have a log {quoted(name)}. Name one with --registry.")
    if not found:
        raise LocalError(f"this witness has seen no log {quoted(name)}. `witness status` lists the logs.")
    return found[0]
