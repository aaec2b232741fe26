"""Route tables in which each handler comes with its description, from which `/openapi.json` is made."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler

JSON, PLAIN, HTML, ANY = "application/json", "text/plain", "text/html", "*/*"

Content = Mapping[str, Any]  # the type of a body, by its media type


class Parameter(NamedTuple):
    place: Literal["path", "query", "header"]
    name: str
    type: Any
    description: str
    required: bool = False
    default: object = None


class Answer(NamedTuple):
    description: str
    content: Content | None = None
    headers: Sequence[Parameter] = ()


Answers = Mapping[int, Answer | str]  # by status. Text alone describes a refusal


class Operation(NamedTuple):
    method: str
    name: str
    summary: str
    answers: Answers
    parameters: Sequence[Parameter]
    body: Content | None


NO_STORE: Answers = {503: "The witness cannot use its store or its key"}
READ: Answers = {**NO_STORE, 429: "Too many requests; see Retry-After"}
QUERIED: Answers = {**READ, 400: "A parameter is malformed"}
POSTED: Answers = {
    **READ,
    400: "It is malformed, or does not verify under a pinned key",
    408: "The body did not arrive in time",
    413: "The body is too large",
    415: "The body is compressed",
}

OPERATIONS = web.AppKey("operations", list[tuple[str, Operation]])  # each with its path

_Decorator = Callable[[Handler], Handler]


class Routes:
    def __init__(self) -> None:
        self._routes: list[tuple[web.RouteDef, Operation]] = []

    def get(
        self, path: str, name: str, summary: str, answers: Answers, parameters: Sequence[Parameter] = ()
    ) -> _Decorator:
        """It answers HEAD too."""
        return self._route(path, Operation("GET", name, summary, answers, parameters, None))

    def post(
        self,
        path: str,
        name: str,
        summary: str,
        answers: Answers,
        parameters: Sequence[Parameter] = (),
        *,
        body: Content,
    ) -> _Decorator:
        return self._route(path, Operation("POST", name, summary, answers, parameters, body))

    def add_to(self, app: web.Application) -> None:
        for route, operation in self._routes:
            [added] = app.add_routes([route])
            assert added.resource
            app.setdefault(OPERATIONS, []).append((added.resource.canonical, operation))

    def _route(self, path: str, operation: Operation) -> _Decorator:
        def add(handler: Handler) -> Handler:
            self._routes.append((web.route(operation.method, path, handler), operation))
            return handler

        return add
