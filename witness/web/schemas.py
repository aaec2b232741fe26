"""The JSON Schemas of what the routes take and give, for the OpenAPI description."""

from witness.core.findings import Kind, Level
from witness.core.jsontext import Json
from witness.evidence.file import FORMAT
from witness.report.health import Concern
from witness.store.views import Agreement


def ref(name: str) -> Json:
    return {"$ref": f"#/components/schemas/{name}"}


def listed(item: Json) -> Json:
    return {"type": "array", "items": item}


def record(required: Json, optional: Json | None = None) -> Json:
    """Later releases may add fields, so none is forbidden."""
    return {"type": "object", "required": list(required), "properties": required | (optional or {})}


def one_of(*words: str) -> Json:
    return {"type": "string", "enum": [str(word) for word in words]}


def _or_null(schema: Json) -> Json:
    return schema | {"type": [schema["type"], "null"]}


def _said(schema: Json, description: str) -> Json:
    return schema | {"description": description}


TEXT: Json = {"type": "string"}
FLAG: Json = {"type": "boolean"}
COUNT: Json = {"type": "integer", "minimum": 0}
HASH: Json = {"type": "string", "pattern": "^[0-9a-f]{64}$"}
KEY: Json = {"type": "string", "pattern": "^[A-Za-z0-9_-]{43}$", "description": "Ed25519, in base64url"}

_TIME: Json = {"type": "string", "format": "date-time"}
_MILLISECONDS = _said(COUNT, "Milliseconds since the epoch")
_PROOF = listed(HASH) | {"maxItems": 64}
_COUNTS: Json = {"type": "object", "additionalProperties": COUNT}
_NAMES = {
    "registry": _said(_or_null(TEXT), "The registry's origin; null for a C2SP log"),
    "log": _said(TEXT, "The log's name at the registry, or a C2SP log's origin"),
}
_COMPARISON = {
    "agreement": one_of(*Agreement),
    "why_not": _said(_or_null(TEXT), "Why it is not compared"),
    "lag_seconds": _said(_or_null(COUNT), "The age of the oldest newer head that it has not signed"),
}

_HEAD = {
    "oneOf": [
        record(
            {"registry": TEXT, "log": TEXT, "tree_size": COUNT, "root": HASH}
            | {"created_at": _MILLISECONDS, "sig": TEXT}
        ),
        record({"note": _said(TEXT, "A C2SP signed note")}),
    ]
}

_EVIDENCE = {
    "oneOf": [
        record(
            {
                "format": one_of(FORMAT),
                "kind": one_of(Kind.SPLIT_VIEW),
                "smaller": ref("Head"),
                "larger": ref("Head"),
                "prefix_root": _said(HASH, "The larger tree's root at the smaller size"),
                "proof": _PROOF,
            }
        ),
        record(
            {
                "format": one_of(FORMAT),
                "kind": one_of(Kind.CHAIN_BROKEN),
                "head": ref("Head"),
                "leaf_index": COUNT,
                "row": {"type": "object"},
                "proof": _PROOF,
                "previous": HASH,
                "previous_proof": _PROOF,
            },
            {"row_id": _or_null(COUNT)},
        ),
    ]
}

_ENTRY = record({"index": COUNT, "leaf_hash": HASH, "who": _or_null(TEXT), "text": TEXT})
_CHANGES = ("dropped", "changed", "reordered", "added")
_BRANCH = {"name": TEXT, "ours": FLAG, "tree_size": COUNT, "root": HASH, "entry_count": COUNT}
_EXPLANATION = record(
    {
        "common": _said(_or_null(COUNT), "How many leading entries the branches share"),
        "common_at_least": COUNT,
        "common_at_most": COUNT,
        "compared": FLAG,
        "complete": FLAG,
        "summary": TEXT,
        "counts": _or_null(record(dict.fromkeys(_CHANGES, COUNT))),
        "changes": listed(
            record({"change": one_of(*_CHANGES), "before": _or_null(_ENTRY), "after": _or_null(_ENTRY)})
        ),
        "branches": listed(record(_BRANCH | {"entries": listed(_ENTRY)})),
        "proved": listed(TEXT),
        "not_proved": listed(TEXT),
    }
)

_INCIDENT = record(
    {
        "id": TEXT,
        "level": _said(one_of(*Level), "`ok` for a notice, which is never open"),
        "kind": one_of(*Kind),
        "registry": _said(_or_null(TEXT), "The origin of a registry or of a C2SP log"),
        "log": _or_null(TEXT),
        "subject": _said(_or_null(TEXT), "The peer, feed or publisher"),
        "detail": _said(TEXT, "It may quote a registry or a peer: treat it as text"),
        "opened_at": _TIME,
        "closed_at": _or_null(_TIME),
        "resolution": _or_null(TEXT),
        "repeats": COUNT,
        "covers_size": _said(
            _or_null(COUNT), "Of a resolved fork: the size up to which the resolution covers every head"
        ),
        "former_key": _said(FLAG, "Its evidence rests on a key that was given up, and halts nothing"),
        "evidence": listed(ref("Evidence")),
        "explanation": _said(
            _or_null(_EXPLANATION), "Of a fork. It quotes the log's entries: treat them as text"
        ),
    }
)

