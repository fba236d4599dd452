"""`MemWeave`, the async API."""

from __future__ import annotations

import asyncio
import datetime as dt
import logging
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack, overload

from memweave import api
from memweave.api.admin import AdminMethods
from memweave.api.lifecycle import Runtime, with_learner, with_runtime, with_store
from memweave.api.scopes import known_scope
from memweave.api.sessions import SessionMethods
from memweave.config import DEFAULT_CONFLICTS, DEFAULT_CONTEXT_TOKENS
from memweave.core import validation
from memweave.core.filters import ScopeArguments, doubts
from memweave.core.protocols import PostProcessor
from memweave.core.records import Changes, RememberArguments, make_selection
from memweave.exceptions import ConfigError
from memweave.search.query import OPTIONS
from memweave.types import (
    Commit,
    Conflict,
    Excerpt,
    Graph,
    LearnResult,
    Memory,
    Removal,
    Resolution,
    SearchResults,
    Status,
    Task,
    TidyResult,
)
from memweave.workspace.workspace import excerpt

if TYPE_CHECKING:
    import memweave.api.operations  # noqa: F401  # `Runtime.store` imports it, before any call on a store

log = logging.getLogger(__name__)
Found = TypeVar("Found", bound=Sequence[object])


class MemWeave(SessionMethods, AdminMethods):
    """A folder of Markdown files as long-term memory. Any number of calls may run at once.

    Most methods take the scope keywords. `user` and `agent` name the caller, who sees shared memories and
    its own private ones. `namespace` and `type` narrow what is read, and are stored with what is written.
    `all_scopes=True` sees every user's and agent's memories. Once a workspace has several users, a call that
    stores text raises `UserRequiredError` unless it names one, or says with `shared=True` that none is meant.

    Any method raises `ConfigError` for a bad argument and `StorageError` if a file or the index cannot be
    used. A method that takes an id raises `MemoryNotFoundError` if the caller sees no such memory, and
    `ScopeError` if the caller may read it but not change it. All of these derive from `MemWeaveError`.
    """

    async def __aenter__(self) -> Self:
        await self.open()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def search(
        self,
        /,
        query: str,
        *,
        max_results: int | None = None,
        min_score: float | None = None,
        strategy: str | None = None,
        source_filter: str | None = None,
        mmr_lambda: float | None = None,
        decay_half_life_days: float | None = None,
        decay: bool | None = None,
        as_of: dt.date | None = None,
        since: dt.date | None = None,
        until: dt.date | None = None,
        user: str | None = None,
        agent: str | None = None,
        namespace: str | None = None,
        type: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        all_scopes: bool = False,
        also: Sequence[str | Path] | None = None,
        rerank: bool | None = None,
        explain: bool = False,
        history: bool = False,
        **extra: Any,
    ) -> SearchResults:
        """Return the lines that best answer `query`, best first. Changed files are indexed beforehand.

        An option left at None comes from the settings. `strategy` is "hybrid", "keyword" or "vector".
        `since` and `until` are inclusive, and leave out undated notes. `as_of` is the day
        to treat as today. `also` lists further workspaces to search. `mmr_lambda` diversifies the results,
        from 1 (not at all) to 0. `explain` fills each result's `explanation`. `history` also returns facts
        that were replaced. Other keywords go to the registered post-processors.

        A result's `later` holds later notes that may update it. Read them before you rely on the result.
        A turn of a chat comes with its `question` or its `answer`.

        Raises `StrategyError` for an unknown strategy, and `SearchError` if a post-processor fails or
        there is none to take an unknown keyword.
        """
        named = {name: value for name, value in locals().items() if name in OPTIONS}
        return _or_warn(await with_runtime(self, Runtime.search, query, named | extra), metadata)

    async def context(
        self,
        query: str | None = None,
        *,
        max_tokens: int = DEFAULT_CONTEXT_TOKENS,
        as_of: dt.date | None = None,
        min_score: float | None = None,
        also: Sequence[str | Path] | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> str:
        """Return a block of text for a prompt, of at most `max_tokens`, or "" if there is nothing to say.

        It holds preferences, pinned memories and the results for `query`. With no query, it briefs an agent
        that is starting: rules, MEMORY.md, preferences, pinned memories, how the last sessions on this branch
        ended, open tasks, lessons and the latest days. The other options are those of `search`.
        """
        options = {"as_of": as_of, "min_score": min_score, "also": also, **known_scope(scope)}

        async def work(runtime: Runtime) -> str:
            store = await runtime.store()
            return (
                await api.operations.builder.build_context(store, runtime.search, query, max_tokens, options)
            ).text

        return await with_runtime(self, work)

    async def get(
        self,
        path: str | Path,
        start_line: int | None = None,
        end_line: int | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> Excerpt:
        """Read a memory file, or its lines from `start_line` to `end_line` inclusive, counted from 1.

        Lines that the caller may not see are blank. Raises `StorageError` for a path that is not a memory
        file, and for a file of which the caller may see nothing.
        """
        return await with_runtime(
            self,
            lambda runtime: asyncio.to_thread(
                excerpt, runtime.workspace, path, start_line, end_line, self._filters(scope)
            ),
        )

    async def list_memories(
        self,
        *,
        metadata: Mapping[str, Any] | None = None,
        since: dt.date | None = None,
        until: dt.date | None = None,
        as_of: dt.date | None = None,
        tasks: Task | None = None,
        pinned: bool = False,
        status: Status = "active",
        limit: int | None = None,
        after: str | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> list[Memory]:
        """List the bullets of all memory files, the oldest first. `limit` keeps only the newest ones.

        `tasks` is "open" or "done", and selects bullets with a checkbox. `status` is "active", "forgotten"
        or "pending". `metadata` selects memories that have all of these values, or that meet conditions such
        as {"n": {"gte": 3}}.

        For pages, pass `after=""` and then the last id of each page. `limit` is then a page's size.
        """
        narrowing = {"metadata": metadata, "since": since, "until": until, "as_of": as_of}
        selection = make_selection(status, tasks, pinned, limit)
        found = await with_store(
            self,
            lambda store: store.catalog.listed(
                self._filters(scope, **narrowing), selection, self._day(as_of), after
            ),
        )
        return found if after else _or_warn(found, metadata)

    async def show(self, id: str, **scope: Unpack[ScopeArguments]) -> Memory:
        """Return one memory. Its `status` says whether it is active, forgotten or pending."""
        return await with_store(
            self, lambda store: store.catalog.shown(id, self._filters(scope), self._day(None))
        )

    async def users(self) -> list[str]:
        """List the names of the users on whom anything is held, in order. It covers all scopes."""
        return await with_store(self, lambda store: store.catalog.users())

    async def export(self, user: str | None = None, *, agent: str | None = None) -> str:
        """Return all that is held on `user` as JSON Lines, with preferences, struck lines and entities.

        It includes what is private to the user's agents, or only to `agent`. `remember_many` stores the
        parsed lines again, and `mem remember --batch` the text.
        """
        scope = ScopeArguments(user=user, agent=agent)
        return await with_store(
            self, lambda store: api.operations.export.export_user(store, self._filters(scope))
        )

    async def remember(self, text: str, **arguments: Unpack[RememberArguments]) -> Memory:
        """Store `text` as a memory. If the scope holds it already, return that one, marked `duplicate`.

        `replaces` is the id of a memory to strike in its favour. `ttl` ("7d") or `expires` ends its life.
        `at` dates it, and `file` names the Markdown file to append to. `shared` lets an agent write for all
        agents of its user. `pending` keeps it out of search until `approve`. The result's `related` lists
        similar memories, which the new one may outdate. `cite` lists the code that it is about, each as
        "PATH" or "PATH:FIRST-LAST" from the repository's root. `paths` lists the files, folders or patterns
        that it applies to, and never goes stale. `author` and `via` say who wrote it, and how.
        A call that repeats an `idempotency_key` stores nothing, and returns that memory as it is now.

        Secrets are redacted. Raises `SecretError` instead if the setting `secrets` is "refuse".
        """
        return await with_store(self, lambda store: api.operations.remember.remember(store, text, arguments))

    async def remember_many(
        self, memories: Iterable[str | Mapping[str, Any]], **common: Unpack[RememberArguments]
    ) -> list[Memory]:
        """Store several memories in one write. If one of them is invalid, none is stored.

        An item is a string, or a mapping with "text" and `remember`'s arguments, which override `common`.
        """
        validation.require(not isinstance(memories, str | Mapping), "the memories", "a list", memories)
        # A call may be repeated after recovery, and an iterator can be read only once.
        items = await asyncio.to_thread(list, memories)
        return await with_store(
            self, lambda store: api.operations.remember.remember_many(store, items, common)
        )

    async def update(
        self,
        id: str,
        text: str | None = None,
        *,
        user: str | None = None,
        agent: str | None = None,
        namespace: str | None = None,
        type: str | None = None,
        all_scopes: bool = False,
        shared: bool = False,
        pending: bool = False,
        **changes: Unpack[Changes],
    ) -> Memory:
        """Change a memory's text or other values in place. It keeps its id, and its `rev` goes up.

        `type` is its new type. `metadata` is merged into what it has. `ttl="never"` clears its expiry.
        `reason` is for whoever reviews the change. `cite` replaces its citations, and so ends its being
        stale, and `paths` its paths. With `pending`, it returns a proposal that waits for `approve`. Any
        reader may make one.

        Raises `ConfigError` if there is nothing to change or the memory was forgotten.
        """
        scope = ScopeArguments(user=user, agent=agent, namespace=namespace, all_scopes=all_scopes)
        filters = await self._writing(scope, shared)
        return await with_store(
            self,
            lambda store: api.operations.update.update(
                store, id, text, filters, changes, type, pending=pending
            ),
        )

    async def forget(
        self,
        id: str,
        *,
        reason: str | None = None,
        pending: bool = False,
        revive: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Memory:
        """Strike a memory through. It is no longer recalled, but stays in its file until `purge`.

        The result's `related` lists the memories that it had replaced, and `revive` brings those back.
        `pending` only proposes this, as in `update`.
        """
        return await with_store(
            self,
            lambda store: api.operations.update.forget(
                store, id, self._filters(scope), reason, pending=pending, revive=revive
            ),
        )

    async def conflicts(
        self, limit: int = DEFAULT_CONFLICTS, **scope: Unpack[ScopeArguments]
    ) -> list[Conflict]:
        """List undecided pairs in which the later memory may outdate the earlier, the likeliest first.

        Many pairs are only on the same subject. Decide each with `resolve`, and it is not listed again.
        """
        found, _ = await with_store(
            self, lambda store: api.operations.conflicts.find_conflicts(store, self._filters(scope), limit)
        )
        return found

    @overload
    async def resolve(self, old: str, *, take: int, **scope: Unpack[ScopeArguments]) -> Memory: ...

    @overload
    async def resolve(
        self,
        old: str,
        new: str,
        replace: bool,
        *,
        reason: str | None = None,
        pending: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Resolution: ...

    async def resolve(
        self,
        old: str,
        new: str | None = None,
        replace: bool | None = None,
        *,
        take: int | None = None,
        reason: str | None = None,
        pending: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Memory | Resolution:
        """Decide on two memories, given by their ids. The decision is stored in Markdown.

        With `replace=True`, `old` is struck, and a search in its words leads to `new`. With `replace=False`,
        both hold. Raises `ConfigError` if either is not active, or if `new` is more private than the memory
        that it would replace. It returns a `Resolution`, which with `pending` waits for `approve`.

        With one id and `take`, it settles a merge that left that id on several lines: of the `versions`,
        counted from 1, only that one stays. It is returned as a `Memory`.
        """
        if take is not None and new is None and replace is None and not pending:
            return await with_store(
                self,
                lambda store: api.operations.conflicts.take_version(store, old, take, self._filters(scope)),
            )
        if take is not None or new is None or replace is None:
            raise ConfigError("resolve takes two ids and `replace`, or one id and `take`")
        return await with_store(
            self,
            lambda store: api.operations.conflicts.resolve(
                store, old, new, replace, self._filters(scope), reason, pending=pending
            ),
        )

    async def resolutions(
        self, limit: int = DEFAULT_CONFLICTS, **scope: Unpack[ScopeArguments]
    ) -> list[Resolution]:
        """List the decisions on pairs that stand, those on the newest memories first."""
        return await with_store(
            self, lambda store: api.operations.recovery.resolutions(store, self._filters(scope), limit)
        )

    async def unresolve(self, old: str, new: str, **scope: Unpack[ScopeArguments]) -> Resolution:
        """Take back the decision on two memories, and return it. Raises `ConfigError` if there is none.

        A replaced memory is recalled again, and the other one gives back a pin that it had inherited.
        """
        return await with_store(
            self, lambda store: api.operations.recovery.unresolve(store, old, new, self._filters(scope))
        )

    async def versions(self, id: str, **scope: Unpack[ScopeArguments]) -> list[Memory]:
        """List the lines that have this id, in the files' order. Only a merge or a copy leaves several."""
        return await with_store(
            self, lambda store: api.operations.conflicts.versions(store, id, self._filters(scope))
        )

    async def tidy(
        self,
        *,
        dry_run: bool = False,
        apply: bool = False,
        limit: int = DEFAULT_CONFLICTS,
        **scope: Unpack[ScopeArguments],
    ) -> TidyResult:
        """Have the language model decide up to `limit` conflicts, with one request for each.

        Its decisions wait for `approve` unless `apply` is set. `dry_run` only returns them. Raises
        `ConfigError` if no model is set, and `LanguageModelError` if it cannot be reached.
        """
        return await with_learner(
            self, lambda learner: learner.tidy(self._filters(scope), limit, apply=apply, dry_run=dry_run)
        )

    async def prune(
        self,
        *,
        max_age: Mapping[str, str | dt.timedelta] | None = None,
        duplicates: bool = False,
        dry_run: bool = False,
        as_of: dt.date | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> Removal:
        """Delete the scope's expired memories from their files.

        `max_age`, such as {"episodic": "90d"}, also deletes older memories of a type unless they are pinned.
        `duplicates` also deletes repeats. `dry_run` returns what would be deleted and changes nothing.
        """
        return await with_store(
            self,
            lambda store: api.operations.delete.prune(
                store, self._filters(scope, as_of=as_of), max_age, duplicates, dry_run
            ),
        )

    async def purge(
        self,
        id: str | None = None,
        *,
        conversation: str | None = None,
        forgotten: bool = False,
        dry_run: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Removal:
        """Erase memories from the files and the index for good. Git's history is not rewritten.

        With an `id`, it erases that memory, and with a `conversation`, all that came from it. With only a
        `user` or an `agent`, it erases all of theirs. With `forgotten`, or with none of these, it erases the
        scope's forgotten memories. `dry_run` changes nothing. The result's `unreached` names the places where
        the text may remain.
        """
        return await with_store(
            self,
            lambda store: api.operations.delete.purge(
                store, id, self._filters(scope), dry_run, conversation, forgotten
            ),
        )

    async def preferences(self, user: str | None = None, *, all_scopes: bool = False) -> dict[str, Any]:
        """Return the shared preferences, overridden by those of `user`.

        In the methods for preferences, `all_scopes` only says that no user is meant.
        """
        scope = ScopeArguments(user=user, all_scopes=all_scopes)
        return await with_store(
            self, lambda store: api.operations.preferences.read_preferences(store, self._filters(scope).user)
        )

    async def set_preference(
        self, user: str | None, key: str, value: Any, *, all_scopes: bool = False
    ) -> dict[str, Any]:
        """Set a preference to any JSON value, for everyone if `user` is None. Returns all preferences."""
        return await self.set_preferences(user, {key: value}, all_scopes=all_scopes)

    async def set_preferences(
        self, user: str | None, values: Mapping[str, Any], *, all_scopes: bool = False
    ) -> dict[str, Any]:
        """Set several preferences in one write. Returns all of the user's preferences."""
        filters = await self._writing({"user": user, "all_scopes": all_scopes})
        return await with_store(
            self, lambda store: api.operations.preferences.set_preferences(store, filters.user, values)
        )

    async def unset_preference(
        self, user: str | None, key: str, *, all_scopes: bool = False
    ) -> dict[str, Any]:
        """Remove a preference if it is set. Returns the preferences that remain."""
        filters = await self._writing({"user": user, "all_scopes": all_scopes})
        return await with_store(
            self, lambda store: api.operations.preferences.unset_preference(store, filters.user, key)
        )

    async def learn(
        self,
        messages: Sequence[Any],
        *,
        conversation: str | None = None,
        instructions: str | None = None,
        metadata: Mapping[str, Any] | None = None,
        ttl: str | dt.timedelta | None = None,
        idempotency_key: str | None = None,
        dry_run: bool = False,
        pending: bool = False,
        shared: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> LearnResult:
        """Extract facts and relations from chat messages in OpenAI's or Anthropic's format, and store them.

        Messages that were learned before are skipped. `conversation` joins calls that each pass only new
        messages. `pending` makes each change wait for `approve`; `dry_run` returns a diff instead. With no
        language model, the messages are stored as they are.

        `instructions` tell the model what to keep, and how to word it. Each new memory gets `metadata` and
        `ttl`. With an `idempotency_key`, a call with only new messages can be repeated at any later time.

        Raises `LanguageModelError` if the model cannot be reached. The same call then resumes.
        """
        filters = await self._writing(scope, shared)
        common = RememberArguments(metadata=metadata, ttl=ttl, pending=pending)
        return await with_learner(
            self,
            lambda learner: learner.learn(
                messages,
                filters,
                conversation,
                common,
                instructions=instructions,
                key=idempotency_key,
                dry_run=dry_run,
            ),
        )

    async def approve(self, id: str, **scope: Unpack[ScopeArguments]) -> Memory:
        """Carry out a pending change, and return the memory that now holds the fact. `forget` rejects one.

        Raises `ConfigError` if the memory is not pending, or the one that it would change has changed since.
        """
        return await with_store(
            self, lambda store: api.operations.approve.approve(store, id, self._filters(scope))
        )

    async def graph(
        self,
        entity: str | None = None,
        *,
        depth: int = 1,
        as_of: dt.date | None = None,
        history: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Graph:
        """Return the relations within `depth` steps of `entity`, or all relations if it is None.

        Only those that hold today, or on `as_of`, are returned unless `history` is set.
        """
        return await with_store(
            self,
            lambda store: api.operations.graph.neighbourhood(
                store, entity, self._filters(scope, as_of=as_of), None if history else self._day(as_of), depth
            ),
        )

    async def history(self, id: str, **scope: Unpack[ScopeArguments]) -> list[Commit]:
        """List the commits that changed one memory, the newest first. An uncommitted change has no `rev`."""
        return await with_store(
            self, lambda store: api.operations.review.commits_of(store, id, self._filters(scope))
        )

    def register_postprocessor(self, processor: PostProcessor) -> None:
        """Pass the ranked rows of every search through `processor`, after those registered earlier."""
        self._postprocessors.append(processor)

    def _day(self, as_of: dt.date | None) -> dt.date:
        return validation.as_day("as_of", as_of) or self.config.now().date()


def _or_warn(found: Found, metadata: Mapping[str, Any] | None) -> Found:
    for doubt in () if found else doubts(metadata):
        log.warning("%s", doubt)
    return found
