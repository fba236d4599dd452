"""What every API call has in common: opening the workspace, being counted, and recovering the index."""

from __future__ import annotations

import asyncio
import functools
import inspect
import os
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, TypeVar

from memweave.api.runtime import Extensions, Runtime
from memweave.config import MemoryConfig
from memweave.core.forking import abandon
from memweave.core.protocols import EmbeddingProvider, LanguageModel
from memweave.core.validation import require
from memweave.index.recovery import with_recovery
from memweave.search.plugins import Plugins

P = ParamSpec("P")
T = TypeVar("T")
Part = TypeVar("Part")
Facade = TypeVar("Facade", bound="Openable")


class Openable:
    """The lifetime of a `MemWeave`: it opens on first use, and again after `close`."""

    def __init__(
        self,
        config: MemoryConfig | None = None,
        *,
        embedding_provider: EmbeddingProvider | None = None,
        language_model: LanguageModel | None = None,
    ) -> None:
        """Prepare a workspace for use. Nothing is read until the first call.

        `embedding_provider` and `language_model` replace the models that `config` names.
        """
        require(isinstance(config, MemoryConfig | None), "config", "a MemoryConfig", config)
        self.config = config or MemoryConfig()
        self.embedding_provider, self.language_model = embedding_provider, language_model
        self._plugins = Plugins()
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._process = os.getpid()
        self._runtime: Runtime | None = None
        self._opening = asyncio.Lock()
        self._calls: set[asyncio.Future[None]] = set()

    async def open(self) -> None:
        """Open the workspace now instead of at the first call, and create its folder if there is none.

        Raises `ConfigError` for a bad setting, and `StorageError` if the folder cannot be used.
        """
        await self._opened()

    async def close(self) -> None:
        """Wait for running calls and background summaries, then release the index and the model."""
        self._notice_fork()
        async with self._opening:
            runtime, self._runtime = self._runtime, None
            calls = list(self._calls)
        if runtime:
            if calls:
                await asyncio.wait(calls)
            await runtime.close()

    def _notice_fork(self) -> None:
        if self._process != os.getpid():
            abandon(self._runtime)
            self._start_afresh()

    async def _opened(self) -> Runtime:
        self._notice_fork()
        async with self._opening:
            if self._runtime is None:
                extensions = Extensions(self.embedding_provider, self.language_model, self._plugins)
                self._runtime = await Runtime.opened(self.config, extensions)
                self.config = self._runtime.config
            return self._runtime


def using(
    part: Callable[[Runtime], Awaitable[Part]],
) -> Callable[
    [Callable[Concatenate[Facade, Part, P], Awaitable[T]]],
    Callable[Concatenate[Facade, P], Coroutine[Any, Any, T]],
]:
    """Pass a part of the open workspace as the method's first argument. Its callers do not see that one."""

    def decorate(method: Callable[..., Awaitable[T]]) -> Callable[..., Coroutine[Any, Any, T]]:
        @functools.wraps(method)
        async def call(self: Openable, /, *args: Any, **kwargs: Any) -> T:
            runtime, done = await self._opened(), asyncio.get_running_loop().create_future()
            self._calls.add(done)  # `close` waits for these
            try:
                work = functools.partial(method, self, await part(runtime), *args, **kwargs)
                return await with_recovery(runtime.index, work)
            finally:
                self._calls.discard(done)
                done.set_result(None)

        signature = inspect.signature(method)
        own, _, *public = signature.parameters.values()
        vars(call)["__signature__"] = signature.replace(parameters=[own, *public])
        return call

    return decorate


async def within(
    memory: Openable, part: Callable[[Runtime], Awaitable[Part]], work: Callable[[Part], Awaitable[T]]
) -> T:
    """Run a step that the public API does not offer, as one of its methods would run."""

    async def step(_: Openable, opened: Part) -> T:
        return await work(opened)

    return await using(part)(step)(memory)
