"""The FastAPI application: the routes for operators, and the OpenAPI document."""

import asyncio
import contextlib
import dataclasses
import json
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.exceptions import HTTPException
from starlette.routing import compile_path

from memweave import __version__, types
from memweave.api.lifecycle import Runtime, with_runtime
from memweave.api.memweave import MemWeave
from memweave.exceptions import MemWeaveError, ReadOnlyError, ScopeError
from memweave.service import schemas
from memweave.service.middleware import PUBLIC, STATUS, Gate, refusal
from memweave.service.monitoring import Metrics
from memweave.service.routes import Json, router
from memweave.workspace.state_dir import workspace_gone

_PROBE_SECONDS = 2


def service_app(memory: MemWeave, token: str, most_in_flight: int) -> FastAPI:
    errors: dict[int | str, Any] = {
        status: {"model": schemas.Error, "description": code} for code, status in STATUS.items()
    }
    app = FastAPI(
        title="memweave",
        version=__version__,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        responses=errors,
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.memory, measured = memory, Metrics()
    app.include_router(router)
    app.add_middleware(Gate, token, most_in_flight, measured)

    @app.get("/health", response_model=schemas.Health)
    async def health() -> Json:
        """The process is alive."""
        return Json({"status": "ok"})

    @app.get("/ready", response_model=schemas.Health)
    async def ready() -> Json:
        """The folder and the index can be used."""
        try:
            await asyncio.wait_for(with_runtime(memory, _probe), _PROBE_SECONDS)
        except TimeoutError:
            return refusal("unavailable", "the index does not answer")
        return Json({"status": "ok"})

    @app.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
    async def metrics(request: Request) -> Response:
        """Metrics for Prometheus. Only the owner may read them."""
        if request.state.bearer.user:
            raise ScopeError("only the owner's token may read the metrics")
        is_up = False
        with contextlib.suppress(MemWeaveError, TimeoutError):
            pending = await asyncio.wait_for(with_runtime(memory, _pending), _PROBE_SECONDS)
            measured.backlog.set(pending)
            is_up = True
        measured.index_up.set(is_up)
        return Response(generate_latest(measured.registry), media_type=CONTENT_TYPE_LATEST)

    @app.exception_handler(RequestValidationError)
    async def invalid(_: Request, error: RequestValidationError) -> Json:
        if isinstance(error.body, bytes):  # FastAPI parses only what is declared as JSON
            return refusal("invalid", "the body must be JSON, sent with `Content-Type: application/json`")
        if isinstance(broken := error.__cause__, json.JSONDecodeError):
            return refusal("invalid", f"the body is not valid JSON: {broken}")
        faults = (f"{'.'.join(map(str, fault['loc']))[:100]}: {fault['msg']}" for fault in error.errors()[:5])
        return refusal("invalid", "; ".join(faults))

    @app.exception_handler(HTTPException)
    async def unrouted(request: Request, error: HTTPException) -> Json:
        if error.status_code != 405:
            return refusal("not_found" if error.status_code == 404 else "invalid", str(error.detail))
        answer = refusal("method_not_allowed", f"this path takes no {request.method[:20]}")
        known = (methods for path, methods in paths.items() if compile_path(path)[0].match(request.url.path))
        answer.headers["Allow"] = ", ".join(next(known, ["get"])).upper()
        return answer

    paths = _completed(app.openapi())["paths"]
    return app


async def _probe(runtime: Runtime) -> None:
    if not await asyncio.to_thread(runtime.workspace.root.is_dir):
        raise workspace_gone(runtime.workspace.root)
    if (cause := (await runtime.index.state()).read_only) and not runtime.config.postgres.read_only:
        raise ReadOnlyError(cause)


async def _pending(runtime: Runtime) -> int:
    await runtime.index.state()
    return await runtime.indexer.pending()


def _completed(document: dict[str, Any]) -> dict[str, Any]:
    """Add what FastAPI cannot know: the token, and that a result always has all of its fields."""
    document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
    for path, operations in document["paths"].items():
        for operation in operations.values():
            operation["security"] = [] if path in PUBLIC else [{"token": []}]
    for name, schema in document["components"]["schemas"].items():
        if dataclasses.is_dataclass(getattr(types, name, None)):
            schema["required"] = list(schema["properties"])
    return document
