"""What a query's grammar says about who and what it asks for, in English, Vietnamese and Chinese."""

from __future__ import annotations

import re

_PERSONAL = re.compile(
    r"\b(?:i|me|my|mine|myself|you|please|tôi|mình|tớ|bạn)\b|我(?![们們])|[你您请請]", re.IGNORECASE
)
# The second person with a past tense. "Can you recommend" asks for something new instead.
_ASSISTANT_SAID = re.compile(
    r"\b(?:(?:did|didn't|have|had|were) you|you(?:'ve|'d| have| had| just| once| also| previously)* "
    r"(?:\w{2,}[^\We]ed|said|told|gave|wrote|made|sent|found|chose|thought|were)"
    r"|your (?:earlier |last |previous )?(?:advice|answer|reply|idea|\w+(?:tion|sal))s?"
    r"|bạn (?:đã|từng|vừa))\b|[你您](?:之前|上次|以前|刚才|剛才|曾|.{1,4}[过過了的])",
    re.IGNORECASE,
)
# Words that ask for a period's notes without naming a topic.
_ANYTHING = re.compile(
    r"\b(?:happen(?:ed|s)?|work(?:ed)?|done|going|notes?|logs?|updates?|summary|summari[sz]e|show|list|tell|recap"
    r"|anything|everything|learn(?:ed|t)?|xảy ra|chuyện|làm|việc|ghi chú|tóm tắt)\b"
    r"|发生|發生|做|事情?|笔记|总结|工作",
    re.IGNORECASE,
)


def is_request(query: str) -> bool:
    """Whether the user speaks for themselves or addresses an assistant, as against looking something up."""
    return _PERSONAL.search(query) is not None


def asks_what_assistant_said(query: str) -> bool:
    return _ASSISTANT_SAID.search(query) is not None


def topic_of(query: str) -> str:
    return _ANYTHING.sub(" ", query)
