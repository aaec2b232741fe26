"""Recording and verifying a trail: `python -m benchmarks.trail [EVENTS]`.

The commands run as real processes, start-up included. A million events take about 1 GB in the
temporary folder.
"""

import json
import os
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


def commands(scratch, count):
    folder, source = scratch / f"trail-{count}", scratch / "input.jsonl"
    with source.open("w") as file:
        for number in range(count):
            payload = {"tool": "search", "arguments": arguments_of(number)}
            event = {"kind": "tool_call", "actor": "agent", "parents": [-1][:number], "payload": payload}
            file.write(json.dumps(event) + "\n")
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


def main():
    count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
    with tempfile.TemporaryDirectory() as scratch:
        commands(Path(scratch), max(count // 100, 1))
        commands(Path(scratch), count)
        for size, batches in ((BATCH, 100), (100, 200), (1, 1000)):
            api(Path(scratch), size, batches)


if __name__ == "__main__":
    main()
