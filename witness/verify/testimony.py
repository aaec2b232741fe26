"""Hearing the witnesses of a run, and putting into words what `weighing` makes of their lines."""

from collections.abc import Sequence
from pathlib import Path

from witness.core.head import Head
from witness.core.wording import counted
from witness.verify.collected import Collected
from witness.verify.evidence import check_published
from witness.verify.feeds import MAX_DISTINCT, read_feeds
from witness.verify.heads import Heads
from witness.verify.lines import Line
from witness.verify.proofs import take_link
from witness.verify.report import Mark, Report, Verdict
from witness.verify.trust import Trust
from witness.verify.weighing import FAILS_ALL_LOGS, FAILS_THE_LOG, Cover, Weighing, Worth

_SENTENCES = {
    Worth.COUNTS: "countersignature  {what} for {line.registry} {whose}",
    Worth.FIRST_OBSERVATION: "countersignature  {what} {whose} proves no continuity ({consistency})",
    Worth.COPY: "an unsigned copy repeats {what}: anybody could have written it",
    Worth.UNANCHORED: "countersignature  {what} {whose}: it counts only with --witness-key",
    Worth.DISPUTE: "{place} gives another root for {what}, with no signature that counts",
    Worth.ELSEWHERE: "lines about another registry, {line.registry}, are ignored",
    Worth.OUTAGE: "a witness could not get a proof for {what}: an outage, which accuses nobody",
    Worth.UNPINNED: "{witness} is not pinned, so its lines are ignored{rotation}",
    Worth.NO_REGISTRY: "{place} names no registry, so its countersignature cannot be checked",
    Worth.NOT_WHOLE: "{place} is ignored: it has no line_sig, and this witness signs its lines whole",
    Worth.REFUSAL: "{witness} refused {what} ({line.status}), in {place}",
    Worth.OTHER_ROOT: "another root was countersigned for {what}, in {place} {whose}",
    Worth.BAD_SIGNATURE: "the countersignature on {what} in {place} does not verify {whose}",
    Worth.OTHER_REGISTRY_KEY: "{place} shows {what} signed by another registry key than the file names",
}


