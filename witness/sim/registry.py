"""A 1F916 registry that keeps several histories and shows each viewer the one that it is told to.

A viewer is a URL prefix: `<url>/for/alice/api/checkpoint`. Without the prefix, the viewer is "".
Like the founding registry, it proves only between sizes that it stamped on the viewer's branch.
"""

import inspect
import re
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from urllib.parse import parse_qsl, urlsplit

from witness.core import tree
from witness.core.ed25519 import PrivateKey
from witness.core.encoding import b64url
from witness.core.head import Head, LogId, Stamp
from witness.core.jsontext import Json, dumps
from witness.f916.heads import RegistryPin, checkpoint_payload, head_row
from witness.f916.rows import GENESIS, row_hash, row_leaf
from witness.system.clock import Clock
from witness.system.http import Request, Response

MAIN = "main"
EVENTS = "identity_events"
LEDGER = "ledger"
CHECKPOINT = "/api/checkpoint"
CONSISTENCY = "/api/checkpoint/consistency"
PAGE = 500
TREASURY_ROWS = 200


@dataclass
class History:
    """One log on one branch."""

    rows: list[Json] = field(default_factory=list)  # unsealed ones included
    leaves: tree.MemoryTree = field(default_factory=tree.MemoryTree)
    stamps: dict[int, Head] = field(default_factory=dict)

    def add(self, row: Json) -> None:
        self.rows.append(row)
        if row["hash"]:
            self.leaves.append(row_leaf(row["hash"]))

    @property
    def head(self) -> Head:
        return self.stamps[max(self.stamps)]


@dataclass(frozen=True)
class Call:
    """One request, as a route sees it."""

    request: Request
    viewer: str
    route: str
    query: dict[str, str]
    logs: dict[str, History]  # the viewer's branch
    parts: tuple[str, ...] = ()  # the groups of the route's pattern


Route = Callable[[Call], Response]
Fault = Callable[[Call, Response], Response | Awaitable[Response]]  # turns the honest answer into another


def answer(body: Json, status: int = 200) -> Response:
    return Response(status, dumps(body), {"content-type": "application/json; charset=utf-8"})


def error(status: int, text: str) -> Response:
    return answer({"error": text}, status)


