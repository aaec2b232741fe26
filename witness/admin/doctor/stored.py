"""Checks of the store, and of the published files from which it could be rebuilt."""

from collections.abc import Iterator

from witness.admin import inspection
from witness.admin.doctor.results import ALERTS, CLOCK, STORE, Result
from witness.compare import pinned
from witness.config.schema import Config
from witness.core.ed25519 import PublicKey
from witness.core.errors import Invalid, LocalError
from witness.core.wording import counted
from witness.f916.heads import RegistryPin
from witness.keys import Identity
from witness.node import node
from witness.publish import dayfiles, state
from witness.report.health import Concern, Health, Process
from witness.runtime.presence import presence
from witness.signer import journal
from witness.signer.fence import Stopped
from witness.signer.signedlines import is_sound
from witness.store.connect import open_store, store_exists
from witness.store.store import Tx
from witness.system import files
from witness.system.clock import Clock, iso, span


async def store(
    config: Config, identity: Identity | None, clock: Clock
) -> tuple[dict[str, RegistryPin], list[Result]]:
    """Also gives the registries' pins, by origin, with the rotations that were followed."""
    pins = {str(section.origin): section.pin for section in config.registry}
    try:
        if not store_exists(config):
            return pins, [_without_store(config)]
        async with open_store(config, clock) as opened:
            results = await opened.read(lambda tx: list(_contents(config, identity, tx)))
            followed = await opened.read(lambda tx: [pinned.pin_of(tx, each) for each in config.registry])
            if await opened.read(lambda tx: tx.custody.find()):
                process = await inspection.at_rest(config, opened)
                results += await opened.read(lambda tx: list(_health(config, process, tx)))
    except LocalError as error:
        return pins, [STORE.failure(error)]
    except OSError as error:
        return pins, [STORE.fault(f"cannot read {files.cause(error)}", "Run this as the node's user.")]
    return {pin.origin: pin for pin in followed}, results


def _without_store(config: Config) -> Result:
    if not node.has_files(config):
        return STORE.failure(node.no_record(config))
    remedy = (
        "The next run goes on from them if they are the very ones that it last wrote, or if git has them."
    )
    return STORE.warning("there is no store, only the published files", remedy)


def _health(config: Config, process: Process, tx: Tx) -> Iterator[Result]:
    if isinstance(fence := process.fence, Stopped):
        remedy = "Once no other node has this key, run `witness store adopt`."
        yield STORE.fault(f"the node signs nothing: {fence.why}", remedy)
    if presence(tx).last_at:  # a set-up may well be checked before its first run
        concerns = Health(config, tx, process).concerns
        for concern in (Concern.NOT_RUNNING, Concern.NOT_POLLING, Concern.NOT_COUNTERSIGNING):
            if concern in concerns:
                yield STORE.warning(concerns[concern], "See `witness status`, and start the node.")


def _contents(config: Config, identity: Identity | None, tx: Tx) -> Iterator[Result]:
    if config.node.store is None and (damage := tx.db.rows("PRAGMA integrity_check(1)")[0][0]) != "ok":
        yield STORE.fault(f"the store is damaged: {damage}", inspection.remedy_for_damage(config))
        return
    if not (custody := tx.custody.find()):
        yield _without_store(config)
    elif identity and PublicKey.parse(custody.key) not in identity.public_keys:
        yield STORE.fault(f"the store belongs to another witness key, {custody.key}", "Put that key back.")
    elif damage := inspection.damage(config, tx):
        yield STORE.fault(f"the store is damaged: {damage}", inspection.remedy_for_damage(config))
    else:
        yield STORE.ok(f"it can be read, and holds the state of {counted(tx.logs.count(), 'log')}")
    if incidents := tx.incidents.open():
        detail = f"{counted(len(incidents), 'incident is', 'incidents are')} open; the gravest is {incidents[0].kind}"
        yield STORE.warning(detail, f"See `witness incidents show {incidents[0].id}`.")
    newest = max((tip.at for origin in tx.lines.origins() if (tip := tx.lines.last(origin))), default=0)
    if newest > tx.now + 60_000:
        detail = (
            f"our newest line is dated {iso(newest)}, {span((newest - tx.now) / 1000)} ahead of the clock"
        )
        yield CLOCK.fault(
            detail, "Set the clock. If it is right now, lines return to today's file at the next poll."
        )
    for channel, error in {owed.channel: owed.error for owed in tx.outbox.all() if owed.error}.items():
        yield ALERTS.unreached(f"{channel} is owed an alert: {error}", "Mend it; the node keeps trying.")


def published(config: Config, identity: Identity | None) -> list[Result]:
    path = config.node.public_dir / state.FILE
    if identity is None:
        return []
    try:
        state.read_state(path, identity.public_keys)
        marks = path.with_name(journal.FILE)
        if marks.exists() and not journal.scan(marks.read_bytes(), identity.public_keys).end:
            raise Invalid(f"{journal.FILE} is damaged")
        for day_file in dayfiles.all_in(config.node.public_dir):
            if not is_sound(day_file.read_bytes(), identity.public_keys):
                remedy = "Delete it. A node that has its store writes it again at its next run."
                return [STORE.warning(f"{day_file} holds a line that our key did not sign", remedy)]
    except LocalError as error:
        return [STORE.failure(error)]
    except Invalid as error:
        remedy = "A node that has its store writes it again at its next run. Without one, restore the file."
        return [STORE.warning(str(error), remedy)]
    return [STORE.ok(f"{state.FILE} is signed by our key")]
