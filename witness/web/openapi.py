"""`/openapi.json`: the description of every route."""

from aiohttp import web

from gossip import messages
from witness import __version__
from witness.c2sp.protocol import SIZE_TYPE
from witness.core.jsontext import Json
from witness.report.status import MAX_LOGS
from witness.web.schemas import COUNT, FLAG, HASH, KEY, SCHEMAS, TEXT, listed, one_of, record, ref
from witness.web.site import json_answer
from witness.web.subscriptions import MAX_PAGE, PAGE

routes = web.RouteTableDef()

_JSON, _PLAIN = "application/json", "text/plain"


def _answer(description: str, schema: Json, media: str = _JSON) -> Json:
    return {"description": description, "content": {media: {"schema": schema}}}


def _refusal(description: str) -> Json:
    return _answer(description, ref("Error"))


def _parameter(place: str, name: str, schema: Json, description: str, *, required: bool = False) -> Json:
    return {"in": place, "name": name, "schema": schema, "description": description, "required": required}


def _operation(name: str, summary: str, answers: dict[int, Json], *parameters: Json, **more: object) -> Json:
    responses = {str(status): answers[status] for status in sorted(answers)}
    return {"operationId": name, "summary": summary, "parameters": parameters, "responses": responses, **more}


def _body(schema: Json, media: str = _JSON) -> Json:
    return {"required": True, "content": {media: {"schema": schema}}}


_NO_STORE = {503: _refusal("The witness cannot use its store or its key")}
_READ = _NO_STORE | {429: _refusal("Too many requests; see Retry-After")}
_POSTED = _READ | {
    400: _refusal("It is malformed, or does not verify under a pinned key"),
    408: _refusal("The body did not arrive in time"),
    413: _refusal("The body is too large"),
    415: _refusal("The body is compressed"),
}
_MALFORMED = {400: _refusal("A parameter is malformed")}
_SIGNED_BY = {
    messages.KEY_HEADER: (KEY, "The sender's key"),
    messages.SIGNATURE_HEADER: (TEXT, "Its signature"),
}

_GET = {
    "/": _operation("getPage", "The status page", _READ | {200: _answer("The page", TEXT, "text/html")}),
    "/about": _operation(
        "getAbout",
        "The witness's keys, URLs and log lists, for a log's operator",
        _READ | {200: _answer("The page", TEXT, "text/html"), 404: _refusal("The operator has set up none")},
    ),
    "/healthz": _operation(
        "getHealth",
        "Whether the node can do its work. A registry's faults do not make it unhealthy",
        {
            200: _answer("It is ready", ref("Health")),
            503: _answer("It is starting, or its work fails", {"anyOf": [ref("Health"), ref("Error")]}),
        },
    ),
    "/metrics": _operation(
        "getMetrics", "Prometheus metrics", _READ | {200: _answer("Metrics", TEXT, _PLAIN)}
    ),
    "/openapi.json": _operation(
        "getDescription", "This description", {200: _answer("OpenAPI 3.1", {"type": "object"})}
    ),
    "/v1/status": _operation(
        "getStatus",
        "The verdict, the logs, the peers and the open incidents",
        _READ | _MALFORMED | {200: _answer(f"With at most {MAX_LOGS} logs", ref("Status"))},
        _parameter("query", "offset", COUNT, "How many logs to skip"),
    ),
    "/v1/evidence": _operation(
        "getEvidence",
        "The evidence that this node holds, of resolved incidents too",
        _READ | {200: _answer("Oldest first", record({"evidence": listed(ref("Evidence"))}))},
    ),
    "/v1/countersignatures": _operation(
        "getCountersignatures",
        "Day-file lines after a cursor, as a page or as server-sent events",
        _READ
        | _MALFORMED
        | {
            200: {
                "description": "A page; or, as Accept asks, events with a cursor as id and a Line as data",
                "content": {
                    _JSON: {"schema": record({"lines": listed(ref("Line")), "cursor": TEXT, "more": FLAG})},
                    "text/event-stream": {"schema": TEXT},
                },
            },
            404: _refusal("There is no such registry"),
        },
        _parameter(
            "query",
            "after",
            TEXT | {"default": "0"},
            "The cursor of the last answer, like host:12, or latest",
        ),
        _parameter("query", "log", TEXT, "With tree_size: only the lines on that head"),
        _parameter("query", "tree_size", COUNT, "With log"),
        _parameter("query", "limit", COUNT | {"minimum": 1, "maximum": MAX_PAGE, "default": PAGE}, "Lines"),
        _parameter("query", "registry", TEXT, "Only the lines of this origin"),
        _parameter("header", "Last-Event-ID", TEXT, "A cursor, which goes before `after`"),
    ),
    "/public/{path}": _operation(
        "getPublished",
        "The published files. Range and conditional requests work",
        {
            200: {"description": "The file, or a folder's listing", "content": {"*/*": {}}},
            206: {"description": "Part of the file", "content": {"*/*": {}}},
            304: {"description": "It has not changed"},
            404: _refusal("There is no such file"),
            416: {"description": "The range is past the end"},
            503: _refusal("They hold signatures that the publishers have not taken yet; see Retry-After"),
        },
        _parameter("path", "path", TEXT, "Within public_dir; it may hold slashes", required=True),
    ),
    "/{origin_hash}/checkpoint": _operation(
        "getCheckpoint",
        "The newest checkpoint that this witness cosigned (c2sp.org/tlog-witness)",
        _NO_STORE | {200: _answer("A signed note", TEXT, _PLAIN), 404: _refusal("It has cosigned none")},
        _parameter("path", "origin_hash", HASH, "The SHA-256 of the log's origin", required=True),
    ),
}

