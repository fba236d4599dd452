"""Decide what each new fact does to the memory, and write those steps."""

from __future__ import annotations

import asyncio
import itertools
import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memweave.core.filters import Filters, facet_of
from memweave.core.records import Record, RememberArguments, Selection
from memweave.exceptions import OutdatedError
from memweave.learning.decide import SHOWN_CHARS, Decision, Kind, decide
from memweave.learning.entities import Names, Statement, state
from memweave.learning.extract import Fact, Triple, extract
from memweave.llm.chat import LlmClient
from memweave.markdown.note import short_id
from memweave.memories.remember import additions, place, similar
from memweave.memories.request import Request, about, inherited_pin, make_request
from memweave.memories.store import Store, end_relations, revise
from memweave.search.query import read_question
from memweave.search.ranking import params
from memweave.search.retrieval import links, named_in, touching
from memweave.text.fingerprint import fact_key
from memweave.text.redaction import redact
from memweave.transcripts.base import Message
from memweave.types import EPISODIC, Memory, Operation, Relation
from memweave.workspace.transaction import ChangeSet

SIMILAR = 10

_MOST_SIMILAR = 60  # in one request
_KNOWN_RELATIONS = 15


@dataclass(frozen=True, slots=True)
class Step:
    kind: Kind
    request: Request
    message: int
    targets: Sequence[Memory] = ()  # only a DELETE has several
    tokens_used: int = 0
    statements: Sequence[Statement] = ()
    outdated: Sequence[Record] = ()  # relations drawn from the targets that are struck

    def expected(self) -> Memory:
        """Predict the stored memory, so that later facts can be compared with it before it is written."""
        if self.kind == "UPDATE" and self.targets:
            return replace(self.targets[0], text=self.request.text)
        request, (user, agent) = self.request, self.request.owner
        scope = (request.type, user, agent, request.filters.namespace)
        return Memory(
            request.id,
            request.text,
            request.place()[0],
            0,
            0,
            *scope,
            request.at.date(),
            pinned=bool(request.values.get("pinned")),
            expires=request.values.get("expires"),
        )


def take(edit: ChangeSet, steps: Sequence[Step], *, pending: bool) -> tuple[list[Operation], list[Relation]]:
    if all(step.kind == "ADD" and not step.statements for step in steps):  # many, so in one pass
        placed = place(edit, [step.request for step in steps])
        return [done for pair in zip(steps, placed, strict=True) for done in _operations(*pair)], []
    operations, relations = list[Operation](), list[Relation]()
    for step in steps:
        memory = _write(edit, step, pending)
        operations += _operations(step, memory)
        if not pending:
            outdated = [*step.outdated, *_just_stated(step, steps, relations)]
            relations += end_relations(edit, outdated, step.request.at.date())
        for statement in step.statements if memory else ():
            assert memory
            relations += state(edit, statement, memory, pending=pending)
    return operations, list({relation.id: relation for relation in relations}.values())


def _just_stated(step: Step, steps: Sequence[Step], written: Sequence[Relation]) -> Iterator[Record]:
    """The relations of the facts that `step` outdates, where those are part of the same write."""
    struck = {old.id for old in step.targets if step.kind == "DELETE"}
    restated = _affirmed(step.statements)
    for earlier in (other for other in steps if other.request.id in struck):
        ids = {statement.id for statement in earlier.statements}
        for link in (
            link for link in written if link.id in ids and (link.relation, link.target) not in restated
        ):
            memory = replace(earlier.expected(), id=link.id, path=link.path)
            yield Record("relation", memory, facet_of(memory, ""), "", link)


def _affirmed(statements: Sequence[Statement]) -> set[tuple[str, str]]:
    return {(s.triple.relation, s.triple.target.name) for s in statements if not s.triple.ended}


def require_unchanged(edit: ChangeSet, memory: Memory) -> None:
    draft = edit.draft(memory.path)
    present = [
        draft.replaced.get(part.block.start, part.entry) for part in draft.find(memory.id) if part.counts
    ]
    present += [entry for entry in draft.added if entry.fields.get("id") == memory.id]
    if not any(entry and entry.text == memory.text and not entry.struck for entry in present):
        raise OutdatedError(f"{memory.id} changed while the model was deciding about it")


