"""Run `learn`: each batch of exchanges is written completely or not at all."""

from __future__ import annotations

import asyncio
import difflib
import itertools
import logging
from collections import deque
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from memweave.core.filters import Filters, checked_name
from memweave.core.protocols import LanguageModel
from memweave.core.records import RememberArguments
from memweave.core.validation import MAX_QUERY_CHARS, require
from memweave.exceptions import (
    BadReplyError,
    ConfigError,
    LanguageModelError,
    MemWeaveError,
    OutdatedError,
    PurgedError,
    SecretError,
)
from memweave.learning.distill import distill
from memweave.learning.exchanges import Exchange, batches, exchanges, read_turns, said_again
from memweave.learning.judge_conflicts import tidy
from memweave.learning.plan import Planner, Step, take
from memweave.learning.summary import Conversation, Heard, Progress, as_heard, window
from memweave.llm.chat import ChatModel, LlmClient
from memweave.memories.request import announce, changed_values
from memweave.memories.store import Store, Transaction
from memweave.text.display import count, storable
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
        if self._served:
            await asyncio.to_thread(self._served.close)

    async def learn(
        self,
        messages: Any,
        filters: Filters,
        name: str | None,
        common: RememberArguments,
        *,
        instructions: str | None,
        key: str | None,
        dry_run: bool,
    ) -> LearnResult:
        """Each new memory is stored with the arguments `common`."""
        is_usable = instructions is None or (
            isinstance(instructions, str) and len(instructions) <= MAX_QUERY_CHARS
        )
        require(is_usable, "instructions", f"a string of up to {MAX_QUERY_CHARS:,} characters", instructions)
        changed_values(
            common, self._config, SecretFilter(self._config.secrets)
        )  # before a request is paid for
        key, pending, is_named = checked_name("idempotency_key", key), bool(common.get("pending")), bool(name)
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
            if not dry_run:  # this completes a write that was interrupted
                await self._store.transact(filters.user, lambda _: self._store.indexer.sync(always=True))
            if is_instalment and key:
                every = [replace(exchange, content=exchange.content + key) for exchange in every]
            elif is_instalment:
                learned = (await self._store.preview(conversation.progress)).value.learned
                every = said_again(every, list(learned))
            planner = Planner(self._store, filters, name, common, instructions and storable(instructions))
            run = _Run(self._store, planner, conversation, result, purges, is_named)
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
            if not self._conversations[old].turn.locked():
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
        is_named: bool,
    ) -> None:
        """Only a conversation that `is_named` can go on in a call that lacks its earlier messages."""
        self._store, self._planner, self._is_named = store, planner, is_named
        self._conversation, self._result, self._purges = conversation, result, purges
        self._dry_run = result.diff is not None

    async def through(self, every: Sequence[Exchange], model: LanguageModel | None) -> LearnResult:
        progress = (await self._store.preview(self._conversation.progress)).value
        learned = [exchange for exchange in every if exchange.digest in progress.learned]
        known = {turn.number for exchange in learned for turn in exchange.turns}
        self._result = replace(self._result, messages_skipped=len(known))
        if model:
            await self._as_facts(LlmClient(model), every, progress)
        elif new := [exchange for exchange in every if exchange.digest not in progress.learned]:
            await self._planner.as_episodes([turn for exchange in new for turn in exchange.turns])
            await self._write(new)
        if self._dry_run:
            return await self._preview()
        await self._store.indexer.embed_new(self._conversation.owner[0], all_of_it=model is None)
        return self._result

    async def _as_facts(self, asker: LlmClient, every: Sequence[Exchange], progress: Progress) -> None:
        conversation, in_call = self._conversation, as_heard(every)
        kept = await asyncio.to_thread(conversation.kept, self._store.workspace) if self._is_named else {}
        known = {digest: said for digest, said in kept.items() if digest not in in_call} | in_call
        waiting = deque(batches([exchange for exchange in every if exchange.digest not in progress.learned]))
        while waiting:
            batch, planned = waiting.popleft(), len(self._planner.unwritten)
            turns = [turn for exchange in batch for turn in exchange.turns]
            before, heard = (
                _until(known, batch[0].digest),
                _until(known, batch[-1].digest) | as_heard(batch),
            )
            try:
                summary = (await self._store.preview(conversation.progress)).value.summary
                await self._planner.as_facts(asker, turns, window(before), summary)
                await self._write(batch, heard if self._is_named else None)
            except (BadReplyError, OutdatedError, SecretError) as error:
                self._planner.abandon(planned)
                # Less may fit, and the rest is kept.
                if len(batch) > 1 and not isinstance(error, PurgedError):
                    waiting.extendleft([batch[len(batch) // 2 :], batch[: len(batch) // 2]])
                    continue
                failure = Failure(turns[0].number, str(error))
                log.warning("message %d was not learned: %s", failure.message, failure.cause)
                self._result = replace(self._result, failures=(*self._result.failures, failure))
                if isinstance(error, PurgedError):
                    break
            except LanguageModelError as error:
                resume = f"stopped at message {turns[0].number}, where the same call resumes"
                done = count(every.index(batch[0]), "exchange")
                raise LanguageModelError(f"{error}; {resume} ({done} done)") from error.__cause__
            else:
                await self._summarise(asker, heard)
        self._result = replace(self._result, tokens_used=asker.tokens_used)

    async def _summarise(self, asker: LlmClient, heard: Heard) -> None:
        try:
            if not self._dry_run:
                await self._conversation.summarise(asker, self._store, heard, self._purges)
        except MemWeaveError as error:
            log.warning(
                "the summary of %s is behind until its next messages: %s", self._conversation.name, error
            )

    async def _write(self, learned: Sequence[Exchange], heard: Heard | None = None) -> None:
        if self._dry_run:
            return
        conversation = self._conversation
        steps, digests = self._planner.unwritten, [exchange.digest for exchange in learned]

        def change(edit: ChangeSet) -> tuple[list[Operation], list[Relation]]:
            self._purges.check(*self._conversation.owner, self._conversation.name)
            if set(digests) <= set(self._conversation.progress(ChangeSet(self._store.workspace)).learned):
                return [], []  # another process has learned them meanwhile
            done = take(edit, steps, pending=self._result.pending)
            self._conversation.note_learned(edit, digests, summarise=self._result.extracted)
            return done

        def keep(edit: ChangeSet) -> None:
            if heard and not self._purges.is_touched(*conversation.owner, conversation.name):
                conversation.keep(self._store.workspace, heard, conversation.progress(edit))

        async def write(tx: Transaction) -> None:
            self._report(*(await tx.apply(change)).value)
            await self._store.preview(keep)

        await self._store.transact(conversation.owner[0], write)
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


def _until(heard: Heard, digest: str) -> Heard:
    return dict(itertools.takewhile(lambda item: item[0] != digest, heard.items()))


def _diff(edit: ChangeSet) -> str:
    lines: list[str] = []
    for path, save in edit.saves.items():
        old, new = (split_lines(decode(data or b"").text) for data in (save.old, save.new))
        lines += difflib.unified_diff(old, new, f"a/{path}", f"b/{path}", n=0, lineterm="")
    return "\n".join(lines)
