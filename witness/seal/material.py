"""What a check judges: a dossier and the witnesses' lines, from a saved bundle or fetched just now."""

from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from witness.core.errors import Invalid, LocalError, Outage
from witness.core.wording import counted
from witness.seal.network import Network
from witness.seal.outcomes import AskAPerson, Quarantine, Reason, SealError, Stop
from witness.seal.pages import KeptPages
from witness.seal.policy import Policy
from witness.seal.record import whole_record
from witness.system.files import cause
from witness.verify.bundle import Bundle, require_room
from witness.verify.fetch import Fetcher
from witness.verify.remote import Remote, is_final
from witness.verify.run import Examined, examine
from witness.verify.sources import explained, gather, given_names


@dataclass(frozen=True, slots=True)
class Material:
    run: Examined
    bundle: Bundle
    witnesses: Sequence[Path]
    problems: list[str]  # what could not be had
    origin: str
    remote: Remote | None  # None if no registry is to be asked


@asynccontextmanager
async def saved(bundle: Bundle, policy: Policy, network: Network) -> AsyncIterator[Material]:
    """With the lines of any further witnesses that the caller names."""
    origin = policy.signed_origin or bundle.origin()
    files, sources = bundle.files(), [str(source) for source in policy.witnesses]
    with TemporaryDirectory(prefix="witness-seal-") as scratch:
        folder = Path(scratch, "given")
        failed = await gather(network.http, sources, folder, network.clock.now(), [origin])
        files = replace(files, witnesses=[*files.witnesses, *[folder] * bool(sources)])
        run = examine(files, policy.trust)
        run.report.within(folder.parent, given_names(folder, sources))
        yield Material(run, bundle, files.witnesses, explained(failed, sources), origin, None)


@asynccontextmanager
async def fetched(
    remote: Remote | None, policy: Policy, kept: KeptPages, save_as: Path | None
) -> AsyncIterator[Material]:
    """The bundle is saved at the end, with what the check has added to it."""
    if save_as:
        require_room(save_as)
    if not remote:
        raise Stop(Reason.LOCAL, "the registry's URL is missing")
    origin = policy.signed_origin or ""
    with TemporaryDirectory(prefix="witness-seal-") as folder:
        fetcher = Fetcher(remote, bundle := Bundle.create(Path(folder), origin, policy.handle))
        # The witnesses come first, so that an honest dossier is at least as new as their heads.
        await fetcher.witnesses(sources := policy.sources)
        run = await _fetch_dossier(fetcher, policy, kept)
        run.report.within(Path(folder), given_names(bundle.witnesses, sources))
        try:
            yield Material(run, bundle, bundle.files().witnesses, fetcher.problems, origin, remote)
        except (SealError, Outage, Invalid) as failure:
            # What a stopped check has must not replace a bundle that works.
            is_whole = isinstance(failure, Quarantine | AskAPerson)
            try:
                if save_as and (is_whole or not Bundle(save_as).files().dossiers):
                    bundle.save_as(save_as)
            except (LocalError, OSError) as error:  # the check's own failure decides what the caller does
                failure.args = (f"{failure}; the bundle was not saved: {cause(error)}",)
            raise
        if save_as:
            bundle.save_as(save_as)


async def _fetch_dossier(fetcher: Fetcher, policy: Policy, kept: KeptPages) -> Examined:
    """Only its new pages, or all of it where the kept ones do not join up with those."""
    bundle, problems = fetcher.bundle, len(fetcher.problems)
    for restored, since in dict.fromkeys([kept.restore(bundle), (0, 0)]):
        if not restored:
            bundle.drop_dossier()
            del fetcher.problems[problems:]
        try:
            await fetcher.dossier(policy.handle, restored, since)
        except Outage as error:
            if restored and is_final(error):
                continue
            raise
        witnessed = await fetcher.bridges(policy.trust)
        run = examine(bundle.files(), policy.trust)
        try:
            record, heads = whole_record(run, policy.handle)
        except Stop:
            if run.report.evidence or fetcher.unanswered:
                break
            continue
        kept.keep(bundle, record, restored)
        if restored:
            # The witnesses are heard on the heads of today, as if every page had just been fetched.
            sizes = {
                (page.document.get("checkpoint") or {}).get("tree_size") for page in record.pages[restored:]
            }
            today = {*sizes, *witnessed, record.heads[-1].size}
            heads.known = {place: head for place, head in heads.known.items() if head.size in today}
        if len(record.pages) > 1:
            run.report.sum_up(
                f"dossier  {counted(len(record.events), 'event')} on {len(record.pages):,} pages, "
                f"{restored:,} of them kept here: signed, proved, complete by the registry's count, "
                f"and of one history {heads.whose}"
            )
        break
    return run
