"""The methods of `MemWeave` that deal with agents' sessions."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Unpack

from memweave import api
from memweave.api.lifecycle import with_learner, with_store
from memweave.api.scopes import ScopedMethods, known_scope
from memweave.config import DEFAULT_DISTILLED
from memweave.core.filters import ScopeArguments, make_filters
from memweave.core.protocols import LanguageModel
from memweave.types import (
    AgentSession,
    DistillResult,
    ImportResult,
)

if TYPE_CHECKING:
    import memweave.api.operations  # noqa: F401  # `Runtime.store` imports it, before any call on a store
    from memweave.memories.store import Store


class SessionMethods(ScopedMethods):
    async def sessions(
        self,
        id: str | None = None,
        *,
        since: dt.date | None = None,
        until: dt.date | None = None,
        branch: str | None = None,
        path: str | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> list[AgentSession]:
        """List the captured and imported sessions, the newest first.

        `path` is a file, a folder or a pattern, and selects the sessions that changed one. With the `id` of a
        session or of one of its turns, the list holds that session, with its exchanges and what hooks added.
        """

        async def work(store: Store) -> list[AgentSession]:
            filters = self._filters(scope, since=since, until=until)
            if id is None:
                return await api.operations.sessions.list_sessions(store, filters, branch, path)
            return [await api.operations.sessions.open_session(store, filters, id)]

        return await with_store(self, work)

    async def import_history(
        self,
        paths: Sequence[str | Path] | str | Path | None = None,
        *,
        format: str | None = None,
        project: str | Path | None = None,
        dry_run: bool = False,
        shared: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> ImportResult:
        """Store what was said in coding agents' logs, or in exports of ChatGPT, Claude.ai and Mem0.

        `paths` are files, folders or zip archives. Without any, it reads the agents' logs of `project`, which
        is the workspace's repository by default. `format` overrides detection. Nothing is stored twice, so
        the same call resumes an interrupted import. Raises `ConfigError` if no turn is found.
        """
        known_scope(scope)  # no user is required yet, since an export may name its own
        return await with_store(
            self,
            lambda store: api.operations.import_logs.import_history(
                store, make_filters(store.config.now(), **scope), paths, format, project, dry_run, shared
            ),
        )

    async def distill(
        self,
        conversations: Sequence[str] | None = None,
        *,
        limit: int = DEFAULT_DISTILLED,
        language_model: LanguageModel | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> DistillResult:
        """Have a language model draw facts from captured turns that it has not read. They wait for `approve`.

        It takes the newest `limit` conversations, among those with the ids `conversations` if given. Raises
        `ConfigError` if there is no model, and `LanguageModelError` if it cannot be reached.
        """
        return await with_learner(
            self, lambda learner: learner.distill(self._filters(scope), conversations, limit, language_model)
        )
