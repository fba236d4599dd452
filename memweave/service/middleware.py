"""What happens around every request: its token, the limits, one shape for errors, and its metrics."""

from __future__ import annotations

import asyncio
import time
from typing import get_args

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from memweave import exceptions
from memweave.service.monitoring import Metrics, log_failure
from memweave.service.routes import Json
from memweave.service.schemas import Code
from memweave.service.tokens import bearer_of

PUBLIC = ("/health", "/ready")
MOST_BODY_BYTES = 4 << 20
STATUS: dict[Code, int] = dict(
    zip(get_args(Code), (422, 401, 403, 404, 405, 409, 413, 429, 500, 502, 503), strict=True)
)

_BODY_SECONDS = 30
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}
_CODES: tuple[tuple[type[Exception], Code], ...] = (  # the first that fits
    (exceptions.ConfigError, "invalid"),
    (exceptions.ScopeError, "forbidden"),
    (exceptions.MemoryNotFoundError, "not_found"),
    (exceptions.OutdatedError, "conflict"),
    (exceptions.LanguageModelError, "model_failed"),
    (exceptions.StorageError, "unavailable"),
    (exceptions.EmbeddingError, "unavailable"),
    (Exception, "internal"),
)


def refusal(code: Code, message: str) -> Json:
    return Json({"error": {"code": code, "message": message}}, STATUS[code], _HEADERS.get(STATUS[code]))


class Gate:
    def __init__(self, app: ASGIApp, token: str, most_in_flight: int, metrics: Metrics) -> None:
        self._app, self._token, self._metrics = app, token, metrics
        self._places = asyncio.Semaphore(most_in_flight)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        started, status = time.monotonic(), 0

        async def noting(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        scope["path"] = scope["raw_path"].decode("latin-1")
        bearer = scope["state"]["bearer"] = bearer_of(
            self._token, Headers(scope=scope).get("authorization", "")
        )
        refused = None
        try:
            if bearer is None and scope["path"] not in PUBLIC:
                refused = refusal(
                    "unauthorized", "this needs a valid token, as `Authorization: Bearer TOKEN`"
                )
            elif scope["path"].startswith("/v1/") and scope["path"] not in PUBLIC:
                refused = await self._within_limits(scope, receive, noting)
            else:
                await self._answer(scope, b"", noting)
        except Exception as error:
            code = next(code for kind, code in _CODES if isinstance(error, kind))
            is_ours = STATUS[code] >= 500
            if is_ours:
                log_failure(error)
            # The cause may name the server's files and hosts, which are no business of a user's.
            may_know = not is_ours or (bearer and bearer.user is None and code != "internal")
            refused = refusal(
                code, str(error) if may_know else "the server could not do this; its log says why"
            )
        if refused:
            await refused(scope, receive, noting)
        route = getattr(scope.get("route"), "path", "other")
        return self._metrics.record(scope["method"], route, status, time.monotonic() - started)

    async def _within_limits(self, scope: Scope, receive: Receive, send: Send) -> Json | None:
        if self._places.locked():
            return refusal("busy", "too many requests are in flight; try again in a moment")
        too_large = refusal("too_large", f"the body is larger than the limit of {MOST_BODY_BYTES >> 20} MiB")
        if int(Headers(scope=scope).get("content-length", 0)) > MOST_BODY_BYTES:
            return too_large
        async with self._places:
            with self._metrics.in_flight.track_inprogress():
                body, more = bytearray(), True
                try:
                    async with asyncio.timeout(_BODY_SECONDS):
                        while more and len(body) <= MOST_BODY_BYTES:
                            message = await receive()
                            body += message.get("body", b"")
                            more = message.get("more_body", False)
                except TimeoutError:
                    message = {"type": "http.disconnect"}
                if message["type"] == "http.disconnect":
                    return refusal("invalid", f"the body did not arrive whole within {_BODY_SECONDS} seconds")
                if len(body) > MOST_BODY_BYTES:
                    return too_large
                await self._answer(scope, bytes(body), send)
                return None

    async def _answer(self, scope: Scope, body: bytes, send: Send) -> None:
        async def whole() -> Message:
            return {"type": "http.request", "body": body}

        await self._app(scope, whole, send)
