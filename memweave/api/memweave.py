"""`MemWeave`, the async API."""

from __future__ import annotations

import asyncio
import datetime as dt
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from memweave.api.doctor import diagnose, diagnose_file, list_files, status
from memweave.api.lifecycle import Openable, Runtime, using
from memweave.config import DEFAULT_CONFLICTS, DEFAULT_CONTEXT_TOKENS, DEFAULT_DISTILLED
from memweave.core import validation
from memweave.core.filters import Filters, ScopeArguments, doubts, make_filters, require_user
from memweave.core.protocols import LanguageModel, PostProcessor
from memweave.core.records import Changes, RememberArguments, make_selection
from memweave.exceptions import ConfigError
from memweave.search.query import OPTIONS
from memweave.types import (
    Change,
    Commit,
    Conflict,
    DistillResult,
    Excerpt,
    Fault,
    FileInfo,
    Finding,
    Graph,
    ImportResult,
    IndexResult,
    LearnResult,
    Memory,
    Removal,
    SearchResults,
    Session,
    Status,
    StoreStatus,
    Task,
    TidyResult,
)

if TYPE_CHECKING:
    from memweave.api.services import Operations
    from memweave.learning.learn import Learner

log = logging.getLogger(__name__)
Found = TypeVar("Found", bound=Sequence[object])