def _write(edit: ChangeSet, step: Step, pending: bool) -> Memory | None:
    request = step.request
    targets = [_located(edit, target) for target in step.targets]
    if step.kind == "NOOP":
        if targets and request.filters.owns(targets[0]) and (more := _kept_from(request, targets[0])):
            require_unchanged(edit, targets[0])
            revise(edit, targets[:1], **more)
        return targets[0] if targets else None
    if not targets:
        return place(edit, [request])[0]
    for target in targets:
        require_unchanged(edit, target)
    first, *others = targets
    if pending:
        proposal = {**request.values, "op": step.kind.lower(), "of": f"{first.id}.{first.rev}"}
        why = {"via": "model", "src": request.values["src"], "why": f"outdated by: {request.text}"}
        doubts = (replace(request, id=short_id(os.urandom(8)), text=old.text, values=why) for old in others)
        further = (about(doubt, old, "forget") for doubt, old in zip(doubts, others, strict=True))
        return place(edit, [replace(request, values=proposal), *further])[0]
    if step.kind == "UPDATE":
        revise(
            edit,
            [first],
            text=request.text,
            src=request.values["src"],
            via="model",
            **_kept_from(request, first),
        )
        return first
    [memory] = place(edit, [request], replaced={request.id: [first]})
    for old in (old for old in others if old.id != memory.id):
        revise(edit, [old], struck=True, by=memory.id)
    return memory


def _located(edit: ChangeSet, memory: Memory) -> Memory:
    """One that is only planned so far has no file yet."""
    if memory.start_line:
        return memory
    return replace(
        memory, path=edit.appendable(edit.privacy.place(memory.path, (memory.user, memory.agent))).path
    )


def _kept_from(request: Request, memory: Memory) -> dict[str, Any]:
    """What a fact that gets no line of its own adds to the memory that holds it."""
    return {key: value for key, value in additions(request, memory).items() if key != "type"}


def _operations(step: Step, memory: Memory | None) -> Iterator[Operation]:
    """A fact that outdates several memories is listed once for each."""
    is_repeat = step.kind == "ADD" and memory is not None and memory.id != step.request.id
    done = Operation(
        "NOOP" if is_repeat else step.kind, step.request.text, step.message, memory.id if memory else None
    )
    if step.kind in ("ADD", "NOOP"):
        yield replace(done, tokens_used=step.tokens_used)
        return
    for old in step.targets:
        yield replace(
            done, old_id=old.id, old_text=old.text, tokens_used=step.tokens_used // len(step.targets)
        )


