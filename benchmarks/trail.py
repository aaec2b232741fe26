"""Recording and verifying a trail: `python -m benchmarks.trail [EVENTS [RELEASE]]`.

The commands run as real processes, start-up included. A million events take about 1 GB in the
temporary folder. With RELEASE, a folder that holds an earlier release's source, it only compares
`trail record` with that, in CPU time, and fails below two thirds of its rate on the events
that the other figures use. Each field costs a hash, so it also shows payloads of other shapes.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

BATCH = 1000


def run(*arguments, stdin=None):
    """Seconds, peak MiB and output of one `witness trail` command."""
    start = time.perf_counter()
    command = [sys.executable, "-m", "witness", "trail", *map(str, arguments)]
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        out, err = process.stdout.read(), process.stderr.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed: {(out + err).decode()}")
    return time.perf_counter() - start, usage.ru_maxrss / (1 << (20 if sys.platform == "darwin" else 10)), out


def show(what, count, seconds, peak=None):
    memory = f"  peak {peak:5.1f} MiB" if peak else ""
    print(
        f"{what:<28}{count:>10,} events  {seconds:6.2f} s  {count / seconds:>8,.0f} events/s{memory}",
        flush=True,
    )


def arguments_of(number):
    return {"query": f"tide tables for harbour {number}", "limit": 10}


def memory(scratch, folder, count):
    """Every event so far led to this write."""
    (notes := scratch / "notes.md").write_text("six")
    write = {"kind": "memory_write", "actor": "agent", "parents": [count - 1], "payload": {"content": "six"}}
    (source := scratch / "write.jsonl").write_text(json.dumps(write))
    with source.open() as stdin:
        run("record", folder, "--quiet", stdin=stdin)
    seconds, peak, out = run("memory", folder, notes, "--allow-unanchored")
    show(f"memory, printing {len(out) // 1000} KB", count, seconds, peak)


def write_input(scratch, count, arguments):
    with (source := scratch / "input.jsonl").open("w") as file:
        for number in range(count):
            payload = {"tool": "search", "arguments": arguments(number)}
            event = {"kind": "tool_call", "actor": "agent", "parents": [-1][:number], "payload": payload}
            file.write(json.dumps(event) + "\n")
    return source


def commands(scratch, count):
    folder, source = scratch / f"trail-{count}", write_input(scratch, count, arguments_of)
    run("init", folder)
    with source.open() as stdin:
        show("record", count, *run("record", folder, "--quiet", stdin=stdin)[:2])
    source.unlink()
    seconds, peak, out = run("verify", folder, "--allow-unanchored", "--json")
    show("verify", json.loads(out)["events"], seconds, peak)
    memory(scratch, folder, count)
    show("redact every payload", count, *run("redact", folder, f"0-{count - 1}")[:2])
    seconds, peak, out = run("verify", folder, "--allow-unanchored", "--json")
    show("verify, redacted", json.loads(out)["redacted"], seconds, peak)


def api(scratch, size, batches):
    # Imported last, because a child's peak memory starts from its parent's.
    from witness.trail import Entry, ToolCall, Trail

    trail = Trail.create(scratch / f"api-{size}")
    start = time.perf_counter()
    for _ in range(batches):
        last = trail.record_many(Entry(ToolCall("search", arguments_of(n)), "agent") for n in range(size))
    show(f"API, {size:,} a batch", last.stop, time.perf_counter() - start)


def many_fields(number):
    rows = [{"port": f"harbour {row}", "height": number / 7, "at": "06:12", "id": row} for row in range(6)]
    return {"query": f"tide tables for harbour {number}", "rows": rows}


def long_text(number):
    return {"query": f"tide tables for harbour {number}, " * 100}


def cpu_seconds(tree, folder, source):
    """Of one `trail record`, by the code in `tree`."""
    options = {
        "cwd": tree,
        "env": os.environ | {"PYTHONPATH": str(tree)},
        "check": True,
        "capture_output": True,
    }
    command = [sys.executable, "-m", "witness", "trail"]
    subprocess.run([*command, "init", folder], **options)
    before = os.times()
    with source.open() as stdin:
        subprocess.run([*command, "record", folder, "--quiet"], stdin=stdin, **options)
    after = os.times()
    shutil.rmtree(folder)
    return after.children_user + after.children_system - before.children_user - before.children_system


API = """
import sys, time
from witness.trail import Entry, ToolCall, Trail

trail, times = Trail.create(sys.argv[1]), []
for _ in range(int(sys.argv[2])):
    start = time.process_time()
    calls = (ToolCall("search", {"query": f"tide tables for harbour {n}", "limit": 10}) for n in range(1000))
    trail.record_many(Entry(call, "agent") for call in calls)
    times.append(time.process_time() - start)
print(min(times) * len(times))
"""


def api_seconds(tree, folder, count):
    """Of `record_many` in batches of 1,000, by the code in `tree`, at the pace of the quickest batch."""
    command, env = [sys.executable, "-c", API, folder, str(count // BATCH)], {"PYTHONPATH": str(tree)}
    done = subprocess.run(command, cwd=tree, env=os.environ | env, check=True, capture_output=True)
    shutil.rmtree(folder)
    return float(done.stdout)


def side_by_side(scratch, count, release):
    """The first of the ratios. Each rate is the best of three runs, taken in turns."""
    ratios, trees = [], (release, Path(__file__).parents[1])
    for name, arguments, events in (
        ("3 fields", arguments_of, count),
        ("3 KB of text", long_text, count // 4),
        ("26 fields", many_fields, count // 4),
    ):
        source = write_input(scratch, events, arguments)
        runs = [[cpu_seconds(tree, scratch / "compared", source) for tree in trees] for _ in range(3)]
        then, now = map(min, zip(*runs, strict=True))
        ratios.append(then / now)
        print(
            f"record, {name:<14}{events / then:>8,.0f} then, {events / now:>8,.0f} now, a CPU second: {then / now:.2f}"
        )
    runs = [[api_seconds(tree, scratch / "compared", count) for tree in trees] for _ in range(3)]
    then, now = map(min, zip(*runs, strict=True))
    print(
        f"API, 1,000 a batch    {count / then:>8,.0f} then, {count / now:>8,.0f} now, a CPU second: {then / now:.2f}"
    )
    return ratios[0]


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        os.environ["WITNESS_TRAIL_KEYS"] = str(Path(scratch, "keys"))
        if len(sys.argv) > 2:
            sys.exit(side_by_side(Path(scratch), count, Path(sys.argv[2]).resolve()) < 2 / 3)
        commands(Path(scratch), max(count // 100, 1))
        commands(Path(scratch), count)
        for size, batches in ((BATCH, 100), (100, 200), (1, 1000)):
            api(Path(scratch), size, batches)


if __name__ == "__main__":
    main()
