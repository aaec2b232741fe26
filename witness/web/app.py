"""The web application: every route, and the one place where errors become statuses."""

import asyncio

import structlog
from aiohttp import web
from aiohttp.typedefs import Handler

from witness.core.errors import Invalid, LocalError
from witness.web import hearing, metrics, openapi, page, public, reports, subscriptions, tlog
from witness.web.site import SITE, Error, Refusal, Site, json_answer

logger = structlog.get_logger()

PAUSE = 0.5

_ROUTES = (page, reports, metrics, openapi, hearing, subscriptions, public, tlog)


def application(site: Site) -> web.Application:
    app = web.Application(middlewares=[_answer_errors])
    app[SITE] = site
    app.on_response_prepare.append(_add_headers)
    for module in _ROUTES:
        module.routes.add_to(app)
    return app


@web.middleware
async def _answer_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except Refusal as refusal:
        answer = json_answer(Error(error=str(refusal)), refusal.status, refusal.headers)
    except Invalid as error:
        return json_answer(Error(error=str(error)), 400)
    except LocalError as error:  # its text names our files, which are not the caller's business
        logger.error("cannot answer a request", cause=str(error))
        return json_answer(Error(error="the witness cannot use its store or its key"), 503)
    if answer.status == 429:  # a caller who ignores Retry-After would keep the loop busy refusing
        await asyncio.sleep(PAUSE)
    return answer


async def _add_headers(request: web.Request, response: web.StreamResponse) -> None:
    response.headers["Server"] = "witness-node"
    response.headers["X-Content-Type-Options"] = "nosniff"
    if request.method != "POST":
        response.headers["Access-Control-Allow-Origin"] = "*"
