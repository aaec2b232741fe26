"""What a run has found. A verdict only ever gets weaker as checks come in."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path
from typing import NamedTuple

from witness.core.encoding import printable
from witness.core.jsontext import Json
from witness.evidence.file import Evidence, evidence_json, heads_of, summary


class Verdict(StrEnum):
    """Weakest first."""

    DIVERGED = "diverged"
    INPUT_UNUSABLE = "input-unusable"
    WITNESS_UNUSABLE = "witness-unusable"
    UNANCHORED = "unanchored"
    UNWITNESSED = "consistent-unwitnessed"
    WITNESSED = "witnessed"

    @property
    def strength(self) -> int:
        return list(Verdict).index(self)

    def exit_code(self, required: "Verdict") -> int:
        faults = {Verdict.DIVERGED: 1, Verdict.WITNESS_UNUSABLE: 3, Verdict.INPUT_UNUSABLE: 4}
        return faults.get(self, 5 if self.strength < required.strength else 0)


def weakest(verdicts: Iterable[Verdict]) -> Verdict:
    return min(verdicts, key=lambda verdict: verdict.strength)


class Mark(StrEnum):
    PASS = "PASS"
    FAIL = "FAIL"
    UNUSABLE = "UNUSABLE"
    NOTE = "NOTE"


class Check(NamedTuple):
    mark: Mark
    text: str


@dataclass(slots=True)
class Report:
    checks: dict[Check, None] = field(default_factory=dict)  # in order, each once
    evidence: list[Evidence] = field(default_factory=list)
    not_proved: list[str] = field(default_factory=list)
    facts: Json = field(default_factory=dict)  # more members for the JSON
    _names: dict[str, str] = field(default_factory=dict)  # what to call a temporary path
    _whole: Verdict = Verdict.WITNESSED
    _logs: dict[str, Verdict] = field(default_factory=dict)

    @property
    def verdict(self) -> Verdict:
        return weakest([self._whole, *self._logs.values()])

    @property
    def logs(self) -> dict[str, Verdict]:
        return {log: weakest([self._whole, verdict]) for log, verdict in self._logs.items()}

    def cap(self, verdict: Verdict, log: str | None = None) -> None:
        """Allow no more than this, for one log or for all."""
        if log is None:
            self._whole = weakest([self._whole, verdict])
        else:
            self._logs[log] = weakest([self._logs.get(log, verdict), verdict])

    def add(self, mark: Mark, text: str) -> None:
        if self._names:
            text = re.sub("|".join(map(re.escape, self._names)), lambda found: self._names[found[0]], text)
        self.checks[Check(mark, printable(text, 2000))] = None

    def passed(self, text: str) -> None:
        self.add(Mark.PASS, text)

    def note(self, text: str) -> None:
        self.add(Mark.NOTE, text)

    def fail(self, text: str, log: str | None = None) -> None:
        self.add(Mark.FAIL, text)
        self.cap(Verdict.DIVERGED, log)

    def unusable(self, text: str) -> None:
        self.add(Mark.UNUSABLE, text)
        self.cap(Verdict.INPUT_UNUSABLE)

    def missing(self, problems: Sequence[str]) -> None:
        """What could not be had. The quorum decides whether the rest is enough."""
        for problem in problems:
            self.add(Mark.UNUSABLE, problem)
        if problems:
            self.not_proved.append("that what could not be read holds no refusal and no fork")

    def forked(self, evidence: Evidence) -> None:
        heads = heads_of(evidence)
        log = heads[0].log.name or heads[0].log.origin
        self.fail(f"{log}: {summary(evidence)}", log)
        if all({*heads_of(seen)} != {*heads} for seen in self.evidence):
            self.evidence.append(evidence)

    def sum_up(self, text: str) -> None:
        """Put one line in the place of all that has passed so far."""
        rest = [check for check in self.checks if check.mark is not Mark.PASS]
        self.checks = dict.fromkeys([Check(Mark.PASS, text), *rest])

    def within(self, folder: Path, names: Mapping[str, str] | None = None) -> None:
        """Call files by `names`, or else from inside this folder, in the checks so far and in those to come."""
        self._names, checks, self.checks = {**(names or {}), f"{folder}/": ""}, self.checks, {}
        for check in checks:
            self.add(*check)

    def texts(self, mark: Mark) -> list[str]:
        return [check.text for check in self.checks if check.mark is mark]

    def json(self) -> Json:
        return {
            "verdict": self.verdict,
            "logs": self.logs,
            **self.facts,
            "checks": [{"result": check.mark.lower(), "text": check.text} for check in self.checks],
            "evidence": [evidence_json(evidence) for evidence in self.evidence],
            "not_proved": self.not_proved,
        }
