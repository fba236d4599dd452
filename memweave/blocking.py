"""`SyncMemWeave`, for code without an event loop."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from memweave.config import MemoryConfig
from memweave.protocols import EmbeddingProvider, PostProcessor, SearchStrategy
from memweave.store import MemWeave

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[MemWeave, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[SyncMemWeave, P], T]:
    @functools.wraps(method)
    def call(self: SyncMemWeave, /, *args: P.args, **kwargs: P.kwargs) -> T:
        future = asyncio.run_coroutine_threadsafe(method(self._memory, *args, **kwargs), _loop())
        try:
            return future.result()
        finally:
            future.cancel()  # on Ctrl-C

    return call


_starting = threading.Lock()


def _loop() -> asyncio.AbstractEventLoop:
    with _starting:
        return _start_loop()


@functools.cache
def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, name="memweave-loop", daemon=True).start()
    return loop


class SyncMemWeave:
    """`MemWeave`'s methods as blocking calls. Works from any thread, also inside a running event loop."""

    def __init__(
        self, config: MemoryConfig | None = None, *, embedding_provider: EmbeddingProvider | None = None
    ) -> None:
        self._memory = MemWeave(config, embedding_provider=embedding_provider)

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def config(self) -> MemoryConfig:
        return self._memory.config

    def register_strategy(self, name: str, strategy: SearchStrategy) -> None:
        self._memory.register_strategy(name, strategy)

    def register_postprocessor(self, processor: PostProcessor) -> None:
        self._memory.register_postprocessor(processor)

    open = _blocking(MemWeave.open)
    close = _blocking(MemWeave.close)
    search = _blocking(MemWeave.search)
    index = _blocking(MemWeave.index)
    add = _blocking(MemWeave.add)
    rebuild_index = _blocking(MemWeave.rebuild_index)
    get = _blocking(MemWeave.get)
    files = _blocking(MemWeave.files)
    status = _blocking(MemWeave.status)
    doctor = _blocking(MemWeave.doctor)
    init = _blocking(MemWeave.init)
