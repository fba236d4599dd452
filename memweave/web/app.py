"""The review page's routes."""

from __future__ import annotations

import asyncio
import inspect
import json
import logging
from collections.abc import Mapping
from importlib import resources
from typing import Any

from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import ASGIApp

from memweave.api.memweave import MemWeave
from memweave.core import validation
from memweave.exceptions import ConfigError, MemoryNotFoundError, MemWeaveError, OutdatedError
from memweave.types import to_json
from memweave.web.review_routes import Views
from memweave.web.server import Access, Guard, Listener
from memweave.web.write_routes import Actions, Undoable, touched
from memweave.workspace.atomic import Save
from memweave.workspace.workspace import Workspace

log = logging.getLogger(__name__)

_MOST_BODY_BYTES = 1 << 20
_MEDIA_TYPES = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    # This still protects the page if a note's HTML gets past the renderer.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}
_STATUS = ((OutdatedError, 409), (MemoryNotFoundError, 404), (MemWeaveError, 400))


def review_app(memory: MemWeave, listener: Listener, access: Access) -> ASGIApp:
    assets = {file.name: file.read_bytes() for file in (resources.files(__package__) / "static").iterdir()}
    undoable = Undoable()
    views = Views(memory)

    async def asset(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        if name not in assets:
            return _json({"error": "no such page"}, 404)
        return Response(assets[name], headers=_HEADERS, media_type=_MEDIA_TYPES[name.rpartition(".")[2]])

    async def api(request: Request) -> Response:
        name = request.path_params["name"]
        try:
            if request.method == "POST":
                saves: list[tuple[str, Save]] = []
                actions = Actions(memory, undoable, saves)
                value = await _call(actions, name, await _body(request))
                names = await asyncio.to_thread(touched, Workspace(memory.config), saves)
                return _json(
                    {"value": value, "undo": undoable.keep(saves) if saves else None, "touched": names}
                )
            return _json(await _call(views, name, request.query_params))
        except Exception as error:
            status = next((status for kind, status in _STATUS if isinstance(error, kind)), 500)
            if status == 500:
                log.exception("%s failed: %r", name, error)
            return _json({"error": str(error) or repr(error)}, status)

    async def enter(request: Request) -> Response:
        return _json(access.trade())

    routes = [
        Route("/", asset),
        Route("/{name}", asset),
        Route("/api/enter", enter, methods=["POST"]),
        Route("/api/{name}", api, methods=["GET", "POST"]),
    ]
    return Guard(Starlette(routes=routes), listener, access.tokens, {"/", *(f"/{name}" for name in assets)})


async def _call(target: Views | Actions, name: str, given: Mapping[str, Any]) -> Any:
    """Call the public method `name` with the request's values, which are texts or whole numbers."""
    method = None if name.startswith("_") else getattr(target, name, None)
    if method is None:
        raise MemoryNotFoundError(f"no such route: {name[:70]}")
    parameters = inspect.signature(method).parameters
    validation.known_names(name, given, parameters)
    values: dict[str, Any] = {}
    for key, parameter in parameters.items():
        if key not in given and parameter.default is not parameter.empty:
            continue
        value, is_number = given.get(key), parameter.annotation == "int"
        fits = isinstance(value, str) and (not is_number or (value.isdecimal() and len(value) < 12))
        validation.require(fits, key, "a whole number" if is_number else "a string", value)
        values[key] = int(str(value)) if is_number else value
    return await method(**values)


async def _body(request: Request) -> Mapping[str, Any]:
    data = b""
    async for piece in request.stream():
        data += piece
        if len(data) > _MOST_BODY_BYTES:
            raise ConfigError(f"the request is larger than the limit of {_MOST_BODY_BYTES >> 20} MiB")
    try:
        value = json.loads(data)
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise ConfigError("the request must be a JSON object")
    return value


def _json(value: Any, status: int = 200) -> Response:
    return Response(json.dumps(to_json(value)), status, _HEADERS, "application/json")
