"""A status snapshot, for a terminal."""

from collections import defaultdict

from witness.cli._output import say, say_json, say_table
from witness.core.findings import Kind, Level
from witness.core.jsontext import Json
from witness.core.wording import counted
from witness.incidents.summaries import FEWEST
from witness.incidents.wording import about, causes, some
from witness.report.wording import compared
from witness.system.clock import read_iso, span

_PEERS_LISTED = 10  # with one result; more are summed up


def ago(time: str | None, now: str) -> str:
    if time is None:
        return "never"
    seconds = (read_iso(now, "now") - read_iso(time, "a time")) // 1000
    return f"{span(seconds)} ago" if seconds > 0 else "just now"


def seqs(stretches: list[list[int]]) -> str:
    return "seq " + ", ".join(
        f"{first} to {last}" if first < last else str(first) for first, last in stretches
    )


def report(snapshot: Json, as_json: bool) -> int:
    """Print it, and give the exit code of its level."""
    if as_json:
        say_json(snapshot)
    else:
        _print(snapshot)
    return Level(snapshot["level"]).exit_code


def say_verdict(snapshot: Json) -> None:
    level, health = snapshot["level"], snapshot["health"]
    headline, tone = health["headline"].lower(), health["tone"]
    if tone == "unchecked":
        say(f"ok, but {headline}. {health['meaning']}", bold=True)
    else:
        named = "" if headline == level else f"{headline}. "
        say(f"{level}: {named}{health['meaning']}", level=level, bold=True)
    for concern in health["concerns"]:
        stopped = "This node has stopped signing and publishing. " * (concern["kind"] == "signing-stopped")
        say(f"{stopped}{concern['detail']}.", level="outage" if concern["level"] != "ok" else None)


def _print(snapshot: Json) -> None:
    now = snapshot["at"]
    logs = [log for log in snapshot["logs"] if log["watched"]]
    say_verdict(snapshot)
    if snapshot["watch_only"]:
        say("This node only watches: it countersigns nothing.")
    for registry in snapshot["registries"]:
        say()
        say(f"{registry['origin']}, last answered {ago(registry['polled_at'], now)}")
        _print_logs([log for log in logs if log["registry"] == registry["origin"]], now)
        if held := registry["held_lines"]:
            say(f"  Lines that wait for the publisher, and have not left: {held:,}")
        if lost := registry["lost_lines"]:
            say(f"  Lines lost for good, as a signed note in the day files says: {seqs(lost)}")
    if others := [log for log in logs if log["registry"] is None]:
        say()
        say("C2SP logs")
        _print_logs(others, now)
    if (more := snapshot["watched_count"] - len(logs)) > 0:
        say(f"  and {more:,} more")
    if left := snapshot["log_count"] - snapshot["watched_count"]:
        say()
        say(f"Logs that have left the configuration, and are no longer watched: {left:,}")
    say()
    if snapshot["peers"]:
        _print_peers(snapshot["peers"], now)
    else:
        say("No peers: a history shown only to others would go unnoticed here.")
    _print_watches(snapshot)
    _print_incidents(snapshot)
    for channel, count in snapshot["alerts_owed"].items():
        say(f"Alerts not yet delivered to {channel}: {count}")


def _print_incidents(snapshot: Json) -> None:
    now, why = snapshot["at"], snapshot["signing"]["why"]
    for kind, count in snapshot["incident_kinds"].items():
        listed, level = [i for i in snapshot["incidents"] if i["kind"] == kind], Kind(kind).level
        if count > len(listed) or (count >= FEWEST and level is not Level.DIVERGED):
            say()
            since = f", the first opened {ago(listed[0]['opened_at'], now)}" if listed else ""
            say(f"{level} {kind}: {counted(count, 'incident')}{since}", level=level)
            for cause in causes(listed):
                say(f"  {cause}")
            say("  All of them: witness incidents")
            continue
        for incident in listed:
            say()
            heading = f"{level} {kind}: {about(incident) or 'this node'}"
            say(f"{heading}, opened {ago(incident['opened_at'], now)}", level=level)
            if incident["detail"] != why:
                say(f"  {incident['detail']}")
            say(f"  More: witness incidents show {incident['id']}")


def _print_peers(peers: list[Json], now: str) -> None:
    alike = defaultdict(list)
    for peer in peers:
        alike[peer["agreement"]].append(peer["name"])
    many = {agreement: names for agreement, names in alike.items() if len(names) > _PEERS_LISTED}
    listed = [peer for peer in peers if peer["agreement"] not in many]
    if listed:
        rows = [(peer["name"], ago(peer["heard_at"], now), _comparison(peer)) for peer in listed]
        say_table(("PEER", "HEARD", "COMPARISON"), rows)
    for agreement, names in many.items():
        say(f"{len(names):,} peers and feeds, {agreement}: {some(names)}. Each of them: witness peers")


def _print_watches(snapshot: Json) -> None:
    if rows := [
        (
            row["log"],
            row["watches"],
            "not begun" if row["read_up_to"] is None else row["read_up_to"],
            row["unread"],
        )
        for row in snapshot["watches"]
    ]:
        say()
        say_table(("WATCHED LOG", "WATCHES", "READ UP TO", "UNREAD"), rows)
    for match in snapshot.get("recent_matches", ()):
        say(f"  {match['kind']} {match['id']}, {ago(match['found_at'], snapshot['at'])}: {match['topic']}")


def _comparison(peer: Json) -> str:
    why_not = peer["agreement"] == "not compared" and (peer["trouble"] or peer["why_not"])
    return f"{peer['agreement']}: {why_not}" if why_not else str(peer["agreement"])


def _print_logs(logs: list[Json], now: str) -> None:
    if logs:
        rows = [
            (g["log"], g["tree_size"], g["root"][:12], ago(g["grown_at"], now), compared(g), _state(g))
            for g in logs
        ]
        say_table(("LOG", "SIZE", "ROOT", "GREW", "COMPARED", "STATE"), rows, "  ")
    for log in logs:
        if log.get("mirror", {}).get("trouble"):
            say(f"  No mirror of {log['log']} ({log['mirror']['trouble']}): {log['mirror']['lost']}.")


def _state(log: Json) -> str:
    if log["retired"] or log["halted"]:
        return "retired" if log["retired"] else "halted"
    if log["awaiting_first_growth"]:
        return "first observation; waiting for its first growth"
    return f"verified from {log['verified_from']}"
