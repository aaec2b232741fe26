"""Signed notes of a gap let the other lines count, and excuse nothing else."""

from itertools import combinations

import pytest

from tests.support.gaps import GappedDays
from tests.verify.test_verify_witnesses import verdict, verify
from witness.core.ed25519 import PrivateKey
from witness.f916.lines import gap, missing_in
from witness.system.clock import DAY, day_of


@pytest.fixture
def chain(scene):
    return GappedDays(scene.registry, PrivateKey())


@pytest.fixture
def check(scene, chain, tmp_path):
    def run(without=(), days=None):
        files = {day: text for day, text in chain.files(without).items() if not days or day in days}
        options = ["--witness-key", str(chain.key.public_key)]
        for day, text in files.items():
            (tmp_path / f"{day}.jsonl").write_bytes(text)
            options += ["--witness", tmp_path / f"{day}.jsonl"]
        seq = max(seq for seq in chain.heads if chain.days[seq] in files and seq not in without)
        result = verify(scene, chain.heads[seq], *options)
        return verdict(result), result.out

    return run


def test_lines_after_a_noted_loss_count(chain, check):
    chain.sign(DAY, 4)
    chain.note(DAY, 3, 4)
    chain.sign(DAY)
    word, out = check(without=[3, 4])
    assert (word, "seq=3 to 4, which its signed note says were lost" in out) == ("witnessed", True)
    word, out = check(without=[2, 3, 4])
    assert (word, "seq=2 to 2 were cut out" in out) == ("witness-unusable", True)


def test_a_hole_may_be_noted_later_and_in_parts(chain, check):
    chain.sign(DAY, 5)
    chain.note(DAY, 2, 2)
    chain.note(2 * DAY, 3, 3)
    assert check(without=[2, 3])[0] == "witnessed"
    assert "seq=3 to 3 were cut out" in check(without=[2, 3, 7])[1]


@pytest.mark.parametrize("fault", ["another key's", "edited", "unknown reason", "misplaced clock"])
def test_a_bad_note_excuses_nothing(chain, check, fault):
    chain.sign(DAY, 4)
    match fault:
        case "another key's":
            chain.note(DAY, 2, 2, key=PrivateKey())
        case "edited":
            chain.note(DAY, 3, 3)
            chain.texts[5] = chain.texts[5].replace(b"[3,3]", b"[2,2]")
        case _:
            chain.note(DAY, 2, 2, "clock" if "clock" in fault else "tidying")
    assert check(without=[2])[0] == "witness-unusable"


@pytest.mark.parametrize(
    "days", [(1, 2, 1, 2, 3), (1, 3, 1, 2, 3, 4), (1, 2, 3, 1, 2, 3), (1, 2, 1, 2, 1, 3)]
)
def test_any_of_the_files_of_a_clock_that_was_ahead_count(chain, check, days):
    for day in days:
        chain.sign(day * DAY, 2)
    for count in range(1, 5):
        for chosen in combinations(chain.files(), count):
            word, out = check(days=chosen)
            assert word == "witnessed", (chosen, out)
    assert "in another day's file" in check(days=[day_of(DAY)])[1]


@pytest.mark.parametrize("days", [(1, 2, 1), (1, 2, 1, 2), (1, 4, 1, 4)])
def test_a_clock_note_excuses_no_line_from_the_middle_of_a_file(chain, check, days):
    for day in days:
        chain.sign(day * DAY, 3)
    for day in chain.files():
        for seq in [seq for seq in chain.days if chain.days[seq] == day][1:-1]:
            for chosen in (None, [day]):
                assert "were cut out" in check(without=[seq], days=chosen)[1], (seq, chosen)


def test_a_clock_note_does_not_excuse_the_first_line_of_the_next_day(chain, check):
    for day in (1, 2, 1):
        chain.sign(day * DAY, 3)
    assert "seq=4 to 4 were cut out" in check(without=[4])[1]


@pytest.mark.parametrize("missing", [[0, 1], [3, 2], [1, 5], [True, 2], [1.5, 2], [1], "12", None])
def test_a_note_names_a_range_of_earlier_lines(missing):
    note = gap("https://registry.example", 1, 4, "lost") | {"seq": 5}
    assert (missing_in(note), missing_in(note | {"missing": missing})) == ((1, 4), None)
