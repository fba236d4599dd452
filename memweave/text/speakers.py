"""The label in front of a line: `Database: PostgreSQL`, or the speaker in `Dana: hello`."""

from __future__ import annotations

import functools
import re
from collections.abc import Mapping

from memweave.text.tokenizer import words

_LABEL = re.compile(
    r"[\s>*_+-]*(?:\[[^\]\n]{0,30}\]\s*|\d\d?:\d\d\s+)?"
    r"[*_]*([^\W\d_][\w.'’-]*(?: [\w.'’-]+){0,2})[*_]*(?::[*_]*\s|：)"
)
_MAX_LABEL_CHARS = 30
# The usual speaker labels, as keywords. Working out the last two of each would slow every new process.
_ROLE_KEYWORDS = {
    "assistant": "assist, ai, bot, agent, model, chatgpt, codex, gemini, cursor, claud, "
    "trơ\u0323 ly\u0301, 助手",
    "user": "user, human, me, ngươi\u0300 dung\u0300, 用户",
}
ROLES = {name: role for role, listed in _ROLE_KEYWORDS.items() for name in listed.split(", ")}


def label(text: str) -> tuple[str, ...]:
    head = text[:100]
    found = _LABEL.match(head) if ":" in head or "：" in head else None
    return _keywords(found[1]) if found and len(found[1]) <= _MAX_LABEL_CHARS else ()


@functools.lru_cache(maxsize=1024)
def _keywords(name: str) -> tuple[str, ...]:
    return tuple(word.exact for word in words(name))


def speakers(labels: Mapping[str, int]) -> set[str]:
    """Given how many blocks have each label, and "" for none, return those that alternate like speakers."""
    repeated = {name for name, count in labels.items() if name and count > 1}
    is_talk = len(repeated) > 1 and 2 * sum(map(labels.__getitem__, repeated)) >= sum(labels.values())
    return repeated if is_talk else set()
