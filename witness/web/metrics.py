"""`/metrics`, for Prometheus. No stranger chooses a label, and only the first logs have series of their own."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from aiohttp import web
from msgspec import UNSET

from witness.core.findings import Kind
from witness.intake.pushes import Pushes
from witness.report import status
from witness.report.health import Concern
from witness.store.store import Tx
from witness.store.views import Agreement
from witness.system.clock import read_iso
from witness.web.routes import PLAIN, READ, Answer, Routes
from witness.web.site import SITE, Site, admit

if TYPE_CHECKING:
    from prometheus_client import CollectorRegistry

routes = Routes()

_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_OF_A_LOG = ("registry", "log")
_PUSH_STATUSES = (200, 400, 403, 404, 409, 422, 429)

# Each is `witness_<name>`, with its help and its labels.
GAUGES: dict[str, tuple[str, Sequence[str]]] = {
    "build_info": ("Always 1.", ("version",)),
    "level": ("The level of `witness status`: 0 ok, 1 outage, 2 suspect, 3 diverged.", ()),
    "concern": ("1 for each concern in the verdict.", ("level", "kind")),
    "watch_only": ("1 if the node countersigns nothing.", ()),
    "incidents_open": ("Open incidents.", ("level", "kind")),
    "open_questions": ("Signed heads that are not yet linked to ours.", ()),
    "alerts_owed": ("Alerts not yet delivered.", ("channel",)),
    "registry_polled_timestamp_seconds": ("When it last answered a poll; 0 for never.", ("registry",)),
    "registry_poll_interval_seconds": ("Its configured poll interval.", ("registry",)),
    "logs": ("Configured logs of which a head has been accepted.", ()),
    "logs_uncompared": ("Those that are compared with nobody.", ()),
    "log_size": ("The size of our last head.", _OF_A_LOG),
    "log_grown_timestamp_seconds": ("When that head was accepted.", _OF_A_LOG),
    "log_countersigned_timestamp_seconds": ("Our last line for a log that should get one hourly.", _OF_A_LOG),
    "log_halted": ("1 while evidence stops us from signing.", _OF_A_LOG),
    "log_compared_size": ("The size up to which all who agree have been compared.", _OF_A_LOG),
    "log_compared_others": ("How many others agree.", _OF_A_LOG),
    "log_mirror_size": ("Leaves in our mirror.", _OF_A_LOG),
    "watch_unread_entries": ("Entries that the watches have yet to read.", ()),
    "peer_agreement": ("1 for the peer's or feed's present state.", ("peer", "agreement")),
    "peer_optional": ("1 for a feed whose silence pages nobody.", ("peer",)),
    "peer_heard_timestamp_seconds": ("When it was last heard; 0 for never.", ("peer",)),
    "peer_lag_seconds": ("The age of the oldest newer head that it has not signed.", ("peer",)),
}

Sample = tuple[str, Sequence[str], float]


@routes.get(
    "/metrics",
    "getMetrics",
    "Prometheus metrics",
    {**READ, 200: Answer("Metrics", {PLAIN: str})},
)
async def metrics(request: web.Request) -> web.Response:
    from prometheus_client import CollectorRegistry, Gauge, generate_latest

    site = request.app[SITE]
    ctx, process = site.ctx, site.process

    def read(tx: Tx) -> bytes:
        registry = CollectorRegistry()
        gauges = {name: Gauge(f"witness_{name}", *about, registry=registry) for name, about in GAUGES.items()}
        for name, labels, value in _samples(site, status.public_snapshot(ctx.config, tx, process)):
            (gauges[name].labels(*labels) if labels else gauges[name]).set(value)
        return generate_latest(registry)

    stored = await site.snapshots.get("metrics", ctx, read, lambda: admit(request, "read"))
    return web.Response(
        body=stored + generate_latest(_of_this_process(site)), headers={"Content-Type": _TYPE}
    )


def _samples(site: Site, found: status.Snapshot) -> Iterator[Sample]:
    yield "build_info", [found.version], 1
    yield "level", (), found.level.rank
    concerns = {concern.kind for concern in found.health.concerns}
    for concern in Concern:
        yield "concern", [concern.level, concern], concern in concerns
    yield "watch_only", (), found.watch_only
    for kind in Kind:
        yield "incidents_open", [kind.level, kind], found.incident_kinds.get(kind, 0)
    yield "open_questions", (), found.open_questions
    for channel in site.ctx.channels:
        if not channel.is_ping:
            yield "alerts_owed", [channel.name], found.alerts_owed.get(channel.name, 0)
    for registry in found.registries:
        yield "registry_polled_timestamp_seconds", [registry.origin], _seconds(registry.polled_at)
    polls = {str(section.origin): section.poll for section in site.ctx.config.registry}
    for origin, poll in polls.items():
        yield "registry_poll_interval_seconds", [origin], poll
    yield "logs", (), found.watched_count
    yield "logs_uncompared", (), found.uncompared_count
    for log in (log for log in found.logs if log.watched):
        labels = [log.registry or "", log.log]
        yield "log_size", labels, log.tree_size
        yield "log_grown_timestamp_seconds", labels, _seconds(log.grown_at)
        yield "log_halted", labels, log.halted
        yield "log_compared_size", labels, log.compared.size or 0
        yield "log_compared_others", labels, log.compared.others
        stopped = log.halted or log.retired or found.watch_only
        if log.countersigned_at and not stopped:
            yield "log_countersigned_timestamp_seconds", labels, _seconds(log.countersigned_at)
        if log.mirror is not UNSET:
            yield "log_mirror_size", labels, log.mirror.size
    yield "watch_unread_entries", (), sum(watched.unread for watched in found.watches)
    for peer in found.peers:
        for agreement in Agreement:
            yield "peer_agreement", [peer.name, agreement], peer.agreement == agreement
        yield "peer_optional", [peer.name], peer.optional
        yield "peer_heard_timestamp_seconds", [peer.name], _seconds(peer.heard_at)
        if peer.lag_seconds is not None:
            yield "peer_lag_seconds", [peer.name], peer.lag_seconds


def _seconds(time: str | None) -> float:
    return read_iso(time, "a time") / 1000 if time else 0


def _of_this_process(site: Site) -> "CollectorRegistry":
    from prometheus_client import CollectorRegistry, Counter, Gauge, ProcessCollector, disable_created_metrics

    disable_created_metrics()  # type: ignore[no-untyped-call]  # this counter is made anew for each answer
    registry, faults = CollectorRegistry(), site.ctx.workers.faults
    ready = Gauge("witness_ready", "1 if /healthz would answer 200.", registry=registry)
    ready.set(site.is_healthy)
    Gauge("witness_failing_jobs", "Jobs whose last run failed.", registry=registry).set(len(faults))
    pushes = Counter("witness_add_checkpoint", "Answers to add-checkpoint.", ["status"], registry=registry)
    for code in _PUSH_STATUSES:
        pushes.labels(code).inc(site.ctx.part(Pushes).answers[code])
    ProcessCollector(registry=registry)
    return registry
