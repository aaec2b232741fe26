"""`/openapi.json`: made from the routes' operations and the types that those name, when it is first asked for."""

from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from aiohttp import web

from witness import __version__
from witness.core.jsontext import Json, dumps
from witness.core.shapes import REFERENCE
from witness.web.routes import JSON, OPERATIONS, Answer, Content, Operation, Parameter, Routes
from witness.web.site import SITE, Error

routes = Routes()


@routes.get(
    "/openapi.json",
    "getDescription",
    "This description",
    {200: Answer("OpenAPI 3.1", {JSON: Json})},
)
async def description(request: web.Request) -> web.Response:
    site = request.app[SITE]
    site.description = site.description or dumps(document(request.app[OPERATIONS]))
    return web.Response(body=site.description, content_type=JSON)


def document(operations: Sequence[tuple[str, Operation]]) -> Json:
    schemas, paths = _Schemas(), dict[str, Json]()
    for path, operation in operations:
        paths.setdefault(path, {})[operation.method.lower()] = _operation(schemas, operation)
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "witness-node",
            "version": __version__,
            "description": "No route needs a password, since none can change a setting or end an incident.",
        },
        "servers": [{"url": "."}],  # wherever this was fetched from, under a proxy's prefix too
        "security": [],
        "paths": paths,
        "components": {"schemas": dict(sorted(schemas.named.items()))},
    }


class _Schemas:
    """Gives the JSON Schema of a type, and collects the named ones to which that refers."""

    def __init__(self) -> None:
        self.named: dict[str, Json] = {}

    def of(self, type: Any) -> Json:
        [schema], named = msgspec.json.schema_components([type], ref_template=REFERENCE)
        for name, shapes in _built_from(msgspec.inspect.type_info(type)):
            if len(variants := [*map(self.of, shapes)]) > 1:
                named[name] = {"oneOf": variants}
        for name, component in named.items():
            if self.named.setdefault(name, component) != component:
                raise TypeError(f"two types of the description are named {name}")
        return schema


def _built_from(node: object) -> Iterator[tuple[str, Sequence[type]]]:
    """What `built_from` names anywhere within a type. msgspec makes only the reference."""
    if isinstance(node, msgspec.inspect.Metadata) and node.extra:
        yield from node.extra.items()
    if isinstance(node, msgspec.Struct):
        node = msgspec.structs.astuple(node)
    for part in node if isinstance(node, tuple) else ():
        yield from _built_from(part)


def _operation(schemas: _Schemas, operation: Operation) -> Json:
    answers = sorted(operation.answers.items())
    found = {
        "operationId": operation.name,
        "summary": operation.summary,
        "parameters": [
            {"in": each.place, "name": each.name, "required": each.required} | _value(schemas, each)
            for each in operation.parameters
        ],
        "responses": {str(status): _answer(schemas, answer) for status, answer in answers},
    }
    if operation.body:
        return found | {"requestBody": {"required": True, "content": _content(schemas, operation.body)}}
    return found


def _answer(schemas: _Schemas, answer: Answer | str) -> Json:
    if isinstance(answer, str):
        answer = Answer(answer, {JSON: Error})
    found = {
        "description": answer.description,
        "content": _content(schemas, answer.content or {}),
        "headers": {header.name: _value(schemas, header) for header in answer.headers},
    }
    return {name: value for name, value in found.items() if value}


def _content(schemas: _Schemas, content: Content) -> Json:
    return {media: {"schema": schemas.of(type)} for media, type in content.items()}


def _value(schemas: _Schemas, parameter: Parameter) -> Json:
    default = {} if parameter.default is None else {"default": parameter.default}
    return {"schema": schemas.of(parameter.type) | default, "description": parameter.description}
