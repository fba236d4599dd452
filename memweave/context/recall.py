"""Find the memories that an agent needs now: for a prompt, or for the file, command or error of a tool call.

Nobody asked for them, so each needs more evidence than a search result. Evidence is given in log odds.
"""

from __future__ import annotations

import asyncio
import math
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

from memweave.context.budget import Line, Sections, hit_line
from memweave.context.past_talk import past_talk
from memweave.core.filters import Filters
from memweave.core.protocols import IndexView
from memweave.core.records import Candidate, QueryVector, Selection
from memweave.embeddings.base import mean
from memweave.search.query import Query
from memweave.search.ranking import params
from memweave.search.ranking.evidence import Corpus, Overlap, Terms
from memweave.search.ranking.score import Hit
from memweave.search.ranking.similarity import believable, content_terms
from memweave.search.searcher import Searcher
from memweave.text import errors
from memweave.text.tokenizer import words
from memweave.text.utterances import is_plan, is_question
from memweave.types import SearchResult
from memweave.workspace.citations import applies_to

_QUERY_CHARS = 1000
_READ_CHARS = 4000  # of a prompt, for its words
_SHORT_WORDS = 12  # in a longer prompt, an identifier is one of many
_RECENT_TURNS = 4  # these say what a short prompt is about
_MOST_LEADS = 40
_MOST_WITH_PATHS = 5000
_COUNTED_EXCHANGES = 600  # the newest, to tell how often a file is changed

_QUOTED = re.compile(r"""(["']).*?(?:\1|$)""")
_NEXT_COMMAND = re.compile(r"&&|\|\|?|;|\$\(")
_NAMES_FILE = re.compile(r"[\w./-]+\.\w{1,8}\b|[\w.-]+/[\w./-]*")


@dataclass(frozen=True, slots=True)
class Situation:
    """What a session has seen and done."""

    known: Collection[str] = ()  # the names of the lines that the agent has
    turns: Sequence[str] = ()  # the ids of its stored turns
    files: Collection[str] = ()  # those that it has read or changed
    leads: Mapping[str, float] = field(default_factory=dict)  # by id, the evidence from the last prompt


@dataclass(frozen=True, slots=True)
class Recalled:
    lines: list[tuple[float, Line]]  # each with its evidence
    talk: Sections = field(default_factory=dict)
    leads: Mapping[str, float] = field(default_factory=dict)
    covered: frozenset[str] = frozenset()  # the errors that some memory is about, shown now or not


def as_query(prompt: str) -> str:
    """What is asked stands at the start or the end, around what was pasted. A plan opens with its subject."""
    if len(prompt) <= _QUERY_CHARS or is_plan(prompt):
        return prompt[:_QUERY_CHARS]
    return f"{prompt[: _QUERY_CHARS * 3 // 5]}\n{prompt[-_QUERY_CHARS * 2 // 5 :]}"


async def for_prompt(searcher: Searcher, query: Query, prompt: str, situation: Situation) -> Recalled:
    reviewed = replace(query, filters=replace(query.filters, chats=False))
    async with searcher.candidates(reviewed) as (view, hits, vector):
        everything = view.under(query.filters)
        vector = vector if vector and vector.readable == 1 else None
        corpus = await searcher.corpus(everything, vector)
        asked = await asyncio.to_thread(Terms.of, f"{prompt[:_READ_CHARS]}\n{query.text}")
        texts = await asyncio.to_thread(lambda: [_terms_of(hit.chunk) for hit in hits])
        await corpus.read([asked, *texts])
        own = [believable(hit.chunk, vector) if vector else None for hit in hits]
        now = corpus.meanings(vector.vector if vector else None, own)
        lately = corpus.meanings(await _topic(everything, situation.turns, vector), own)
        applying = await _applying(view, {*situation.files, *_NAMES_FILE.findall(prompt[:_READ_CHARS])})
        weighed = []
        for hit, text, meaning, before in zip(hits, texts, now, lately, strict=True):
            overlap = corpus.overlap(asked, text)
            evidence = _evidence(overlap, meaning, before) + params.PUSH_FILE * (hit.chunk.memory in applying)
            evidence -= params.PUSH_CROWDED * corpus.crowding
            weighed.append((max(evidence, 0.0) if _is_asked_for(hit, overlap, query) else evidence, hit))
        weighed.sort(key=lambda pair: -pair[0])
        most = params.PUSHED_ON_QUESTION if is_question(query.text) else params.PUSHED_ON_PROMPT
        chosen = [(e, hit) for e, hit in weighed if e >= 0 and hit.chunk.memory not in situation.known][:most]
        results = await searcher.presented(view, [hit for _, hit in chosen], hits, reviewed, vector)
        talk = await past_talk(
            everything, query.filters, corpus, prompt, vector, situation.known, is_first=not situation.turns
        )
    lines = [(e, _line(result, searcher)) for (e, _), result in zip(chosen, results, strict=True)]
    return Recalled(
        lines, talk, {h.chunk.memory: round(e, 1) for e, h in weighed[:_MOST_LEADS] if h.chunk.memory}
    )


