"""Listen on a port, and check each request's host, origin and token."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import re
import secrets
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from memweave.exceptions import ConfigError

if TYPE_CHECKING:
    from starlette.types import ASGIApp

_GRACE_SECONDS = 5


class Listener:
    """A socket that is bound at once, so that its address is known before the app starts."""

    def __init__(self, host: str, port: int) -> None:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            self._socket = socket.create_server((host, port), family=family)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            raise ConfigError(
                f"cannot listen on {host}:{port} ({cause}); choose another with --port"
            ) from None
        address, self.port = self._socket.getsockname()[:2]
        self.is_loopback = ipaddress.ip_address(address).is_loopback
        self.host = f"[{host}]" if ":" in host else host
        self.url = f"http://{self.host}:{self.port}"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._socket.close()

    async def serve(self, app: ASGIApp, grace: int = _GRACE_SECONDS) -> None:
        """Serve until a signal comes. Requests that are under way then get `grace` seconds to end."""
        import uvicorn

        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=grace,
        )
        await uvicorn.Server(config).serve([self._socket])


@contextlib.contextmanager
def opened_in_browser(link: str) -> Iterator[None]:
    """Go through a file that only its owner can read, since every account can see a command line."""
    with tempfile.TemporaryDirectory(prefix="memweave-") as folder:
        file = Path(folder, "open.html")
        file.write_text(f'<!doctype html><meta http-equiv="refresh" content="0;url={link}">', "utf-8")
        # With some browsers the call lasts until they close.
        threading.Thread(target=webbrowser.open, args=[file.as_uri()], daemon=True).start()
        yield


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
