"""`index.html` and `about.html` in `public_dir`: the pages, for a copy that no node serves.

The status page is rewritten only when it has news, or once a day, so that an idle node gives a publisher nothing to do.
The file itself says what it was made from, since a runner remembers nothing else.
"""

from hashlib import sha256
from pathlib import Path

import structlog

from witness.core.jsontext import Json, dumps
from witness.publish.folder import PublicFiles
from witness.report import overview
from witness.report.about import about
from witness.report.health import Process
from witness.runtime.context import Context
from witness.runtime.jobs import Cue, Job, Stage
from witness.store.store import Tx
from witness.system import files

logger = structlog.get_logger()

FILE, ABOUT_FILE = "index.html", "about.html"

_MARK = b'<meta name="witness-node-edition" content="'
_START = 1024  # the mark is within this many bytes
_OF_A_LOG = ("registry", "log", "tree_size", "root", "countersigned_at", "halted", "retired", "watched")


def jobs(ctx: Context) -> list[Job]:
    """Start these before the job that publishes: it then waits for the lock, and sends the new page too."""
    interval = max(30.0, len(ctx.pins.logs) / 500)
    return [Job("page", Stage.PUBLISH, interval, lambda: write(ctx), (Cue.LINES, Cue.INCIDENTS), local=True)]


async def write(ctx: Context) -> None:
    try:
        await _write(ctx, ctx.config.node.public_dir / FILE)
        await _write_about(ctx, ctx.config.node.public_dir / ABOUT_FILE)
    except OSError as error:  # whatever stops this stops the day files too, and that is an incident
        logger.warning("cannot write the status page", cause=files.cause(error))


async def _write(ctx: Context, path: Path) -> None:
    async with ctx.part(PublicFiles).exclusive():
        start, keys = _start_of(path), overview.keys(ctx)
        if start and _MARK not in start:  # the operator's own page
            return

        process = Process(serving=ctx.daemon or None, failing=ctx.workers.failing)

        def gather(tx: Tx) -> Json | None:
            found = overview.present(ctx, tx, process) | {"keys": keys, "has_about": bool(ctx.config.about)}
            edition = _edition(found, runner=ctx.config.node.publish_first)
            if _MARK + edition.encode() in start:
                return None
            return overview.with_history(ctx, tx, found) | {"edition": edition}

        if snapshot := await ctx.store.read(gather):
            await ctx.blocking(lambda: _save(path, snapshot, ctx.config.node.state_dir / "page"))


async def _write_about(ctx: Context, path: Path) -> None:
    """It holds no time, so it changes only with the configuration and the keys."""
    if not (found := about(ctx)) and not path.exists():
        return
    async with ctx.part(PublicFiles).exclusive():
        if (start := _start_of(path)) and _MARK not in start:
            return
        if found:
            await ctx.blocking(lambda: _save_about(path, found, ctx.config.node.state_dir / "page"))
        else:
            path.unlink(missing_ok=True)


def _start_of(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(_START)
    except OSError:
        return b""


def _edition(found: Json, *, runner: bool) -> str:
    """Differs when the page has news. How long ago somebody was heard from is none."""
    # A runner that read nothing new of a feed has compared nothing, which is no news either.
    of_a_peer = ("name", "key") if runner else ("name", "key", "agreement")
    concerns = [c["kind"] for c in found["health"]["concerns"] if c["level"] != "ok" or not runner]
    incidents = found["incidents"] + found["past_incidents"]
    news = [
        [found["level"], concerns, [] if runner else [log["compared"] for log in found["logs"]]],
        [found["at"][:10], found["has_about"]],
        [found[name] for name in ("version", "name", "watch_only", "keys", "log_count", "incident_kinds")],
        [[registry["origin"], registry["key"]] for registry in found["registries"]],
        [[log[name] for name in _OF_A_LOG] for log in found["logs"]],
        found["watches"],
        [[peer[name] for name in of_a_peer] for peer in found["peers"]],
        [[i["id"], i["closed_at"], len(i["evidence"])] for i in incidents],
    ]
    explained = [[i["id"], i["explanation"]["summary"]] for i in incidents if i["explanation"]]
    # Without explanations it is a prefix, so a store that has yet to work them out again leaves the page alone.
    return "".join(sha256(dumps(part)).hexdigest()[:32] for part in (news, explained) if part)


def _save(path: Path, snapshot: Json, compiled: Path) -> None:
    from witness.page import render

    path.parent.mkdir(parents=True, exist_ok=True)
    compiled.mkdir(mode=0o700, exist_ok=True)
    files.write_atomic(path, render(snapshot, compiled).encode())


def _save_about(path: Path, found: Json, compiled: Path) -> None:
    from witness.page import render_about

    compiled.mkdir(mode=0o700, exist_ok=True)
    page = render_about(found, compiled, saved=True).encode()
    if not path.exists() or path.read_bytes() != page:
        files.sweep_drafts(path.parent, path.name)
        files.write_atomic(path, page)
