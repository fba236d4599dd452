"""Listening on a port, and leading a browser to it."""

from __future__ import annotations

import contextlib
import ipaddress
import os
import socket
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Self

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

    async def serve(self, app: ASGIApp) -> None:
        import uvicorn

        config = uvicorn.Config(
            app,
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            ws="none",
            timeout_graceful_shutdown=_GRACE_SECONDS,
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
