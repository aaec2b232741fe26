"""A long run says what failed, goes on past it, and leaves nothing behind."""

import os
import threading
from pathlib import Path

from tests.simulation import batches, soak


def troubled(seed, folder, **_):
    Path(folder, str(seed)).touch()
    if seed == 3:
        threading.Event().wait()
    if seed == 5:
        os._exit(9)
    return "Broken('One history')" if seed == 1 else None


def test_the_run_goes_on_past_a_seed_that_fails_hangs_or_dies(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(soak, "failure", troubled)
    monkeypatch.setattr(soak, "IN_MEMORY", tmp_path)
    assert soak.soak(range(8), quick=True, processes=1, limit=2) == 1
    lines = [line.partition(";")[0] for line in capsys.readouterr().out.splitlines()]
    assert lines == [
        "FAILED seed 1: Broken('One history')",
        "  replay: python -m tests.simulation.soak --seed 1",
        "FAILED seed 3: its process died, or it took more than 2 s",
        "  replay: python -m tests.simulation.soak --seed 3",
        "seeds 0-3 done",
        "FAILED seed 5: its process died, or it took more than 2 s",
        "  replay: python -m tests.simulation.soak --seed 5",
        "seeds 4-5 done",
        "seeds 6-7 done",
        "5 passed, 3 failed: [1, 3, 5]",
    ]
    assert not [*tmp_path.iterdir()]


def test_each_seed_is_played_once_and_no_process_plays_more_than_a_batch(tmp_path):
    seeds = range(7, 7 + 3 * batches.BATCH + 1)
    found = [
        *batches.results(lambda seed, _: (seed, os.getpid()), seeds, processes=2, limit=60, within=tmp_path)
    ]
    assert sorted(seed for seed, (played, _), _ in found if seed == played) == [*seeds]
    assert sorted(seed for *_, batch in found for seed in batch or ()) == [*seeds]
    assert len({process for _, (_, process), _ in found}) == 4
