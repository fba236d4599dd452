"""Run `learn`: each exchange of messages is written completely or not at all."""

from __future__ import annotations

import asyncio
import difflib
import logging
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from memweave.core.filters import Filters, checked_name
from memweave.core.protocols import LanguageModel
from memweave.exceptions import (
    BadReplyError,
    ConfigError,
    LanguageModelError,
    OutdatedError,
    PurgedError,
    SecretError,
)
from memweave.learning.distill import distill
from memweave.learning.exchanges import Exchange, exchanges, read_turns, said_again
from memweave.learning.judge_conflicts import tidy
from memweave.learning.plan import Planner, Step, take
from memweave.learning.summary import Conversation
from memweave.llm.chat import ChatModel, LlmClient
from memweave.memories.request import announce
from memweave.memories.store import Store
from memweave.text.display import count
from memweave.text.encoding import decode, split_lines
from memweave.text.redaction import SecretFilter
from memweave.transcripts.sanitize import PrivateWords
from memweave.types import DistillResult, Failure, LearnResult, Operation, Relation, TidyResult
from memweave.workspace.tombstones import PurgeWatch
from memweave.workspace.transaction import ChangeSet

log = logging.getLogger(__name__)

_CONVERSATIONS_KEPT = 100


class Learner:
    def __init__(self, store: Store, own_model: LanguageModel | None) -> None:
        self._store, self._config = store, store.config
        if own_model is not None and not callable(getattr(own_model, "complete", None)):
            raise ConfigError("language_model needs the async method complete")
        self._served = ChatModel(self._config.llm) if own_model is None and self._config.llm.model else None
        self._model = own_model or self._served
        self._conversations: dict[tuple[str | None, ...], Conversation] = {}

    async def close(self) -> None:
        for conversation in list(self._conversations.values()):
            await conversation.finish()
        if self._served:
            await asyncio.to_thread(self._served.close)

    async def learn(
        self, messages: Any, filters: Filters, name: str | None, *, dry_run: bool, pending: bool
    ) -> LearnResult:
        filters = replace(filters, all_scopes=False)  # it only says that no user is meant
        secrets, name = SecretFilter(self._config.secrets), checked_name("conversation", name)
        purges = await asyncio.to_thread(PurgeWatch, self._store.workspace)
        private = self._conversation(name, filters).private if name else PrivateWords()
        turns = await asyncio.to_thread(read_turns, messages, self._config.zone(), secrets, private)
        announce(secrets)
        # Turns that were only stored can still be learned once there is a model.
        every = await asyncio.to_thread(
            list, exchanges(turns, "facts") if self._model else exchanges(turns, "turns", 1)
        )
        is_instalment = bool(name) and len(turns) <= 2 and not any(turn.at for turn in turns)
        name = name or (every[0].digest if every else "")
        result = LearnResult(
            name, extracted=self._model is not None, pending=pending, diff="" if dry_run else None
        )
        if not every:
            return result
        if self._model is None:
            log.warning(
                "no language model is set (llm.model), so the turns are stored as they are, not as facts"
            )
        conversation = self._conversation(name, filters)
        async with conversation.turn:
            async with self._store.transaction(dry_run=dry_run):
                pass  # this completes a write that was interrupted
            if is_instalment:
                learned = (await self._store.preview(conversation.progress)).value.learned
                every = said_again(every, list(learned))
            planner = Planner(self._store, filters, name, pending)
            run = _Run(self._store, planner, conversation, result, purges)
            return await run.through(every, self._model)

    async def tidy(self, filters: Filters, limit: int, *, apply: bool, dry_run: bool) -> TidyResult:
        if self._model is None:
            raise ConfigError("tidy needs a language model: set llm.model, or decide with `mem conflicts`")
        return await tidy(LlmClient(self._model), self._store, filters, limit, apply=apply, dry_run=dry_run)

    async def distill(
        self, filters: Filters, names: Collection[str] | None, limit: int, model: LanguageModel | None
    ) -> DistillResult:
        if (model := model or self._model) is None:
            raise ConfigError("distill needs a language model: set llm.model, or name an agent with --with")
        return await distill(self._store, LlmClient(model), filters, names, limit)

    def _conversation(self, name: str, filters: Filters) -> Conversation:
        key = (name, filters.user, filters.agent, filters.namespace)
        found = self._conversations.pop(key, None) or Conversation(
            name, (filters.user, filters.agent), filters.namespace
        )
        for old in list(self._conversations)[:-_CONVERSATIONS_KEPT]:
            if self._conversations[old].is_idle:
                del self._conversations[old]
        self._conversations[key] = found
        return found


