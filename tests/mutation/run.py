"""Mutation testing of the code that decides what is signed, and what counts as proved.

It fails if a mutant passes the tests and `equivalent.toml` does not say why that is right, and if that file
lists a mutant which is killed or is gone.
"""

import argparse
import json
import random
import sys
import tempfile
import tomllib
from collections import Counter
from pathlib import Path

import pytest

from tests.mutation.mutants import ROOT, Source
from tests.mutation.trial import HUNG, LOOPED, OPTIONS, SURVIVED, Trials

AREAS = {
    "signer": ["witness/signer/*.py"],
    "proofs": [f"witness/core/{name}.py" for name in ("merkle", "subtree", "tree", "judge")],
    "evidence": ["witness/evidence/*.py"],
}
TESTS = [
    *("tests/signer", "tests/evidence", "tests/exhaustive/test_fence.py", "tests/exhaustive/test_rule.py"),
    *(f"tests/core/test_{name}.py" for name in ("merkle", "subtree", "judge")),
]
RESULTS = ROOT / ".mutation.json"


def equivalents():
    groups = tomllib.loads(Path(__file__).with_name("equivalent.toml").read_text())["equivalent"]
    return {name: group["why"] for group in groups for name in group["mutants"]}


def sources_by_area():
    return {
        Source(str(path.relative_to(ROOT))): area
        for area, patterns in AREAS.items()
        for pattern in patterns
        for path in sorted(ROOT.glob(pattern))
    }


def verdict(outcome, is_listed):
    if outcome == SURVIVED:
        return "equivalent" if is_listed else "SURVIVED"
    return "LISTED BUT KILLED" if is_listed else outcome if outcome in (LOOPED, HUNG) else "killed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="only mutants whose name holds one of these, as signer/rule")
    parser.add_argument(
        "--survivors", action="store_true", help="only those that no run has killed, if unlisted"
    )
    parser.add_argument("--sample", type=int, metavar="N", help="only so many, chosen with a fixed seed")
    parser.add_argument("--tests", nargs="+", default=TESTS, help="in-process tests to use instead")
    options = parser.parse_args()

    areas, listed = sources_by_area(), equivalents()
    results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
    mutants = [mutant for source in areas for mutant in source.mutants()]
    gone = sorted(listed.keys() - {mutant.name for mutant in mutants})
    mutants = [each for each in mutants if any(word in each.name for word in options.words or [""])]
    if options.survivors:
        mutants = [m for m in mutants if results.get(m.name, SURVIVED) == SURVIVED and m.name not in listed]
    if options.sample:
        mutants = random.Random(0).sample(mutants, options.sample)
    counts = {area: Counter() for area in AREAS}

    def report(mutant, outcome):
        results[mutant.name] = outcome
        counts[areas[mutant.source]][found := verdict(outcome, mutant.name in listed)] += 1
        if found not in ("killed", "equivalent", LOOPED):
            print(f"{found}, line {mutant.node.lineno}: {mutant.name}", flush=True)

    print(f"{len(mutants)} mutants", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        trials = Trials(areas, mutants, Path(scratch), results, report)
        try:
            failed = pytest.main([*OPTIONS, f"--basetemp={scratch}/tests", *options.tests], [trials])
        finally:
            RESULTS.write_text(json.dumps(results, indent=0))
    for name in gone:
        print(f"LISTED BUT GONE: {name}")
    for area, count in counts.items():
        print(
            f"{area}: {count.total()} mutants",
            *(f"{n} {found}" for found, n in count.most_common()),
            sep=", ",
        )
    return bool(failed or gone or any(found.isupper() for count in counts.values() for found in count))


if __name__ == "__main__":
    sys.exit(main())