class Planner:
    """Plans steps. `unwritten` holds those that are decided but not yet saved, which in a dry run is all."""

    def __init__(
        self,
        store: Store,
        filters: Filters,
        conversation: str,
        common: RememberArguments,
        instructions: str | None = None,
    ) -> None:
        """Each new memory is stored with the arguments `common`."""
        self._store, self._catalog, self._embedder = store, store.catalog, store.indexer.embedder
        self._workspace, self._config = store.workspace, store.config
        self._filters, self._conversation, self._common = filters, conversation, common
        self._pending, self._instructions = bool(common.get("pending")), instructions
        self._names: Names | None = None
        self.unwritten: list[Step] = []

    async def as_episodes(self, turns: Sequence[Message]) -> None:
        def step(turn: Message) -> Step:
            request = self._request(f"{turn.speaker}: {turn.text}", turn, EPISODIC)
            return Step("ADD", replace(request, is_turn=True), turn.number)

        self.unwritten += await asyncio.to_thread(lambda: list(map(step, turns)))

    async def as_facts(
        self, asker: LlmClient, turns: Sequence[Message], earlier: Sequence[Message], summary: str
    ) -> None:
        """Two requests: one for the facts of these turns, and one for what all of them do to the memory."""
        known, today = await self._known_relations(turns), self._config.now().date()
        facts = await extract(
            asker, turns, earlier, summary, known, self._filters.user, today, self._instructions
        )
        requests = await asyncio.to_thread(
            lambda: [self._request(f.text, f.turn, pinned=f.pinned) for f in facts]
        )
        repeats, spent = await self._repeats(requests), asker.tokens_used
        news = [number for number, repeat in enumerate(repeats) if repeat is None]
        decisions = dict(zip(news, await self._decide(asker, [requests[n] for n in news]), strict=True))
        tokens, holders = (asker.tokens_used - spent) // max(len(news), 1), list[Memory | None]()
        for number, (fact, request, repeat) in enumerate(zip(facts, requests, repeats, strict=True)):
            decision = Decision("NOOP", [repeat]) if repeat else decisions[number]
            named = (holders[news[t]] if isinstance(t, int) else t for t in decision.targets)
            step = await self._step(fact, request, decision, [*filter(None, named)])
            self.unwritten.append(replace(step, tokens_used=0 if repeat else tokens))
            holders.append(next(iter(step.targets), None) if step.kind == "NOOP" else step.expected())

    def abandon(self, keep: int) -> None:
        del self.unwritten[keep:]
        self._names = None

    async def _decide(self, asker: LlmClient, requests: Sequence[Request]) -> list[Decision]:
        """The model sees the caller's own scope only, so that it cannot change any other."""
        own = replace(self._filters, own_only=True)
        nearest = [await similar(self._store, r.text, own, SIMILAR, params.RELATED_SCORE) for r in requests]
        by_rank = (found[0] for rank in itertools.zip_longest(*nearest) for found in rank if found)
        stored = list({memory.id: memory for memory in by_rank}.values())[:_MOST_SIMILAR]
        offered = self._with_unwritten(stored, 0 if self._pending else _MOST_SIMILAR)
        is_one_message = len({request.values["src"] for request in requests}) == 1
        if not requests or (not offered and (is_one_message or self._pending)):
            return [Decision()] * len(requests)
        return await decide(asker, [(request.text, request.at.date()) for request in requests], offered)

    async def _step(self, fact: Fact, request: Request, decision: Decision, named: list[Memory]) -> Step:
        kind, targets = self._possible(decision, request, named)
        if kind == "UPDATE":
            request = self._request(decision.text, fact.turn, pinned=fact.pinned)
        if kind == "DELETE":
            pin = next((inherited_pin(old) for old in targets if old.pinned), {})
            kept = {"importance": max(old.importance for old in targets), **pin}
            request = replace(request, values={**kept, **request.values})
        # A repeat of this very message's fact was left by an interrupted run, perhaps without its relations.
        is_news = kind != "NOOP" or any(
            old.origin == request.values["src"] and self._filters.owns(old) for old in targets
        )
        statements = [await self._statement(triple, request) for triple in fact.triples if is_news]
        outdated = await self._catalog.derived_from(targets) if kind == "DELETE" else []
        restated = _affirmed(stated := [*filter(None, statements)])
        outdated = [r for r in outdated if r.link and (r.link.relation, r.link.target) not in restated]
        return Step(kind, request, fact.turn.number, targets, 0, stated, outdated)

    def _possible(
        self, decision: Decision, request: Request, named: list[Memory]
    ) -> tuple[Kind, list[Memory]]:
        """What is left of a decision after the earlier ones. Where nothing is, the fact is added."""
        now = {memory.id: memory for memory in self._with_unwritten(named, len(self.unwritten))}
        targets = [now[name] for name in dict.fromkeys(m.id for m in named) if name in now]
        if self._pending and decision.kind != "NOOP":  # a proposal cannot be about another one
            targets = [old for old in targets if old.start_line and old.status == "active"]
        if decision.kind == "UPDATE" and targets:
            # A rewrite would lose what the model did not see, or make a passing detail last.
            is_unseen = targets[0].text != named[0].text or len(targets[0].text) > SHOWN_CHARS
            if is_unseen or (request.values.get("expires") and not targets[0].expires):
                targets = []
        return (decision.kind, targets) if targets or (decision.kind == "NOOP" and not named) else ("ADD", [])

    def _request(self, text: str, turn: Message, kind: str | None = None, *, pinned: bool = False) -> Request:
        filters = self._filters
        scope = RememberArguments(
            user=filters.user, agent=filters.agent, namespace=filters.namespace, type=filters.type or kind
        )
        scope["via"] = None if kind else "model"  # with a kind, the turn is stored as it was said
        said = RememberArguments(
            at=turn.at, origin=f"{self._conversation}#{turn.number}", pinned=pinned or None
        )
        return make_request(self._workspace, text, {**self._common, **scope, **said})

    async def _repeats(self, requests: Sequence[Request]) -> list[Memory | None]:
        """Find exact repeats among all visible memories, so that a shared one is not stored again."""
        keys = tuple(fact_key(request.text) for request in requests)
        selection = Selection(statuses=("active", "pending") if self._pending else ("active",), facts=keys)
        stored = await self._catalog.records(replace(self._filters, type=None), selection) if keys else []
        known = self._with_unwritten([record.memory for record in stored], len(self.unwritten))
        by_key = {fact_key(memory.text): memory for memory in reversed(known)}
        return list(map(by_key.get, keys))

    def _with_unwritten(self, stored: list[Memory], most: int) -> list[Memory]:
        """These memories as they will be, after up to `most` of the latest that are only planned."""
        memories = {memory.id: memory for memory in stored}
        new: dict[str, Memory] = {}
        for step in self.unwritten:
            for old in step.targets if step.kind == "DELETE" and not self._pending else ():
                memories.pop(old.id, None)
                new.pop(old.id, None)
            if step.kind != "NOOP" and not (step.kind == "UPDATE" and self._pending):
                memory = step.expected()
                (memories if memory.id in memories else new)[memory.id] = memory
        return [*list(new.values())[::-1][:most], *memories.values()]

    async def _known_relations(self, turns: Sequence[Message]) -> list[Relation]:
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
        return Statement.of(resolved, self._names, request.at) if resolved else None