_POST = {
    "/v1/heads": _operation(
        "submitHead",
        "Compare a head that you were shown. It is never countersigned",
        _POSTED
        | {
            200: _answer("It is compared", record({"result": one_of("agrees", "differs")})),
            202: _answer("It verifies, and waits to be compared", record({"result": one_of("not compared")})),
        },
        requestBody=_body(ref("Head")),
    ),
    "/v1/evidence": _operation(
        "submitEvidence",
        "Hand in evidence of misbehaviour",
        _POSTED
        | {
            200: _answer(
                "It holds", record({"result": one_of("diverged", "resolved", "former key"), "proves": TEXT})
            ),
            202: _answer(
                "It holds, and waits to be compared with a resolution",
                record({"result": one_of("not compared"), "proves": TEXT}),
            ),
        },
        requestBody=_body(ref("Evidence")),
    ),
    messages.ROUTE: _operation(
        "exchange",
        "The peer exchange: signed heads and evidence, both ways",
        _POSTED
        | {
            200: _answer("The other half", ref("Message"))
            | {
                "headers": {
                    name: {"schema": kind, "description": text} for name, (kind, text) in _SIGNED_BY.items()
                }
            }
        },
        *(_parameter("header", name, *about, required=True) for name, about in _SIGNED_BY.items()),
        requestBody=_body(ref("Message")),
    ),
    "/sign-subtree": _operation(
        "signSubtree",
        "Ask for a cosignature of a subtree of a checkpoint that we cosigned (c2sp.org/tlog-witness)",
        _POSTED
        | {
            200: _answer("The ML-DSA-44 cosignature line", TEXT, _PLAIN),
            400: _refusal("It is malformed, or the range is no subtree of the checkpoint"),
            403: _refusal("The checkpoint lacks our cosignature, or we hold no record of it"),
            404: _refusal("The log is unknown, or this witness makes no ML-DSA-44 cosignatures"),
            422: _refusal("The proof fails, or the log is halted or retired"),
            503: _refusal("The witness is starting, is not signing, or cannot use its store or its key"),
        },
        requestBody=_body(TEXT, _PLAIN),
    ),
    "/add-checkpoint": _operation(
        "addCheckpoint",
        "Ask for cosignatures of a checkpoint (c2sp.org/tlog-witness)",
        _POSTED
        | {
            200: _answer("The cosignature lines", TEXT, _PLAIN),
            400: _refusal("It is malformed, or the old size is larger than the checkpoint's"),
            403: _refusal("No pinned key of the log signed it"),
            404: _refusal("The log is unknown"),
            409: _answer("The old size is not that of our last head, which this gives", TEXT, SIZE_TYPE),
            422: _refusal("It is not proved to extend our last head, or the log is halted or retired"),
            429: _refusal("The log has used its qpd; see Retry-After"),
            503: _refusal("The witness is starting, takes no pushes, or cannot use its store or its key"),
        },
        requestBody=_body(TEXT, _PLAIN),
    ),
}

DESCRIPTION: Json = {
    "openapi": "3.1.0",
    "info": {
        "title": "witness-node",
        "version": __version__,
        "description": "No route needs a password, since none can change a setting or end an incident.",
    },
    "servers": [{"url": "."}],  # wherever this was fetched from, under a proxy's prefix too
    "security": [],
    "paths": {
        path: {method: table[path] for method, table in (("get", _GET), ("post", _POST)) if path in table}
        for path in _GET | _POST
    },
    "components": {"schemas": SCHEMAS},
}


@routes.get("/openapi.json")
async def description(request: web.Request) -> web.Response:
    return json_answer(DESCRIPTION)
