"""Check each request's host, origin and token, since any open website can send requests to a local port."""

from __future__ import annotations

import re
import secrets

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from memweave.web.hosting import Listener


class Guard:
    def __init__(self, app: ASGIApp, listener: Listener, token: str, *, open_to_read: bool) -> None:
        self._app, self._token, self._open_to_read = app, token.encode(), open_to_read
        # Allow any port, for tunnels. Off loopback the host's name is unknown, so only the token protects.
        self._names = (
            {"localhost", "127.0.0.1", "[::1]", listener.host.lower()} if listener.is_loopback else None
        )

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        refusal = self._refusal(scope) if scope["type"] == "http" else None
        await (refusal or self._app)(scope, receive, send)

    def _refusal(self, scope: Scope) -> JSONResponse | None:
        headers = Headers(scope=scope)
        host = headers.get("host", "").lower()
        if self._names and re.sub(r":\d+$", "", host) not in self._names:
            return JSONResponse({"error": "the Host header must name this machine, as localhost does"}, 403)
        if headers.get("origin", f"http://{host}").lower() not in (f"http://{host}", f"https://{host}"):
            return JSONResponse({"error": "the Origin header names another site"}, 403)
        if headers.get("sec-fetch-site") in ("cross-site", "same-site") and scope["path"] != "/":
            return JSONResponse({"error": "the request comes from another site"}, 403)
        if self._open_to_read and scope["method"] in ("GET", "HEAD"):
            return None
        kind, _, given = headers.get("authorization", "").partition(" ")
        if kind.lower() == "bearer" and secrets.compare_digest(given.strip().encode(), self._token):
            return None
        cause = "this needs the token that the server was started with, as `Authorization: Bearer TOKEN`"
        return JSONResponse({"error": cause}, 401, {"WWW-Authenticate": "Bearer"})
