"""Facts that change, look-alikes that do not, and questions that no note answers.

The notes are stored one by one, in order, as an agent would store them. In a second run, a perfect judge
replaces an old fact, but only if `related` names it.
"""

from __future__ import annotations

import datetime as dt
import tempfile
from collections.abc import Iterator
from typing import Any

from benchmarks.recall_sets import Case, Question
from memweave import MemoryConfig, SyncMemWeave

CONTEXT_TOKENS = 400
SURE = 0.7
LATEST = {"en": "What is the latest?", "vi": "Mới nhất là gì?", "zh": "最新情况是什么？"}

Outcomes = Iterator[tuple[str, bool]]


def outcomes(case: dict[str, Any], *, decide: bool) -> list[tuple[str, bool]]:
    with tempfile.TemporaryDirectory() as root, SyncMemWeave(MemoryConfig(root, progress=False)) as memory:
        found = [*_store(memory, case, decide), *_ask(memory, case)]
    return (
        [(f"decided, {name}", holds) for name, holds in found if name.startswith("changed")]
        if decide
        else found
    )


def as_daily_logs(case: dict[str, Any]) -> Case:
    """The same notes and answerable questions, for tools that read files."""
    files: dict[str, list[str]] = {}
    places = {}
    for day, text in sorted(case["notes"]):
        (lines := files.setdefault(f"memory/{day}.md", [])).append(f"- {text}")
        places[text] = frozenset({(f"memory/{day}.md", len(lines))})
    questions = [Question(q["q"], q["kind"], places[q["right"]]) for q in case["questions"] if q["right"]]
    return Case(case["name"], files, questions, dt.date.fromisoformat(case["today"]))


def _store(memory: SyncMemWeave, case: dict[str, Any], decide: bool) -> Outcomes:
    stale = {q["right"]: q["stale"] for q in case["questions"] if q["kind"] == "changed"}
    for day, text in sorted(case["notes"]):
        stored = memory.remember(text, at=f"{day}T12:00+00:00")
        if text in stale:
            named = [old for old in stored.related if stale[text] in old.text]
            yield "changed: `related` names the old fact", bool(named)
            if decide and named:
                memory.resolve(named[0].id, stored.id, replace=True)
    if not decide:
        pairs = [(pair.old.text, pair.new.text) for pair in memory.conflicts(10_000)]
        for new, old in stale.items():
            yield "changed: `conflicts` lists the pair", (old, new) in pairs
            yield "changed: among the first 20 pairs", (old, new) in pairs[:20]


def _ask(memory: SyncMemWeave, case: dict[str, Any]) -> Outcomes:
    today = dt.date.fromisoformat(case["today"])
    for question in case["questions"]:
        kind, right = question["kind"], question["right"]
        hits = memory.search(question["q"], as_of=today)
        sure = [hit.snippet for hit in hits if hit.score >= SURE]
        if right is None:
            yield f"{kind}: no hit scores {SURE}", not sure
            continue
        block = memory.context(question["q"], as_of=today, max_tokens=CONTEXT_TOKENS)
        yield f"answerable: the right note scores {SURE}", any(right in snippet for snippet in sure)
        yield f"{kind}: right first", bool(hits) and right in hits[0].snippet
        yield f"{kind}: right in context", right in block
        if kind == "changed":
            shown = [*hits[:2], *hits[0].later] if hits else []
            yield "changed: in the first two or under the first", any(right in hit.snippet for hit in shown)
            latest = memory.search(f"{question['q']} {LATEST[case['language']]}", as_of=today)
            yield (
                "changed: right first if the latest is asked for",
                bool(latest) and right in latest[0].snippet,
            )
            yield "changed: old fact out of context", question["stale"] not in block