def _evidence(overlap: Overlap, meaning: float | None, before: float | None) -> float:
    if meaning is None:
        return params.PUSH_WORDS_ALONE * overlap.cosine * (overlap.words > 1) - params.PUSH_PRIOR
    topic = meaning if before is None else (1 - params.PUSH_EARLIER) * meaning + params.PUSH_EARLIER * before
    words = params.PUSH_WORDS * overlap.cosine + params.PUSH_WEIGHT * min(overlap.weight, params.MOST_WEIGHT)
    return params.PUSH_MEANING * topic + words - params.PUSH_PRIOR


def _is_asked_for(hit: Hit, overlap: Overlap, query: Query) -> bool:
    """Whether the prompt names the line's day, or the line holds its identifier or nearly all of its words.

    The vector of a long line says little about any one fact in it.
    """
    question = query.question
    if hit.parts.get("period", 0) > 0 and not question.has_topic:
        return True
    if overlap.weight < params.ASKED_WEIGHT * (overlap.words > 1):
        return False
    if hit.coverage >= params.ANSWERING_WORDS[0] and overlap.words >= 3 - is_question(question.text):
        return True
    codes = {item.word.exact for item in question.words if item.weight == params.IDENTIFIER}
    is_short = sum(item.is_content for item in question.words) <= _SHORT_WORDS
    return is_short and hit.parts["keyword"] >= hit.noise and not codes.isdisjoint(hit.chunk.terms.split())


async def _topic(view: IndexView, turns: Sequence[str], vector: QueryVector | None) -> bytes | None:
    """The mean vector of the session's last turns."""
    if not (turns and vector):
        return None
    chunks = await view.load(await view.chunks_of(turns[-_RECENT_TURNS:]), vector.space)
    first = {chunk.memory: chunk.vector for chunk in reversed(chunks) if chunk.vector}
    return mean(list(first.values())) if first else None


async def for_tool(
    searcher: Searcher,
    filters: Filters,
    command: str,
    failures: Sequence[str],
    files: Collection[str],
    situation: Situation,
) -> Recalled:
    """It goes by words and paths alone, so that no tool call waits for the model."""

    async def look(view: IndexView) -> Recalled:
        corpus, covered = Corpus(view), set()
        await corpus.read([])
        found = await _on_files(view, corpus, filters, files, situation)
        found += await _on_command(view, corpus, command, situation) if command else []
        found = sorted(found, key=lambda pair: -pair[0])[:1]
        for error in failures:
            about = await _on_error(view, corpus, error)
            covered |= {error} if about else set()
            found += about[:1]
        lines = [(evidence, _line(searcher.result_of(chunk), searcher)) for evidence, chunk in found]
        return Recalled(lines, covered=frozenset(covered))

    return await searcher.with_view(replace(filters, chats=False), look)


async def _on_files(
    view: IndexView, corpus: Corpus, filters: Filters, files: Collection[str], situation: Situation
) -> list[tuple[float, Candidate]]:
    """A file that most sessions change says little by itself."""
    applying = await _applying(view, files)
    if not (new := {name: globs for name, globs in applying.items() if name not in situation.known}):
        return []
    changes = await view.under(filters).records(Selection(("work",), limit=_COUNTED_EXCHANGES))
    changers: dict[str, set[str | None]] = {}
    for record in changes:
        for path in record.memory.paths:
            changers.setdefault(path, set()).add(record.memory.origin)
    most = math.log(len({record.memory.origin for record in changes}) + params.UNSEEN_SESSIONS)

    def evidence(name: str) -> float:
        sessions = {one for path, some in changers.items() if applies_to(new[name], path) for one in some}
        rarity = 1 - math.log(1 + len(sessions)) / most
        return params.FILE_RARITY * rarity + _lead(name, situation) - params.FILE_PRIOR - corpus.crowding

    passing = {name: value for name in new if (value := evidence(name)) >= 0}
    return [(passing[c.memory or ""], c) for c in await view.load(await view.chunks_of(passing))]


