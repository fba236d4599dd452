"""Choose what to put in front of an agent for one prompt. Most prompts get nothing."""

from __future__ import annotations

import asyncio
from collections.abc import Collection
from dataclasses import replace

from memweave.core.scope import is_chat
from memweave.memories.block import Block, fit
from memweave.memories.context import Search, hit_line
from memweave.types import SearchResult

RECALL_TOKENS = 500

_MOST_LINES = 5
_CANDIDATES = 20  # some have been shown already
_QUERY_CHARS = 1000  # what is asked stands at the start or the end of a long prompt, around what was pasted


async def recall(
    search: Search, prompt: str, namespace: str | None, known: Collection[str], workspace: str
) -> Block:
    """`search` must treat its query as a prompt. `known` names the lines that the agent has seen."""
    half = _QUERY_CHARS // 2
    queries = [prompt] if len(prompt) <= _QUERY_CHARS else [prompt[:half], prompt[-half:]]
    options = {
        "namespace": namespace,
        "max_results": _CANDIDATES,
        "min_score": 0,
        "strategy": "hybrid",
        "rerank": False,
    }
    found = [await search(query, options) for query in queries]
    hits = sorted((hit for results in found for hit in results), key=lambda hit: -hit.score)
    lines = [(hit, hit_line(replace(hit, later=_worth_adding(hit)), workspace)) for hit in hits]
    lines = [(hit, line) for hit, line in lines if line.name not in known][:_MOST_LINES]
    sections = {
        "Relevant": [line for hit, line in lines if not is_chat(hit)],
        "Said earlier, and not reviewed": [line for hit, line in lines if is_chat(hit)],
    }
    return await asyncio.to_thread(fit, sections, RECALL_TOKENS, known=known, caveats=found[0].warnings)


def _worth_adding(hit: SearchResult) -> tuple[SearchResult, ...]:
    """Lines of one day are seldom each other's updates, and a prompt's budget is small."""
    return tuple(note for note in hit.later if note.date != hit.date or note.score >= hit.score / 2)[:2]