_LOG = record(
    _NAMES
    | {
        "tree_size": COUNT,
        "root": HASH,
        "grown_at": _TIME,
        "countersigned_at": _said(_or_null(_TIME), "Of our last line for it in a day file"),
        "verified_from": _said(_or_null(COUNT), "The size that this head was proved to extend"),
        "awaiting_first_growth": FLAG,
        "halted": FLAG,
        "retired": FLAG,
        "watched": _said(FLAG, "False once it has left the configuration"),
        "compared": record(
            {
                "others": _said(COUNT, "How many peers and feeds agree now"),
                "size": _said(_or_null(COUNT), "Up to which all of them agree"),
                "furthest_size": _said(_or_null(COUNT), "Up to which any agrees"),
                "furthest_others": _said(COUNT, "How many agree up to that"),
            }
        ),
    },
    {"mirror": record({"size": COUNT, "trouble": _or_null(TEXT), "lost": _or_null(TEXT)})},
)

_PEER = record(
    {
        "kind": one_of("peer", "discovered", "feed"),
        "name": TEXT,
        "key": _or_null(KEY),
        "url": _or_null(TEXT),
        "optional": FLAG,
        "heard_at": _or_null(_TIME),
        "notice": _said(_or_null(TEXT), "News that is no fault, such as a rotation that was followed"),
        "trouble": _or_null(TEXT),
        **_COMPARISON,
        "logs": listed(record(_NAMES | {"tree_size": _or_null(COUNT)} | _COMPARISON)),
    },
    {
        "lines": COUNT,
        "unused_lines": COUNT,
        "catching_up": _said(
            _or_null(record({"lines": COUNT, "percent": _or_null(COUNT)})),
            "How much of a feed has been read, while that is not all",
        ),
    },
)

_STATUS = record(
    {
        "public_key": KEY,
        "level": _said(one_of(*Level), "The worst of the open incidents and the concerns"),
        "health": record(
            {
                "tone": _said(one_of(*Level, "unchecked"), "The level, or `unchecked` for ok with a concern"),
                "headline": TEXT,
                "meaning": TEXT,
                "concerns": listed(
                    record(
                        {"kind": one_of(*Concern), "level": one_of(Level.OK, Level.OUTAGE), "detail": TEXT}
                    )
                ),
            }
        ),
        "name": TEXT,
        "version": TEXT,
        "at": _TIME,
        "watch_only": FLAG,
        "signing": record({"fence": {"enum": ["open", "provisional", "stopped"]}, "why": _or_null(TEXT)}),
        "registries": listed(
            record(
                {
                    "origin": TEXT,
                    "key": KEY,
                    "polled_at": _or_null(_TIME),
                    "overdue": FLAG,
                    "held_lines": COUNT,
                    "lost_lines": _said(listed(listed(COUNT)), "First and last seq of each gap"),
                }
            )
        ),
        "log_count": COUNT,
        "watched_count": _said(COUNT, "Of those, the ones that are still in the configuration"),
        "uncompared_count": _said(COUNT, "Of those, the ones that are compared with nobody"),
        "logs": listed(ref("Log")),
        "peers": listed(ref("Peer")),
        "incident_count": COUNT,
        "incident_kinds": _said(_COUNTS, "All open incidents, by kind"),
        "incidents": _said(listed(ref("Incident")), "Open ones, gravest first"),
        "open_questions": COUNT,
        "alerts_owed": _said(_COUNTS, "By channel"),
        "watches": listed(
            record(
                _NAMES
                | {"watches": COUNT, "unread": COUNT, "trouble": _or_null(TEXT)}
                | {"read_up_to": _said(_or_null(COUNT), "The first new entry that is not read yet")}
            )
        ),
    }
)

_LINE = record(
    {
        "type": one_of("witness-countersignature", "witness-finding"),
        "registry": TEXT,
        "status": _said(TEXT, "Only `countersigned` vouches for a head"),
        "at": _TIME,
        "seq": COUNT,
        "prev": _said(HASH, "The SHA-256 of the line before"),
        "from_root": _or_null(HASH),
        "witness_public_key": KEY,
        "line_sig": TEXT,
    },
    dict.fromkeys(("log", "registry_sig", "witness_sig", "consistency", "note"), TEXT)
    | dict.fromkeys(("level", "kind", "incident", "detail"), TEXT)
    | {"tree_size": COUNT, "root": HASH, "created_at": _MILLISECONDS, "offered": {"type": "object"}},
)

_MESSAGE = record(
    {
        "format": TEXT,
        "to": _said(TEXT, "The recipient's key"),
        "time": _MILLISECONDS,
        "have": _said(_COUNTS, "How far the sender has read each of the recipient's streams"),
        "pages": {
            "type": "object",
            "description": "By stream: evidence, heads, questions and lines",
            "additionalProperties": record(
                {"after": COUNT, "upto": COUNT}, {"items": listed({}), "more": FLAG}
            ),
        },
    },
    {"re": _said(HASH, "In an answer: the request's SHA-256"), "remind": FLAG, "reminder": listed(TEXT)},
)

SCHEMAS: Json = {
    "Error": record({"error": TEXT}),
    "Health": record({"ready": FLAG, "failing": listed(TEXT)}),
    "Status": _STATUS,
    "Log": _LOG,
    "Peer": _PEER,
    "Incident": _INCIDENT,
    "Head": _HEAD,
    "Evidence": _EVIDENCE,
    "Line": _LINE,
    "Message": _MESSAGE,
}