async def _on_command(
    view: IndexView, corpus: Corpus, command: str, situation: Situation
) -> list[tuple[float, Candidate]]:
    """A memory names a command if it holds the first two words of it side by side."""
    parts = _NEXT_COMMAND.split(_QUOTED.sub(" ", command[:_QUERY_CHARS].partition("\n")[0]))
    commands = {f" {' '.join(w.exact for w in words(part)[:2])} ": Terms.of(part) for part in parts}
    commands = {name: terms for name, terms in commands.items() if name.count(" ") > 2}
    await corpus.read(commands.values())
    found = []
    for chunk in await _holding(view, corpus, [term for terms in commands.values() for term in terms.exact]):
        shared = [terms.loose for name, terms in commands.items() if name in f" {chunk.terms} "]
        weight = max((corpus.weight(terms & _terms_of(chunk).exact) for terms in shared), default=0)
        evidence = (
            params.COMMAND_WORDS * weight
            + _lead(chunk.memory, situation)
            - params.COMMAND_PRIOR
            - corpus.crowding
        )
        if shared and evidence >= 0 and chunk.memory not in situation.known:
            found.append((evidence, chunk))
    return found


async def _on_error(view: IndexView, corpus: Corpus, error: str) -> list[tuple[float, Candidate]]:
    """The memories that name the error's code or rule, or hold most of its words, the best first."""
    said = Terms.of(errors.message(error))
    codes = Terms.of(" ".join(errors.codes_in(error))).exact
    await corpus.read([said])
    general = said.exact & Terms.of(errors.without_names(error)).exact
    found = []
    for chunk in await _holding(view, corpus, said.exact):
        shared = said.exact & _terms_of(chunk).exact
        share = corpus.weight(shared) / corpus.weight(general | shared) if len(shared) > 1 else 0.0
        is_named = not codes.isdisjoint(shared)
        if (share >= params.ERROR_SHARE or is_named) and corpus.weight(
            shared
        ) >= params.ERROR_WEIGHT * corpus.crowding:
            found.append((share + is_named + corpus.weight(shared), chunk))
    return sorted(found, key=lambda pair: -pair[0])


async def _holding(view: IndexView, corpus: Corpus, terms: Collection[str]) -> list[Candidate]:
    rarest = corpus.rarest(terms)
    return await view.load(await view.by_keyword(rarest, params.TOOL_CANDIDATES)) if rarest else []


async def _applying(view: IndexView, files: Collection[str]) -> dict[str, tuple[str, ...]]:
    """The ids of the memories that apply to any of these files, each with those of its paths that do."""
    records = await view.records(Selection(("applies",), limit=_MOST_WITH_PATHS)) if files else []
    globs = {glob for record in records for glob in record.memory.paths}
    fitting = {glob for glob in globs if any(applies_to([glob], file) for file in files)}
    return {r.memory.id: own for r in records if (own := tuple(fitting.intersection(r.memory.paths)))}


def _lead(name: str | None, situation: Situation) -> float:
    """What the last prompt adds, counted from a memory that has nothing to do with it."""
    return params.LEAD_SHARE * max(situation.leads.get(name or "", -math.inf) + params.PUSH_PRIOR, 0)


def _terms_of(chunk: Candidate) -> Terms:
    return Terms.of(
        f"{chunk.heading.rpartition(' > ')[2]}\n{chunk.text.removeprefix(f'- [{chunk.facet.type}]')}"
    )


def _line(hit: SearchResult, searcher: Searcher) -> Line:
    """Lines of one day, or with few words in common, are seldom each other's updates."""
    own = content_terms(hit.snippet)
    alike = (
        note for note in hit.later if len(own & content_terms(note.snippet)) >= params.LATER_SHARE * len(own)
    )
    later = tuple(note for note in alike if note.date != hit.date)[:1]
    return hit_line(replace(hit, later=later), searcher.root)
