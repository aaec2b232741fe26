"""Making a new witness: its key, its store and its first published file. Nothing else makes the first two."""

from witness import incidents
from witness.admin.adopt import PUBLISHER, ask_outside
from witness.admin.takeover import FEED, KEY_FILE, Takeover
from witness.config.schema import Config
from witness.core.custody import Provenance
from witness.core.ed25519 import PublicKey
from witness.core.errors import LocalError, Outage
from witness.incidents.channels import channels
from witness.keys import create_key, has_key, load_identity
from witness.node import node
from witness.publish.folder import PublicFiles
from witness.runtime.context import Context
from witness.store.connect import open_store, store_exists, store_name
from witness.store.store import Tx
from witness.system import files
from witness.system.client import Client
from witness.system.clock import Clock


async def found(config: Config, takeover: Takeover | None = None) -> PublicKey:
    """Never overwrites. If it is cut short, it can be run again."""
    clock = Clock()
    node.pins_of(config)
    if node.has_files(config) or await _has_owned_store(config, clock):
        raise LocalError(_already_there(config))
    if takeover:
        _check_fits(config, takeover)
    if not (brought := has_key(config)):
        create_key(config, takeover.key if takeover else None)
    identity = load_identity(config)
    key = identity.key_at(clock.now())
    if takeover and key != takeover.key.public_key:
        raise LocalError(
            f"{identity.where} holds another key than {KEY_FILE}. Move it away, or use other folders."
        )

    if takeover:
        _prepare_feeds(config, takeover)

    async with (
        open_store(config, clock) as store,
        Client(config.node.timeout, contact=config.node.contact) as http,
    ):
        node.keep_out_of_git(config)
        ctx = node.context(config, store, identity, clock, http)
        await ctx.signer.custodian.start()
        if brought and not takeover:
            await _refuse_if_it_has_signed(ctx)
        await ctx.signer.custodian.adopt(lambda tx: takeover.adopt(ctx, tx) if takeover else None)
        await store.write(lambda tx: incidents.report_fence(ctx, tx))
        async with (public := ctx.part(PublicFiles)).exclusive():
            await public.write()
    return key


async def check_alerts(config: Config) -> None:
    """Before anything is made. It sends nothing."""
    async with Client(config.node.timeout) as http:
        for channel in channels(config, http):
            try:
                await channel.check()
            except Outage as error:
                raise LocalError(f"--alert: {error}") from None


async def _refuse_if_it_has_signed(ctx: Context) -> None:
    """For a key that `init` did not make. Where nobody knows of it, `init` is the operator's word that it is new."""
    asked = await ask_outside(ctx, ())
    if await ctx.store.read(lambda tx: tx.marks.after(-1) or tx.chains.after(-1)):
        raise LocalError(
            "this key has signed before, as a publisher or a peer shows, so it is no new witness. "
            "Run `witness restore FILE` or `witness store adopt`; for a new identity, use a new key."
        )
    # Not for a peer: two witnesses that are set up together cannot each wait for the other.
    for each in asked:
        if each.is_down and each.record.startswith(PUBLISHER):
            raise LocalError(
                f"{each.record} could not be asked whether this key has signed before: {each.trouble}. "
                "Run `init` again once it answers; if it is new, leave it out of the configuration until then."
            )


async def _has_owned_store(config: Config, clock: Clock) -> bool:
    if not store_exists(config):
        return False
    async with open_store(config, clock) as store:
        return await store.read(_is_owned)


def _is_owned(tx: Tx) -> bool:
    """A run before `init`, or an `init` that was cut short, leaves a store that has never been anybody's."""
    custody = tx.custody.find()
    return bool(custody and (custody.provenance is not Provenance.COPY or custody.batch))


def _already_there(config: Config) -> str:
    where = f"{store_name(config)} or {config.node.public_dir}"
    if has_key(config):
        return f"there is a witness in {where} already, and `init` never overwrites. Start it with `witness run`."
    return (
        f"there is a witness in {where}, but its key is missing. Restore the key from your backup; "
        "for a new identity, use empty folders."
    )


def _check_fits(config: Config, takeover: Takeover) -> None:
    folder, pin = takeover.folder, takeover.pin
    if folder.resolve().is_relative_to(config.node.public_dir.resolve()):
        raise LocalError(
            f"{folder / KEY_FILE} is inside public_dir, which would publish the private key. "
            "Choose another public_dir; the feed keeps growing where it is."
        )
    fitting = [
        section for section in config.registry if (section.origin, section.key) == (pin.origin, pin.key)
    ]
    if not fitting or not fitting[0].append_to:
        raise LocalError(
            f'the configuration needs a [[registry]] with origin = "{pin.origin}", key = "{pin.key}" and '
            f"append_to = ['{folder.absolute() / FEED}']. Add that, or let `init` write a new configuration."
        )


def _prepare_feeds(config: Config, takeover: Takeover) -> None:
    """Begin the old feed's copy in `public_dir`."""
    feed, copy = takeover.folder.absolute() / FEED, config.node.public_dir / FEED
    content = feed.read_bytes()
    if not copy.exists() and any(copy in section.append_to for section in config.registry):
        copy.parent.mkdir(parents=True, exist_ok=True)
        files.write_atomic(copy, content, overwrite=False)
