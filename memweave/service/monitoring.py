"""The API's metrics and its log. Neither holds a memory's text, a query or a user's name."""

from __future__ import annotations

import contextlib
import logging
import traceback
from collections.abc import Iterator
from http import HTTPMethod

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

from memweave.core import request_context
from memweave.exceptions import IndexUnavailableError, ModelUnavailableError, ReadOnlyError

log = logging.getLogger(__name__)

_BUCKETS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)
_ABOUT_THE_SERVER = (int, float, IndexUnavailableError, ModelUnavailableError, ReadOnlyError)
_SAFE_LOGGERS = (__name__, request_context.__name__)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        labels = ("method", "route")
        self._requests = Counter("memweave_requests", "Requests answered.", (*labels, "status"), registry=own)
        self._seconds = Histogram(
            "memweave_request_seconds", "Time to answer.", labels, registry=own, buckets=_BUCKETS
        )
        self.in_flight = Gauge("memweave_requests_in_flight", "Requests under way.", registry=own)
        self.index_up = Gauge("memweave_index_up", "1 if the index can be reached.", registry=own)
        self.backlog = Gauge("memweave_embeddings_pending", "Chunks that have no vector yet.", registry=own)

    def record(self, method: str, route: str, status: int, seconds: float) -> None:
        """`route` is a pattern, with no id or name filled in."""
        method = method if method in HTTPMethod.__members__ else "other"
        self._requests.labels(method, route, status).inc()
        self._seconds.labels(method, route).observe(seconds)
        if route.startswith("/v1/") or status >= 400:
            log.info("%s %s %d %.0f ms", method, route, status, 1000 * seconds)


def log_failure(error: Exception) -> None:
    """An error's message may quote a memory, so most are logged by their type and place."""
    if isinstance(error, _ABOUT_THE_SERVER):
        log.error("%s", error)
    else:
        frames = traceback.extract_tb(error.__traceback__)[-3:]
        places = " from ".join(f"{frame.filename}:{frame.lineno}" for frame in reversed(frames))
        log.error("%s at %s", type(error).__name__, places)


def _without_values(record: logging.LogRecord) -> bool:
    if record.name not in _SAFE_LOGGERS and isinstance(record.args, tuple):
        record.args = tuple(value if isinstance(value, _ABOUT_THE_SERVER) else "…" for value in record.args)
        record.msg = f"{record.name}:{record.lineno}: {record.msg}"
    record.exc_info = None
    return True


@contextlib.contextmanager
def service_log() -> Iterator[None]:
    """Log to standard error, with the values left out of the library's own warnings."""
    library, handler = logging.getLogger("memweave"), logging.StreamHandler()
    handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(message)s"))
    handler.addFilter(_without_values)
    others, library.handlers = library.handlers, [handler]
    log.setLevel(logging.INFO)
    try:
        yield
    finally:
        library.handlers = others
