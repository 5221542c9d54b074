"""The table of addresses."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from ...pipeline.errors import Problem
from . import actions, candidate, pages
from .guard import MOST_BYTES
from .seats import Bench
from .visit import Visit

Handler = Callable[[Visit], Response]

_STATIC = {"bench.css": "text/css", "bench.js": "text/javascript", "icon.svg": "image/svg+xml"}


def _static(name: str, _: Visit) -> Response:
    content = (Path(__file__).with_name("static") / name).read_bytes()
    return Response(content, media_type=_STATIC[name], headers={"Cache-Control": "private, max-age=86400"})


_PAGES: dict[str, Handler] = {
    "/": pages.queue,
    "/benchmarks": pages.benchmarks,
    "/news": pages.news,
    "/c/{id}": candidate.show,
    "/c/{id}/next": partial(pages.step, forward=True),
    "/c/{id}/previous": partial(pages.step, forward=False),
    "/c/{id}/attempt/{number}": candidate.attempt,
    "/c/{id}/change/{number}": candidate.change,
    "/c/{id}/raw": candidate.raw,
    **{f"/{name}": partial(_static, name) for name in _STATIC},
}
_ACTIONS: dict[str, Handler] = {
    "/undo": actions.undo,
    "/freeze": actions.freeze,
    "/dismiss": actions.dismiss,
    "/c/{id}/approve": actions.approve,
    "/c/{id}/reject": actions.reject,
    "/c/{id}/skip": actions.skip,
    "/c/{id}/save": actions.save,
    "/c/{id}/restore": actions.restore,
    "/c/{id}/prove": actions.prove_again,
    "/c/{id}/try": actions.try_solution,
    "/c/{id}/build": actions.build,
}


def _answer(handler: Handler, visit: Visit) -> Response:
    try:
        return handler(visit)
    except Problem as problem:
        return visit.page("problem", 404, problem=problem, typed=visit.form.get("text", ""))


def application(bench: Bench) -> Starlette:
    def route(path: str, handler: Handler, method: str) -> Route:
        async def endpoint(request: Request) -> Response:
            async with request.form(max_files=1, max_part_size=MOST_BYTES) as form:
                fields = {name: value for name, value in form.items() if isinstance(value, str)}
                upload = b"".join([await value.read() for value in form.values() if not isinstance(value, str)])
            visit = Visit(bench, request.scope["seat"], request.path_params, request.query_params, fields, upload)
            return await run_in_threadpool(_answer, handler, visit)

        return Route(path, endpoint, methods=[method])

    tables = (("GET", _PAGES), ("POST", _ACTIONS))
    return Starlette(routes=[route(path, it, method) for method, table in tables for path, it in table.items()])
