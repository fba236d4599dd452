"""Decide which changes an exchange of messages calls for. Nothing here writes."""

from __future__ import annotations

import asyncio
from collections.abc import Sequence
from dataclasses import replace

from memweave.core.arguments import RememberArguments
from memweave.core.records import Selection
from memweave.core.scope import Filters
from memweave.indexer import Indexer
from memweave.learning.asking import Asker
from memweave.learning.entities import Names, Statement
from memweave.learning.extract import Fact, Triple, extract
from memweave.learning.messages import Turn
from memweave.learning.reconcile import SIMILAR, Decision, decide
from memweave.learning.steps import Step
from memweave.memories.catalog import Catalog
from memweave.memories.remembering import Rememberer
from memweave.memories.request import Request, make_request
from memweave.search.links import links, named_in, touching
from memweave.search.question import read_question
from memweave.text.facts import fact_key
from memweave.text.redaction import redact
from memweave.types import EPISODIC, Memory, Relation

_KNOWN_RELATIONS = 15
_UNWRITTEN = 5  # how many of this run's unwritten facts the model is also shown


class Planner:
    """Plans steps. `unwritten` holds those that are decided but not yet saved, which in a dry run is all."""

    def __init__(
        self,
        catalog: Catalog,
        rememberer: Rememberer,
        indexer: Indexer,
        filters: Filters,
        conversation: str,
        pending: bool,
    ) -> None:
        self._catalog, self._rememberer, self._embedder = catalog, rememberer, indexer.embedder
        self._workspace, self._config = indexer.workspace, indexer.workspace.config
        self._filters, self._conversation, self._pending = filters, conversation, pending
        self._names: Names | None = None
        self.unwritten: list[Step] = []

    async def as_episodes(self, turns: Sequence[Turn]) -> None:
        def step(turn: Turn) -> Step:
            request = self._request(f"{turn.speaker}: {turn.text}", turn, EPISODIC)
            return Step("ADD", replace(request, is_turn=True), turn.number)

        self.unwritten += await asyncio.to_thread(lambda: list(map(step, turns)))

    async def as_facts(
        self, asker: Asker, turns: Sequence[Turn], earlier: Sequence[Turn], summary: str
    ) -> None:
        today = self._config.now().date()
        facts = await extract(
            asker, turns, earlier, summary, await self._known_relations(turns), self._filters.user, today
        )
        for fact in facts:
            self.unwritten.append(await self._step(asker, fact))

    def abandon(self, keep: int) -> None:
        del self.unwritten[keep:]
        self._names = None

    async def _step(self, asker: Asker, fact: Fact) -> Step:
        request, spent = self._request(fact.text, fact.turn), asker.tokens_used
        if repeat := await self._repeat_of(request.text):
            decision = Decision("NOOP", request.text, repeat)
        elif similar := await self._similar(request.text):
            decision = await decide(asker, request.text, request.at.date(), similar)
        else:
            decision = Decision("ADD", request.text)
        target, request = decision.target, self._request(decision.text, fact.turn)
        if decision.kind == "DELETE" and target:
            request = replace(
                request, values={**request.values, "pinned": target.pinned, "importance": target.importance}
            )
        # A repeat of this very message's fact was left by an interrupted run, perhaps without its relations.
        is_news = decision.kind != "NOOP" or bool(
            target and target.origin == request.values["src"] and self._filters.owns(target)
        )
        statements = [await self._statement(triple, request) for triple in fact.triples if is_news]
        outdated = await self._catalog.derived_from([target]) if decision.kind == "DELETE" and target else []
        restated = {(s.triple.relation, s.triple.target.name) for s in statements if s and not s.triple.ended}
        outdated = [r for r in outdated if r.link and (r.link.relation, r.link.target) not in restated]
        tokens, stated = asker.tokens_used - spent, [*filter(None, statements)]
        return Step(decision.kind, request, fact.turn.number, target, tokens, stated, outdated)

    def _request(self, text: str, turn: Turn, kind: str | None = None) -> Request:
        filters = self._filters
        scope = RememberArguments(
            user=filters.user, agent=filters.agent, namespace=filters.namespace, type=filters.type or kind
        )
        origin = f"{self._conversation}#{turn.number}"
        scope["via"] = None if kind else "model"  # with a kind, the turn is stored as it was said
        return make_request(
            self._workspace, text, {**scope, "at": turn.at, "origin": origin, "pending": self._pending}
        )

    async def _repeat_of(self, text: str) -> Memory | None:
        """Find an exact repeat among all visible memories, so that a recalled shared one is not stored
        again.
        """
        key = fact_key(text)
        selection = Selection(statuses=("active", "pending") if self._pending else ("active",), facts=(key,))
        stored = await self._catalog.records(replace(self._filters, type=None), selection)
        found = self._with_unwritten([record.memory for record in stored], len(self.unwritten))
        return next((memory for memory in found if fact_key(memory.text) == key), None)

    async def _similar(self, text: str) -> list[Memory]:
        """Find similar memories in the caller's own scope only, so that the model cannot change any other."""
        own = replace(self._filters, own_only=True)
        found = [memory for memory, _ in await self._rememberer.similar(text, own, SIMILAR, 0.0)]
        return self._with_unwritten(found, 0 if self._pending else _UNWRITTEN)[:SIMILAR]

    def _with_unwritten(self, stored: list[Memory], most: int) -> list[Memory]:
        memories = {memory.id: memory for memory in stored}
        new: dict[str, Memory] = {}
        for step in self.unwritten:
            if step.kind == "DELETE" and step.target and not self._pending:
                memories.pop(step.target.id, None)
                new.pop(step.target.id, None)
            if step.kind != "NOOP" and not (step.kind == "UPDATE" and self._pending):
                memory = step.expected()
                (memories if memory.id in memories else new)[memory.id] = memory
        return [*list(new.values())[::-1][:most], *memories.values()]

    async def _known_relations(self, turns: Sequence[Turn]) -> list[Relation]:
        today = self._config.now().date()
        said = [
            " ".join(filter(None, [self._filters.user, turn.speaker, turn.text[:1000]])) for turn in turns
        ]
        questions = await asyncio.to_thread(lambda: [read_question(text, today) for text in said])
        async with self._catalog.view(Filters(user=self._filters.user, agent=self._filters.agent)) as view:
            named = {key for question in questions for key in await named_in(view, question)}
            return [
                link for link in links(await touching(view, named, _KNOWN_RELATIONS)) if link.holds_on(today)
            ]

    async def _statement(self, triple: Triple, request: Request) -> Statement | None:
        if any(redact(entity.name)[1] for entity in (triple.source, triple.target)):
            return None
        if self._names is None:
            records = await self._catalog.records(
                Filters(user=self._filters.user, agent=self._filters.agent), Selection(("entity",))
            )
            self._names = Names(records, request.owner, self._embedder, self._config.llm.entity_similarity)
        resolved = await self._names.resolved(triple)
        return Statement.of(resolved, self._names, request.at.date()) if resolved else None
