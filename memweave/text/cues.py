"""What the grammar of a query or a turn says about its purpose, in English, Vietnamese and Chinese."""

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


# An order has no subject and no auxiliary, unless it is meant to last.
_STATES = re.compile(
    r"\b(?:is|are|was|were|am|has|have|must|should|will|we|i|our|my|always|never|only|don't|do not|remember"
    r"|là|đã|phải|luôn|đừng|nhớ|tôi|mình|chúng ta)\b|[是我叫]|必须|必須|不要|记住|記住",
    re.IGNORECASE,
)
_POINTS = re.compile(r"\b(?:this|these|that's|it|here|again|này|đó|lại)\b|[这這那]", re.IGNORECASE)


def states_something(sentence: str) -> bool:
    return _STATES.search(sentence) is not None


def points_at_something(sentence: str) -> bool:
    """Whether it leans on what the speakers had in front of them."""
    return _POINTS.search(sentence) is not None


def is_request(query: str) -> bool:
    """Whether the user speaks for themselves or addresses an assistant, as against looking something up."""
    return _PERSONAL.search(query) is not None


def asks_what_assistant_said(query: str) -> bool:
    return _ASSISTANT_SAID.search(query) is not None


def topic_of(query: str) -> str:
    return _ANYTHING.sub(" ", query)