class MemWeave(Openable):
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

    @using(Runtime.itself)
    async def search(
        self,
        runtime: Runtime,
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

        Raises `StrategyError` for an unknown strategy, and `SearchError` if a post-processor fails or
        there is none to take an unknown keyword.
        """
        named = {name: value for name, value in locals().items() if name in OPTIONS}
        return _or_warn(await runtime.search(query, named | extra), metadata)

    @using(Runtime.operations)
    async def context(
        self,
        parts: Operations,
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
        that is starting: rules, MEMORY.md, preferences, pinned memories, open tasks and the latest days.
        The other options are those of `search`.
        """
        options = {"as_of": as_of, "min_score": min_score, "also": also, **_known(scope)}
        return (await parts.briefing.block(query, max_tokens, options)).text

    @using(Runtime.operations)
    async def get(
        self,
        parts: Operations,
        path: str | Path,
        start_line: int | None = None,
        end_line: int | None = None,
        **scope: Unpack[ScopeArguments],
    ) -> Excerpt:
        """Read a memory file, or its lines from `start_line` to `end_line` inclusive, counted from 1.

        Lines that the caller may not see are blank. Raises `StorageError` for a path that is not a memory
        file, and for a file of which the caller may see nothing.
        """
        return await parts.get(path, start_line, end_line, self._filters(scope))

    @using(Runtime.operations)
    async def list_memories(
        self,
        parts: Operations,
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
        filters = self._filters(scope, metadata=metadata, since=since, until=until, as_of=as_of)
        selection = make_selection(status, tasks, pinned, limit)
        found = await parts.catalog.listed(filters, selection, self._day(as_of), after)
        return found if after else _or_warn(found, metadata)

    @using(Runtime.operations)
    async def show(self, parts: Operations, id: str, **scope: Unpack[ScopeArguments]) -> Memory:
        """Return one memory. Its `status` says whether it is active, forgotten or pending."""
        return await parts.catalog.shown(id, self._filters(scope), self._day(None))

    @using(Runtime.operations)
    async def users(self, parts: Operations) -> list[str]:
        """List the names of the users on whom anything is held, in order. It covers all scopes."""
        return await parts.catalog.users()

    @using(Runtime.operations)
    async def export(self, parts: Operations, user: str | None = None, *, agent: str | None = None) -> str:
        """Return all that is held on `user` as JSON Lines, with preferences, struck lines and entities.

        It includes what is private to the user's agents, or only to `agent`. `remember_many` stores the
        parsed lines again, and `mem remember --batch` the text.
        """
        return await parts.export(self._filters({"user": user, "agent": agent}))

    @using(Runtime.operations)
    async def remember(self, parts: Operations, text: str, **arguments: Unpack[RememberArguments]) -> Memory:
        """Store `text` as a memory. If the scope holds it already, return that one, marked `duplicate`.

        `replaces` is the id of a memory to strike in its favour. `ttl` ("7d") or `expires` ends its life.
        `at` dates it, and `file` names the Markdown file to append to. `shared` lets an agent write for all
        agents of its user. `pending` keeps it out of search until `approve`. The result's `related` lists
        similar memories, which the new one may outdate. `cite` lists the code that it is about, each as
        "PATH" or "PATH:FIRST-LAST" from the repository's root. `author` and `via` say who wrote it, and how.

        Secrets are redacted. Raises `SecretError` instead if the setting `secrets` is "refuse".
        """
        return await parts.rememberer.remember(text, arguments)

    async def remember_many(
        self, memories: Iterable[str | Mapping[str, Any]], **common: Unpack[RememberArguments]
    ) -> list[Memory]:
        """Store several memories in one write. If one of them is invalid, none is stored.

        An item is a text, or a mapping with "text" and `remember`'s arguments, which override `common`.
        """
        validation.require(not isinstance(memories, str | Mapping), "the memories", "a list", memories)
        # A call may be repeated after recovery, and an iterator can be read only once.
        return await self._remember_all(await asyncio.to_thread(list, memories), common)

    @using(Runtime.operations)
    async def update(
        self,
        parts: Operations,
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

        `metadata` is merged into what the memory has. `ttl="never"` clears its expiry. `reason` is stored
        for whoever reviews the change. `cite` replaces its citations, and so ends its being stale.
        With `pending`, it returns a proposal that waits for `approve`. Any reader may make one.

        Raises `ConfigError` if there is nothing to change or the memory was forgotten.
        """
        scope = ScopeArguments(user=user, agent=agent, namespace=namespace, type=type, all_scopes=all_scopes)
        filters = await self._writing(parts, scope, shared)
        return await parts.reviser.update(id, text, filters, changes, pending=pending)

    @using(Runtime.operations)
    async def forget(
        self,
        parts: Operations,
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
        return await parts.reviser.forget(id, self._filters(scope), reason, pending=pending, revive=revive)

    @using(Runtime.operations)
    async def conflicts(
        self, parts: Operations, limit: int = DEFAULT_CONFLICTS, **scope: Unpack[ScopeArguments]
    ) -> list[Conflict]:
        """List undecided pairs in which the later memory may outdate the earlier, the most alike first.

        Many pairs are only on the same subject. Decide each with `resolve`, and it is not listed again.
        """
        return await parts.conflicts(self._filters(scope), limit)

    @using(Runtime.operations)
    async def resolve(
        self,
        parts: Operations,
        old: str,
        new: str | None = None,
        replace: bool | None = None,
        *,
        take: int | None = None,
        reason: str | None = None,
        pending: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> Any:
        """Decide on two memories, given by their ids. The decision is stored in Markdown.

        With `replace=True`, `old` is struck, and a search in its words leads to `new`. With `replace=False`,
        both hold. Raises `ConfigError` if either is not active, or if `new` is more private than the memory
        that it would replace. It returns a `Resolution`, which with `pending` waits for `approve`.

        With one id and `take`, it settles a merge that left that id on several lines: of the `versions`,
        counted from 1, only that one stays. It is returned as a `Memory`.
        """
        if take is not None and new is None and replace is None and not pending:
            return await parts.merger.take(old, take, self._filters(scope))
        if take is not None or new is None or replace is None:
            raise ConfigError("resolve takes two ids and `replace`, or one id and `take`")
        return await parts.resolver.resolve(old, new, replace, self._filters(scope), reason, pending=pending)

    @using(Runtime.operations)
    async def versions(self, parts: Operations, id: str, **scope: Unpack[ScopeArguments]) -> list[Memory]:
        """List the lines that have this id, in the files' order. Only a merge or a copy leaves several."""
        return await parts.merger.versions(id, self._filters(scope))

    @using(Runtime.operations)
    async def check(self, parts: Operations, *, staged: bool = False) -> list[Fault]:
        """List what should stop a merge: conflict markers, secrets, repeated ids and unreadable scopes.

        `staged` reads the files as git's next commit would have them. It needs no model and takes no lock.
        """
        return await parts.review.check(staged)

    @using(Runtime.learner)
    async def tidy(
        self,
        learner: Learner,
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
        return await learner.tidy(self._filters(scope), limit, apply=apply, dry_run=dry_run)

    @using(Runtime.operations)
    async def prune(
        self,
        parts: Operations,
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
        return await parts.pruner.prune(self._filters(scope, as_of=as_of), max_age, duplicates, dry_run)

    @using(Runtime.operations)
    async def purge(
        self,
        parts: Operations,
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
        return await parts.purger.purge(id, self._filters(scope), dry_run, conversation, forgotten)

    @using(Runtime.operations)
    async def preferences(
        self, parts: Operations, user: str | None = None, *, all_scopes: bool = False
    ) -> dict[str, Any]:
        """Return the shared preferences, overridden by those of `user`.

        In the methods for preferences, `all_scopes` only says that no user is meant.
        """
        return await parts.preferences.read(self._filters({"user": user, "all_scopes": all_scopes}).user)

    async def set_preference(
        self, user: str | None, key: str, value: Any, *, all_scopes: bool = False
    ) -> dict[str, Any]:
        """Set a preference to any JSON value, for everyone if `user` is None. Returns all preferences."""
        return await self.set_preferences(user, {key: value}, all_scopes=all_scopes)

    @using(Runtime.operations)
    async def set_preferences(
        self, parts: Operations, user: str | None, values: Mapping[str, Any], *, all_scopes: bool = False
    ) -> dict[str, Any]:
        """Set several preferences in one write. Returns all of the user's preferences."""
        filters = await self._writing(parts, {"user": user, "all_scopes": all_scopes})
        return await parts.preferences.set(filters.user, values)

    @using(Runtime.operations)
    async def unset_preference(
        self, parts: Operations, user: str | None, key: str, *, all_scopes: bool = False
    ) -> dict[str, Any]:
        """Remove a preference if it is set. Returns the preferences that remain."""
        filters = await self._writing(parts, {"user": user, "all_scopes": all_scopes})
        return await parts.preferences.unset(filters.user, key)

    @using(Runtime.itself)
    async def learn(
        self,
        runtime: Runtime,
        messages: Sequence[Any],
        *,
        conversation: str | None = None,
        dry_run: bool = False,
        pending: bool = False,
        shared: bool = False,
        **scope: Unpack[ScopeArguments],
    ) -> LearnResult:
        """Extract facts and relations from chat messages in OpenAI's or Anthropic's format, and store them.

        Messages that were learned before are skipped. `conversation` joins calls that each pass only new
        messages. `pending` makes each change wait for `approve`; `dry_run` returns a diff instead. With no
        language model, the messages are stored as they are.

        Raises `LanguageModelError` if the model cannot be reached. The same call then resumes.
        """
        learner, filters = (
            await runtime.learner(),
            await self._writing(await runtime.operations(), scope, shared),
        )
        return await learner.learn(messages, filters, conversation, dry_run=dry_run, pending=pending)

    @using(Runtime.operations)
    async def import_history(
        self,
        parts: Operations,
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
        filters = make_filters(self.config.now(), **_known(scope))  # an export may name its own users
        return await parts.import_history(filters, paths, format, project, dry_run, shared)

    @using(Runtime.learner)
    async def distill(
        self,
        learner: Learner,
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
        return await learner.distill(self._filters(scope), conversations, limit, language_model)

    @using(Runtime.learner)
    async def approve(self, learner: Learner, id: str, **scope: Unpack[ScopeArguments]) -> Memory:
        """Carry out a pending change, and return the memory that now holds the fact. `forget` rejects one.

        Raises `ConfigError` if the memory is not pending, or the one that it would change has changed since.
        """
        return await learner.approve(id, self._filters(scope))

    @using(Runtime.operations)
    async def graph(
        self,
        parts: Operations,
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
        return await parts.graph(
            entity, self._filters(scope, as_of=as_of), None if history else self._day(as_of), depth
        )

    @using(Runtime.operations)
    async def diff(self, parts: Operations, rev: str | None = None) -> list[Change]:
        """List the memories added, changed and forgotten since the git revision `rev`, or the last commit.

        "A..B" compares two revisions, and "A...B" lists what B has changed since it parted from A.
        This and the other methods that use git cover all scopes, and raise `GitError` outside a repository.
        """
        return await parts.review.diff(rev)

    @using(Runtime.operations)
    async def commit(
        self, parts: Operations, message: str | None = None, *, ids: Sequence[str] | None = None
    ) -> Commit | None:
        """Commit the changed memory files and memweave's settings. Returns None if none has changed.

        With `ids`, it commits only those of `diff`'s changes, and the others wait. The default message
        sums up the changes. Raises `GitError` if git or one of its hooks fails.
        """
        return await parts.review.commit(message, ids)

    @using(Runtime.operations)
    async def log(self, parts: Operations, limit: int = 20) -> list[Commit]:
        """List the last `limit` git commits that changed a memory file, the newest first."""
        return await parts.review.log(limit)

    @using(Runtime.operations)
    async def history(self, parts: Operations, id: str, **scope: Unpack[ScopeArguments]) -> list[Commit]:
        """List the commits that changed one memory, the newest first. An uncommitted change has no `rev`."""
        return await parts.review.history(id, self._filters(scope))

    @using(Runtime.operations)
    async def revert(self, parts: Operations, rev: str) -> Commit:
        """Undo what the commit `rev` did to the memories, and keep later changes.

        The result is committed unless the same files hold other uncommitted changes. Raises `StorageError`
        if one of those memories has changed again since.
        """
        return await parts.review.revert(rev)

    @using(Runtime.operations)
    async def restore(self, parts: Operations, id: str, *, rev: str | None = None) -> Memory:
        """Return one memory to its state in the commit `rev`, or in the last one.

        Raises `ConfigError` if it is in that state, or did not exist then.
        """
        return await parts.review.restore(id, rev)

    @asynccontextmanager
    async def session(self, name: str) -> AsyncIterator[Session]:
        """Make one git commit, titled `name`, of the files that change inside an `async with` block.

        Nothing is committed if the block raises. Outside a repository it logs a warning instead.
        """
        validation.nonempty_text("the session's name", name)
        session, before = Session(name), await self._file_hashes()
        yield session
        await self._end_session(session, before)

    @using(Runtime.operations)
    async def start_watching(
        self, parts: Operations, on_change: Callable[[IndexResult], None] | None = None
    ) -> None:
        """Index edits in the background until `stop_watching` or `close`. `on_change` gets each result."""
        parts.watcher.on_change = on_change or parts.watcher.on_change
        await parts.watcher.start()

    @using(Runtime.operations)
    async def stop_watching(self, parts: Operations) -> None:
        """Stop indexing in the background. Each search then checks the files itself again."""
        await parts.watcher.stop()

    @using(Runtime.itself)
    async def index(self, runtime: Runtime, *, force: bool = False) -> IndexResult:
        """Index the files that changed, or all files with `force`, and compute the missing embeddings."""
        return await runtime.indexer.index(force=force)

    @using(Runtime.itself)
    async def rebuild_index(self, runtime: Runtime, *, take_over: bool = False) -> IndexResult:
        """Build a new index from the files. Searches use the old one until the new one is complete.

        On PostgreSQL it raises `ReadOnlyError` if another checkout indexes this workspace, unless
        `take_over` is set.
        """
        return await runtime.indexer.rebuild(take_over=take_over)

    @using(Runtime.itself)
    async def files(
        self, runtime: Runtime, *, source: str | None = None, refresh: bool = True
    ) -> list[FileInfo]:
        """List the indexed files, or those of one `source`. `refresh` indexes changed files first."""
        return await list_files(runtime, source, refresh)

    @using(Runtime.itself)
    async def status(self, runtime: Runtime) -> StoreStatus:
        """Return the size of the index, the model in use, and whether files have changed since indexing."""
        return await status(runtime)

    @using(Runtime.itself)
    async def doctor(self, runtime: Runtime, path: str | Path | None = None) -> list[Finding]:
        """Check the index, the files, the model and git. Each problem comes with what to do about it.

        With a `path`, say whether that file is indexed, with which date and scope, and if not, why not.
        """
        return await (diagnose(runtime) if path is None else diagnose_file(runtime, path))

    @using(Runtime.operations)
    async def init(self, parts: Operations, *, union_merge: bool = True) -> list[str]:
        """Write memweave.toml and a first note where they are missing, and return the paths written.

        `union_merge` also writes a rule that makes git keep both sides when two branches add memories.
        """
        return await parts.init(union_merge)

    def register_postprocessor(self, processor: PostProcessor) -> None:
        """Pass the ranked rows of every search through `processor`, after those registered earlier."""
        self._postprocessors.append(processor)

    @using(Runtime.operations)
    async def _remember_all(
        self, parts: Operations, items: list[Any], common: RememberArguments
    ) -> list[Memory]:
        return await parts.rememberer.remember_many(items, common)

    @using(Runtime.operations)
    async def _file_hashes(self, parts: Operations) -> dict[str, str]:
        return await parts.review.fingerprints()

    @using(Runtime.operations)
    async def _end_session(self, parts: Operations, session: Session, before: dict[str, str]) -> None:
        await parts.review.end_session(session, before)

    def _filters(self, scope: ScopeArguments, **narrowing: Any) -> Filters:
        return require_user(
            self.config.require_user, make_filters(self.config.now(), **_known(scope), **narrowing)
        )

    async def _writing(self, parts: Operations, scope: ScopeArguments, shared: bool = False) -> Filters:
        await parts.check_user(filters := make_filters(self.config.now(), **_known(scope)), shared)
        return filters

    def _day(self, as_of: dt.date | None) -> dt.date:
        return validation.as_day("as_of", as_of) or self.config.now().date()


def _known(scope: ScopeArguments) -> ScopeArguments:
    validation.known_names("this call", scope, ScopeArguments.__annotations__)
    return scope


def _or_warn(found: Found, metadata: Mapping[str, Any] | None) -> Found:
    for doubt in () if found else doubts(metadata):
        log.warning("%s", doubt)
    return found