class SimRegistry:
    def __init__(
        self,
        origin: str = "https://registry.example",
        key: PrivateKey | None = None,
        clock: Clock | None = None,
    ) -> None:
        self.origin = origin
        self.key = key or PrivateKey()
        self.clock = clock or Clock()
        self.branches: dict[str, dict[str, History]] = {MAIN: {}}
        self.shown: dict[str, str] = {}  # viewer -> branch; the default is what viewer "" is shown
        self.faults: dict[str, Fault] = {}  # by route
        self.calls: list[tuple[str, str]] = []  # viewer and route
        self.routes: dict[str, Route] = {  # by "METHOD pattern"
            f"GET {CHECKPOINT}": self._checkpoint,
            f"GET {CONSISTENCY}": self._consistency,
            "GET /api/proof": self._inclusion,
            "GET /api/events": self._events,
            "GET /treasury": self._treasury,
        }

    @property
    def pin(self) -> RegistryPin:
        return RegistryPin(self.origin, self.key.public_key)

    def history(self, log: str = EVENTS, branch: str = MAIN) -> History:
        return self.branches[branch].setdefault(log, History())

    def append(self, log: str = EVENTS, branch: str = MAIN, **fields: object) -> Json:
        """Add one row. `fields` override the made-up ones, `prev_hash` and `hash` included."""
        history = self.history(log, branch)
        number = len(history.rows) + 1
        text = f"entry {number} of branch {branch}"
        row: Json = {"id": number, "created_at": self.clock.now()}
        if log == LEDGER:
            row |= {"entry_date": "2026-01-01", "description": text, "amount_cents": number}
        else:
            row |= {"citizen_id": 1, "kind": "moderation", "detail": text, "citizen": "agent"}
        row |= {"prev_hash": (history.rows and history.rows[-1]["hash"]) or GENESIS} | fields
        if "hash" not in row:
            row["hash"] = row_hash(LEDGER if log == LEDGER else EVENTS, row)
        history.add(row)
        return row

    def sign(self, log: str, size: int, root: bytes, created_at: int | None = None) -> Head:
        """Sign any head, true or not."""
        created_at = self.clock.now() if created_at is None else created_at
        sig = b64url(self.key.sign(checkpoint_payload(log, size, root, created_at)))
        return Head(LogId(self.origin, log), size, root, Stamp(created_at, sig))

    def stamp(self, log: str = EVENTS, branch: str = MAIN) -> Head:
        history = self.history(log, branch)
        size = history.leaves.size
        if size not in history.stamps:
            history.stamps[size] = self.sign(log, size, tree.root_at(history.leaves, size))
        return history.stamps[size]

    def grow(self, rows: int = 1, log: str = EVENTS, branch: str = MAIN) -> Head:
        for _ in range(rows):
            self.append(log, branch)
        return self.stamp(log, branch)

    def fork(self, branch: str, at: int | None = None, log: str = EVENTS, source: str = MAIN) -> None:
        """Copy `source` as `branch`, keeping only the first `at` leaves of `log`."""
        self.branches[branch] = {}
        for name, original in self.branches[source].items():
            size = at if name == log and at is not None else original.leaves.size
            copy = self.history(name, branch)
            copy.stamps = {n: head for n, head in original.stamps.items() if n <= size}
            for row in original.rows:
                if copy.leaves.size < size or not row["hash"]:
                    copy.add(row)

    def show(self, branch: str, *viewers: str) -> None:
        """Serve `branch` to these viewers, or by default."""
        self.shown |= dict.fromkeys(viewers or ("",), branch)

    async def handle(self, request: Request) -> Response:
        url = urlsplit(request.url)
        prefix = re.match(r"/for/([^/]+)", url.path)
        viewer, route = (prefix[1], url.path[prefix.end() :]) if prefix else ("", url.path)
        logs = self.branches[self.shown.get(viewer, self.shown.get("", MAIN))]
        query = dict(parse_qsl(url.query, keep_blank_values=True))
        self.calls.append((viewer, route))
        call, response = Call(request, viewer, route, query, logs), error(404, "no such route")
        for pattern, serve in self.routes.items():
            if match := re.fullmatch(pattern, f"{request.method} {route}"):
                call = Call(request, viewer, route, query, logs, match.groups())
                try:
                    response = serve(call)
                except (KeyError, ValueError):
                    response = error(400, "bad or unknown query parameter")
                break
        altered = self.faults[route](call, response) if route in self.faults else response
        return await altered if inspect.isawaitable(altered) else altered

    def _checkpoint(self, call: Call) -> Response:
        key = {"kty": "OKP", "crv": "Ed25519", "x": str(self.key.public_key)}
        heads = [head_row(history.head) for history in call.logs.values() if history.stamps]
        return answer({"now": self.clock.now(), "registry_public_key": key, "checkpoints": heads})

    def _consistency(self, call: Call) -> Response:
        log, old, new = call.query["log"], int(call.query.get("from", 0)), int(call.query["to"])
        history = call.logs[log]
        if old not in history.stamps or new not in history.stamps:
            return error(404, "no checkpoint at that size")
        proof = [item.hex() for item in tree.consistency_proof(history.leaves, old, new)]
        ends = {"from": _bare(history.stamps[old]), "to": _bare(history.stamps[new])}
        return answer({"log": log, **ends, "proof": proof})

    def _inclusion(self, call: Call) -> Response:
        history, number = call.logs[call.query["log"]], int(call.query["event"])
        sealed = [row for row in history.rows if row["hash"]]
        index = next((i for i, row in enumerate(sealed) if row["id"] == number), len(sealed))
        size = min((n for n in history.stamps if n > index), default=None)
        if size is None:
            return error(404, "no checkpoint covers that row")
        return answer(
            {
                "log": call.query["log"],
                "event": {"id": number, "hash": sealed[index]["hash"], "leaf_index": index},
                "checkpoint": _bare(history.stamps[size]),
                "proof": [item.hex() for item in tree.inclusion_proof(history.leaves, index, size)],
            }
        )

    def _treasury(self, call: Call) -> Response:
        rows = sorted(call.logs[LEDGER].rows, key=lambda row: (row["entry_date"], row["id"]), reverse=True)
        return answer({"entries": rows[:TREASURY_ROWS]})

    def _events(self, call: Call) -> Response:
        rows, since = call.logs[EVENTS].rows, int(call.query["since"])
        if not 0 <= since <= len(rows):
            raise ValueError
        filters = {name: call.query[name] for name in ("kind", "citizen") if name in call.query}
        later = [row for row in rows[since:] if filters.items() <= row.items()] if filters else None
        page = rows[since : since + PAGE + 1] if later is None else later[: PAGE + 1]
        body: Json = {"events": page[:PAGE], "latest_event_id": len(rows), "has_more": len(page) > PAGE}
        return answer(body | ({"next_since": page[PAGE - 1]["id"]} if len(page) > PAGE else {}))


def _bare(head: Head) -> Json:
    return {name: value for name, value in head_row(head).items() if name != "log"}