class Testimony:
    def __init__(self, sources: Sequence[Path], trust: Trust, heads: Heads, report: Report) -> None:
        self._names = trust.names
        self._report = report
        feeds = read_feeds(sources, set(heads.known), trust.witness_keys, heads.forks)
        self._weighing = Weighing(feeds, trust, heads)

        published = check_published(sources, [heads.pin])
        for collected in feeds.collected:
            published.take(collected.evidence, collected.name, [heads.pin])
            self._take_links(collected, heads)
        for evidence in published.proved:
            report.forked(evidence)
        report.missing([*feeds.unusable, *published.unread])
        for text in (*feeds.skipped, *published.ignored):
            report.note(text)
        if feeds.overflow:
            report.unusable(f"the witness files hold more than the limit of {MAX_DISTINCT:,} different lines")
        self._say_chains()
        heads.forks.compare_prefixes()
        for (line, whole), place in feeds.lines.items():
            head = heads.known.get((line.log or "", line.tree_size or 0))
            if head and (worth := self._weighing.take(line, whole, place, head)):
                self._say_line(worth, line, whole, place, head)

    def newest(self, log: str) -> dict[str, Head]:
        return self._weighing.newest(log)

    def standing_refusals(self, log: str | None = None) -> list[str]:
        return [
            f"{self._witness(voice.key)} refuses {line.log} size={line.tree_size} ({line.status}) "
            f"and has signed nothing since, in {place}"
            for voice, line, place in self._weighing.standing_refusals(log)
        ]

    def verdict(self, head: Head, leaves: int) -> Verdict:
        """How well the first `leaves` leaves of `head` are witnessed."""
        if not (cover := self._weighing.cover(head, leaves)):
            return Verdict.WITNESS_UNUSABLE
        for reason in self._weighing.quorum.counted_once(cover.counted):
            self._report.note(reason)
        if cover.dispute:
            self._report.fail(
                f"{cover.dispute} gives another root for {_name(head)}. The registry's signature is not on "
                "that root, so this is no evidence: the file may be damaged",
                head.log.name,
            )
        if cover.verdict is Verdict.WITNESSED:
            self._report.passed(self._quorum_met(head, cover))
        elif cover.verdict is Verdict.WITNESS_UNUSABLE:
            self._report.add(Mark.UNUSABLE, self._quorum_missed(head, leaves, cover))
        return cover.verdict

    def _quorum_met(self, head: Head, cover: Cover) -> str:
        quorum = self._weighing.quorum
        through = "" if cover.sizes == [head.size] else f", at size {', '.join(map(str, cover.sizes))}"
        count = quorum.count(cover.counted)
        who = f"{count} of {counted(quorum.pinned, 'pinned witness', 'pinned witnesses')}"
        if count < quorum.needed:
            who = f"every pinned key, which may be only {counted(count, 'witness', 'witnesses')}"
        return f"quorum  {_name(head)}: {who}{through}"

    def _quorum_missed(self, head: Head, leaves: int, cover: Cover) -> str:
        quorum, advice = self._weighing.quorum, []
        for key, newest in self._weighing.lacking(head.log.name, cover.signers).items():
            who = self._short(key)
            if not newest:
                advice.append(f"{who} has signed no head of this log in these files")
            elif newest.size < leaves:
                advice.append(f"{who} has only reached size {newest.size}, so get its file again later")
            elif newest.size != head.size:
                low, high = sorted((newest.size, head.size))
                advice.append(f"{who} signed size {newest.size}, which needs a proof from {low} to {high}")
        needed = counted(quorum.needed, "pinned witness", "pinned witnesses")
        some = f"{quorum.count(cover.counted)} of the {needed} needed"
        text = f"{_name(head)} is covered by {some if quorum.pinned else 'no line'}"
        return f"{text}: {'; '.join(advice)}" if advice else text

    def _take_links(self, collected: Collected, heads: Heads) -> None:
        if collected.fault:
            return
        logs = [log for log, _ in heads.known]
        for proof in collected.proofs:
            if proof.get("log") in logs:
                take_link(proof, collected.name, heads, self._report)
        self._report.note(
            f"{collected.name} is a collected file: it holds a few lines of each witness, each checked alone"
        )
        self._report.not_proved.append(
            "that whoever made the collected file left out no refusal: only a witness's own files show all it said"
        )

    def _say_chains(self) -> None:
        for key, fault in self._weighing.edited:
            self._say_broken(key, fault)
        for key, chain in self._weighing.chains:
            if chain.fault:
                self._say_broken(key, chain.fault)
                continue
            self._report.passed(f"line_sig and chain  {counted(chain.lines, 'line')} {self._whose(key)}")
            for gap in chain.gaps:
                self._report.note(f"the files of witness {self._short(key)} lack {gap}")

    def _say_broken(self, key: str, fault: str) -> None:
        self._report.add(Mark.UNUSABLE, f"no line of witness {self._short(key)} counts: {fault}")

    def _say_line(self, worth: Worth, line: Line, whole: bool, place: str, head: Head) -> None:
        report, key = self._report, line.witness_public_key or ""
        linked = min(self._weighing.quorum.keys_of(key) & self._weighing.pinned, default=None)
        text = _SENTENCES[worth].format(
            line=line,
            place=place,
            what=_name(head),
            witness=self._witness(key),
            whose=self._whose(key),
            consistency=line.consistency or "no consistency field",
            rotation=f". A signed rotation links it to a pinned key: pin {linked},{key}" if linked else "",
        )
        if worth in FAILS_THE_LOG:
            report.fail(text, head.log.name)
        elif worth in FAILS_ALL_LOGS:
            report.fail(text)
        elif worth is not Worth.COUNTS:
            report.note(text)
        else:
            report.passed(text)
            if not whole:
                report.note(
                    f"{self._short(key)}: the claim '{line.consistency}' and the line's time are unsigned"
                )

    def _short(self, key: str) -> str:
        name = self._names.get(key)
        return f"{key[:12]}… ({name})" if name else f"{key[:12]}…"

    def _witness(self, key: str | None) -> str:
        return f"witness {self._short(key)}" if key else "a witness"

    def _whose(self, key: str) -> str:
        if key in self._weighing.pinned:
            return f"[pinned witness key {self._short(key)}]"
        return f"[UNANCHORED: key {self._short(key)} from the file]"


def _name(head: Head) -> str:
    return f"{head.log.name} size={head.size}"
