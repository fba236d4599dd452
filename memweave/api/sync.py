"""`SyncMemWeave`, for code without an event loop."""

from __future__ import annotations

import asyncio
import functools
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any, Concatenate, ParamSpec, Self, TypeVar

from memweave.api.memweave import MemWeave
from memweave.config import MemoryConfig
from memweave.core.concurrency import PerProcess
from memweave.core.protocols import EmbeddingProvider, LanguageModel, PostProcessor
from memweave.types import Session

P = ParamSpec("P")
T = TypeVar("T")


def _blocking(
    method: Callable[Concatenate[MemWeave, P], Coroutine[Any, Any, T]],
) -> Callable[Concatenate[SyncMemWeave, P], T]:
    @functools.wraps(method)
    def call(self: SyncMemWeave, /, *args: P.args, **kwargs: P.kwargs) -> T:
        return wait_for(method(self._memory, *args, **kwargs))

    return call


def wait_for(work: Coroutine[Any, Any, T]) -> T:
    future = asyncio.run_coroutine_threadsafe(work, _loop.get())
    try:
        return future.result()
    finally:
        future.cancel()  # stops the call on Ctrl-C; does nothing once it has finished


def _start_loop() -> asyncio.AbstractEventLoop:
    loop = asyncio.SelectorEventLoop()  # Windows' default loop cannot serve psycopg
    threading.Thread(target=loop.run_forever, name="memweave-loop", daemon=True).start()
    return loop


_loop = PerProcess(_start_loop)


class SyncMemWeave:
    """`MemWeave`'s methods as blocking calls. Works from any thread, also inside a running event loop."""

    def __init__(
        self,
        config: MemoryConfig | None = None,
        *,
        embedding_provider: EmbeddingProvider | None = None,
        language_model: LanguageModel | None = None,
    ) -> None:
        self._memory = MemWeave(config, embedding_provider=embedding_provider, language_model=language_model)

    def __enter__(self) -> Self:
        self.open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def config(self) -> MemoryConfig:
        """The settings. Once the workspace is open, they include those from variables and memweave.toml."""
        return self._memory.config

    def register_postprocessor(self, processor: PostProcessor) -> None:
        """Pass the ranked rows of every search through `processor`, after those registered earlier."""
        self._memory.register_postprocessor(processor)

    @contextmanager
    def session(self, name: str) -> Iterator[Session]:
        """Make one git commit, titled `name`, of the files that change inside a `with` block."""
        running = self._memory.session(name)
        session = wait_for(running.__aenter__())
        try:
            yield session
        except BaseException as error:
            wait_for(running.__aexit__(type(error), error, error.__traceback__))
            raise
        wait_for(running.__aexit__(None, None, None))

    open = _blocking(MemWeave.open)
    close = _blocking(MemWeave.close)
    search = _blocking(MemWeave.search)
    index = _blocking(MemWeave.index)
    rebuild_index = _blocking(MemWeave.rebuild_index)
    get = _blocking(MemWeave.get)
    files = _blocking(MemWeave.files)
    status = _blocking(MemWeave.status)
    doctor = _blocking(MemWeave.doctor)
    init = _blocking(MemWeave.init)
    context = _blocking(MemWeave.context)
    list_memories = _blocking(MemWeave.list_memories)
    show = _blocking(MemWeave.show)
    sessions = _blocking(MemWeave.sessions)
    users = _blocking(MemWeave.users)
    export = _blocking(MemWeave.export)
    remember = _blocking(MemWeave.remember)
    remember_many = _blocking(MemWeave.remember_many)
    update = _blocking(MemWeave.update)
    forget = _blocking(MemWeave.forget)
    conflicts = _blocking(MemWeave.conflicts)
    resolve = _blocking(MemWeave.resolve)
    resolutions = _blocking(MemWeave.resolutions)
    unresolve = _blocking(MemWeave.unresolve)
    versions = _blocking(MemWeave.versions)
    check = _blocking(MemWeave.check)
    tidy = _blocking(MemWeave.tidy)
    prune = _blocking(MemWeave.prune)
    purge = _blocking(MemWeave.purge)
    preferences = _blocking(MemWeave.preferences)
    set_preference = _blocking(MemWeave.set_preference)
    set_preferences = _blocking(MemWeave.set_preferences)
    unset_preference = _blocking(MemWeave.unset_preference)
    diff = _blocking(MemWeave.diff)
    commit = _blocking(MemWeave.commit)
    log = _blocking(MemWeave.log)
    history = _blocking(MemWeave.history)
    revert = _blocking(MemWeave.revert)
    restore = _blocking(MemWeave.restore)
    start_watching = _blocking(MemWeave.start_watching)
    stop_watching = _blocking(MemWeave.stop_watching)
    learn = _blocking(MemWeave.learn)
    import_history = _blocking(MemWeave.import_history)
    distill = _blocking(MemWeave.distill)
    approve = _blocking(MemWeave.approve)
    graph = _blocking(MemWeave.graph)
