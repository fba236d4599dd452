"""The label in front of a line: `Database: PostgreSQL`, or the speaker in `Dana: hello`."""

from __future__ import annotations

import functools
import re
from collections import Counter
from collections.abc import Sequence

from memweave.text.words import words

_LABEL = re.compile(
    r"[\s>*_+-]*(?:\[[^\]\n]{0,30}\]\s*|\d\d?:\d\d\s+)?"
    r"[*_]*([^\W\d_][\w.'’-]*(?: [\w.'’-]+){0,2})[*_]*(?::[*_]*\s|：)"
)
_MAX_LABEL_CHARS = 30
_ROLES = {
    "assistant": "Assistant, AI, Bot, Agent, Model, ChatGPT, Codex, Gemini, Cursor, Claude, Trợ lý, 助手",
    "user": "User, Human, Me, Người dùng, 用户",
}


def label(text: str) -> tuple[str, ...]:
    head = text[:100]
    found = _LABEL.match(head) if ":" in head or "：" in head else None
    return (
        tuple(word.exact for word in words(found[1])) if found and len(found[1]) <= _MAX_LABEL_CHARS else ()
    )


def speakers(labels: Sequence[tuple[str, ...]]) -> set[tuple[str, ...]]:
    """Given each block's label, return those that alternate like speakers in a conversation."""
    turns = Counter(filter(None, labels))
    repeated = {name for name, count in turns.items() if count > 1}
    return (
        repeated if len(repeated) > 1 and 2 * sum(map(turns.__getitem__, repeated)) >= len(labels) else set()
    )


@functools.cache
def roles() -> dict[str, str]:
    """Map the keywords of the usual speaker labels to "assistant" or "user"."""
    names = ((name, role) for role, listed in _ROLES.items() for name in listed.split(", "))
    return {" ".join(word.exact for word in words(name)): role for name, role in names}
