"""Choose what to put in front of an agent for one prompt. Most prompts get nothing."""

from __future__ import annotations

from collections.abc import Collection

from memweave.memories.block import Block, fit
from memweave.memories.context import Search, hit_line

RECALL_TOKENS = 500


async def recall(
    search: Search, prompt: str, namespace: str | None, known: Collection[str], workspace: str
) -> Block:
    hits = await search(prompt, {"namespace": namespace, "explain": True, "max_results": 20})
    return fit(
        {"Relevant": [hit_line(h, workspace) for h in hits if h.score > 0.6]}, RECALL_TOKENS, known=known
    )
