"""Check each request's host, origin and token, since any website or account can reach a local port."""

from __future__ import annotations

import contextlib
import re
import secrets
from collections.abc import Callable, Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from memweave.web.hosting import Listener


class Access:
    """The page's two tokens: that of its link, and the one for which a browser trades it.

    A click on a link can put it in the browser's command line, where other accounts see it for as long as the
    browser runs. So a link works once, and `announce` gets the next one.
    """

    def __init__(self, url: str, announce: Callable[[str], None]) -> None:
        self._url, self._announce = url, announce
        self._of_link, self._of_browsers = secrets.token_urlsafe(24), secrets.token_urlsafe(24)

    @property
    def link(self) -> str:
        return f"{self._url}/#token={self._of_link}"

    def tokens(self) -> list[str]:
        return [self._of_link, self._of_browsers]

    def trade(self) -> str:
        self._of_link = secrets.token_urlsafe(24)
        with contextlib.suppress(OSError):  # the terminal may be gone
            self._announce(self.link)
        return self._of_browsers


class Guard:
    def __init__(
        self, app: ASGIApp, listener: Listener, tokens: Callable[[], list[str]], public: Collection[str] = ()
    ) -> None:
        """Every path but the `public` ones needs one of the `tokens`."""
        self._app, self._tokens, self._public = app, tokens, public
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
        if scope["path"] in self._public:
            return None
        kind, _, given = headers.get("authorization", "").partition(" ")
        is_known = any(secrets.compare_digest(given.strip().encode(), t.encode()) for t in self._tokens())
        if kind.lower() == "bearer" and is_known:
            return None
        cause = "this needs the token that the server was started with, as `Authorization: Bearer TOKEN`"
        return JSONResponse({"error": cause}, 401, {"WWW-Authenticate": "Bearer"})
