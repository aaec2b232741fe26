"""The description, against the application and against a running node."""

import asyncio
import json
from pathlib import Path

import msgspec
import pytest
from jsonschema import Draft202012Validator
from openapi_spec_validator import validate

from tests.sim.tlog import SimLog
from tests.support.command import wait_for
from tests.support.gossip import message
from tests.support.subtrees import subtree_request
from tests.support.witnesses import http
from witness.c2sp.checkpoint import origin_hash
from witness.core.ed25519 import PrivateKey
from witness.core.findings import Kind
from witness.core.head import LogId
from witness.evidence.pins import head_json
from witness.f916 import lines
from witness.publish.shapes import Line
from witness.sim.registry import LEDGER
from witness.system.clock import Clock
from witness.web.app import application
from witness.web.openapi import document
from witness.web.routes import JSON, OPERATIONS, Answer, Operation
from witness.web.site import Error, Site


def operations(description):
    return {(method.upper(), path) for path, item in description["paths"].items() for method in item}


def closed(schema):
    """With every field that is not described forbidden."""
    if isinstance(schema, list):
        return [*map(closed, schema)]
    if not isinstance(schema, dict):
        return schema
    shut = {"additionalProperties": False} if "properties" in schema else {}
    return {name: closed(value) for name, value in schema.items()} | shut


class Checker:
    def __init__(self, node):
        self.url, self.description = node.url, closed(node.get("/openapi.json"))
        self.worked = set()

    def __call__(self, status, template, route=None, body=None, headers=None):
        method = "GET" if body is None else "POST"
        operation = self.description["paths"][template][method.lower()]
        answer = http(self.url + (route or template), body, headers)
        assert answer.status == status, answer
        content, media = operation["responses"][str(status)]["content"], answer.headers["content-type"]
        if status < 300:
            self.worked.add((method, template))
            if isinstance(body, dict):
                self.validate(body, operation["requestBody"]["content"]["application/json"])
        if "*/*" not in content:
            value = json.loads(answer.body) if media == "application/json" else answer.body.decode()
            self.validate(value, content[media.partition(";")[0]])
            return value
        return answer.body

    def validate(self, value, content):
        Draft202012Validator(content["schema"] | {"components": self.description["components"]}).validate(
            value
        )


async def test_every_route_is_described(world):
    app = application(Site((await world.node("alice")).ctx, asyncio.Event()))
    served = {(route.method, route.resource.canonical) for route in app.router.routes()}
    assert {route for route in served if route[0] != "HEAD"} == operations(document(app[OPERATIONS]))


def describing(*types):
    answers = {200 + place: Answer("", {JSON: type}) for place, type in enumerate(types)}
    return document([("/", Operation("GET", "get", "", answers, (), None))])


def test_two_types_cannot_share_a_name():
    with pytest.raises(TypeError, match="named Error"):
        describing(Error, msgspec.defstruct("Error", [("code", int)]))


def test_every_kind_of_line_is_as_described_and_no_field_is_left_over(witnesses):
    head, key = witnesses.registry.grow(3), PrivateKey()
    kinds = [
        lines.countersignature(head, None, key),
        lines.countersignature(head, (1, bytes(32)), key),
        lines.refusal(head, Kind.SPLIT_VIEW, "id"),
        lines.suspicion(head.log, Kind.ROLLBACK, "detail", head_json(head), "id"),
        lines.suspicion(LogId(head.log.origin), Kind.KEY_CHANGED, "detail", None, "id"),
        *(lines.gap(head.log.origin, 1, 2, reason) for reason in (lines.LOST, lines.CLOCK)),
    ]
    written = [lines.seal_line(fields, "2026-01-01T00:00:00.000Z", 3, lines.NO_LINE, key) for fields in kinds]
    released = [*(Path(__file__).parents[1] / "releases").glob("*/public/*/2*.jsonl")]
    assert released
    found = [
        *map(json.loads, written + [line for file in released for line in file.read_bytes().splitlines()])
    ]

    schema = closed(describing(Line)["components"]["schemas"]["Line"])
    for line in found:
        Draft202012Validator(schema).validate(line)
    assert {name for line in found for name in line} == set(schema["properties"])


def test_a_running_node_answers_as_described(witnesses):
    registry, log, bob = witnesses.registry, SimLog(), PrivateKey()
    first = registry.grow(3)
    log.grow(2)
    absent = f"{witnesses.registry_url}/absent"
    more = f'url = "{absent}"\n[[feed]]\nurl = "{absent}.jsonl"\n[[watch]]\npattern = "needle"'
    node = witnesses.add(
        more=f'[[log]]\nvkey = "{log.vkey}"\n[[peer]]\nkey = "{bob.public_key}"\n{more}\n[about]\noperator = "Example"'
    ).start()
    wait_for(lambda: node.sizes() and (node.day_files / "latest.jsonl").exists())
    validate(node.get("/openapi.json"))
    ask, monitor = Checker(node), f"/{origin_hash(log.origin)}/checkpoint"

    ask(404, "/{origin_hash}/checkpoint", monitor)
    ask(200, "/add-checkpoint", body=bytes(log.request(0)))
    ask(409, "/add-checkpoint", body=bytes(log.request(0)))
    ask(403, "/add-checkpoint", body=bytes(SimLog().request(0)))
    ask(404, "/add-checkpoint", body=bytes(SimLog("other.example").request(0)))
    cosigned = ask(200, "/{origin_hash}/checkpoint", monitor)
    ask(200, "/sign-subtree", body=bytes(subtree_request(log, 0, 1, cosigned)))
    ask(403, "/sign-subtree", body=bytes(subtree_request(log, 0, 1, log.note())))
    ask(200, "/v1/heads", body=head_json(first))
    ask(202, "/v1/heads", body=head_json(registry.sign(first.log.name, 99, bytes(32))))
    body, headers = message(bob, node.key, Clock().now(), heads=[head_json(first)])
    ask(200, "/gossip/v1/exchange", body=body, headers=headers)
    ask(200, "/public/{path}", "/public/state.json")
    ask(404, "/public/{path}", "/public/absent")
    for route in ("/add-checkpoint", "/v1/heads", "/v1/evidence", "/gossip/v1/exchange"):
        ask(400, route, body=b"{}")
        ask(415, route, body=b"{}", headers={"Content-Encoding": "gzip"})
    ask(400, "/v1/status", "/v1/status?offset=x")
    ask(400, "/v1/countersignatures", "/v1/countersignatures?limit=0")
    ask(404, "/v1/countersignatures", "/v1/countersignatures?registry=https://absent.example")

    registry.append(LEDGER, prev_hash="ab" * 32)
    registry.stamp(LEDGER)
    wait_for(lambda: node.get("/v1/status")["level"] == "diverged")
    ask(200, "/v1/heads", body=head_json(registry.sign(first.log.name, first.size, bytes(32))))
    wait_for(lambda: len(node.get("/v1/evidence")["evidence"]) == 2)
    wait_for(lambda: any(incident["explanation"] for incident in ask(200, "/v1/status")["incidents"]))
    for evidence in ask(200, "/v1/evidence")["evidence"]:
        ask(200, "/v1/evidence", body=evidence)
    assert len({line["status"] for line in ask(200, "/v1/countersignatures")["lines"]}) > 1
    for route in ("/", "/about", "/healthz", "/metrics", "/openapi.json", "/v1/status"):
        ask(200, route)
    assert ask.worked == operations(ask.description)