class _Run:
    def __init__(
        self,
        store: Store,
        planner: Planner,
        conversation: Conversation,
        result: LearnResult,
        purges: PurgeWatch,
    ) -> None:
        self._store, self._planner = store, planner
        self._conversation, self._result, self._purges = conversation, result, purges
        self._dry_run = result.diff is not None

    async def through(self, every: Sequence[Exchange], model: LanguageModel | None) -> LearnResult:
        progress = (await self._store.preview(self._conversation.progress)).value
        learned = [exchange for exchange in every if exchange.digest in progress.learned]
        known = {turn.number for exchange in learned for turn in exchange.turns}
        self._result = replace(self._result, messages_skipped=len(known))
        if model:
            await self._as_facts(model, every)
        elif new := [exchange for exchange in every if exchange.digest not in progress.learned]:
            await self._planner.as_episodes([turn for exchange in new for turn in exchange.turns])
            await self._write(new)
        if self._dry_run:
            return await self._preview()
        await self._store.indexer.embed_new(all_of_it=model is None)
        return self._result

    async def _as_facts(self, model: LanguageModel, every: Sequence[Exchange]) -> None:
        asker, conversation = LlmClient(model), self._conversation
        earlier = [] if len(every) > 1 else await asyncio.to_thread(conversation.last_turns)
        for number, exchange in enumerate(every):
            progress = (await self._store.preview(conversation.progress)).value
            is_new, kept = exchange.digest not in progress.learned, len(self._planner.unwritten)
            try:
                if is_new:
                    await self._planner.as_facts(asker, exchange.turns, earlier, progress.summary)
                    await self._write([exchange])
                if not self._dry_run and (is_new or exchange.digest in progress.unsummarised):
                    conversation.summarise_later(exchange, model, self._store, self._purges)
            except (BadReplyError, OutdatedError, SecretError) as error:
                self._planner.abandon(kept)
                failure = Failure(exchange.turns[0].number, str(error))
                log.warning("message %d was not learned: %s", failure.message, failure.cause)
                self._result = replace(self._result, failures=(*self._result.failures, failure))
                if isinstance(error, PurgedError):
                    break
            except LanguageModelError as error:
                resume = f"stopped at message {exchange.turns[0].number}, where the same call resumes"
                raise LanguageModelError(
                    f"{error}; {resume} ({count(number, 'exchange')} done)"
                ) from error.__cause__
            earlier += exchange.turns
            if is_new and not self._dry_run:
                conversation.heard(exchange.turns, self._purges)
        self._result = replace(self._result, tokens_used=asker.tokens_used)

    async def _write(self, learned: Sequence[Exchange]) -> None:
        if self._dry_run:
            return
        steps, digests = self._planner.unwritten, [exchange.digest for exchange in learned]

        def change(edit: ChangeSet) -> tuple[list[Operation], list[Relation]]:
            self._purges.check(*self._conversation.owner, self._conversation.name)
            if set(digests) <= set(self._conversation.progress(ChangeSet(self._store.workspace)).learned):
                return [], []  # another process has learned them meanwhile
            done = take(edit, steps, pending=self._result.pending)
            self._conversation.note_learned(edit, digests, summarise=self._result.extracted)
            return done

        async with self._store.transaction(sync=False) as tx:
            self._report(*(await tx.apply(change)).value)
        self._planner.unwritten = []

    async def _preview(self) -> LearnResult:
        steps: list[Step] = self._planner.unwritten
        written = await self._store.preview(lambda edit: take(edit, steps, pending=self._result.pending))
        self._report(*written.value)
        return replace(self._result, diff=await asyncio.to_thread(_diff, written.edit))

    def _report(self, operations: Sequence[Operation], relations: Sequence[Relation]) -> None:
        old = self._result
        self._result = replace(
            old, operations=(*old.operations, *operations), relations=(*old.relations, *relations)
        )


def _diff(edit: ChangeSet) -> str:
    lines: list[str] = []
    for path, save in edit.saves.items():
        old, new = (split_lines(decode(data or b"").text) for data in (save.old, save.new))
        lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", n=0, lineterm="")
    return "\n".join(lines)
