"""What the grammar of a query or a turn says about its purpose, in English, Vietnamese and Chinese."""

from __future__ import annotations

import re

# A pronoun stands by itself, unlike the letters in "I/O", "sed -i" and "my.cnf".
_PERSONAL = re.compile(
    r"(?<![\w/.$-])(?:i|me|my|mine|myself|you|please|tôi|mình|tớ|bạn)(?![\w/=-]|\.\w)|我(?![们們])|[你您请請]",
    re.IGNORECASE,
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


_WHO = re.compile(r"\b(?:who|ai)\b|[谁誰]", re.IGNORECASE)
_WHEN = re.compile(
    r"^when\b|\b(?:since when|how long|(?:khi|lúc|ngày) nào|bao (?:giờ|lâu))\b"
    r"|什[么麼](?:时候|時候)|何[时時]|多久|哪天",
    re.IGNORECASE,
)
_NEWS = re.compile(
    r"\b(?:(?:latest|newest) (?:on|about|with|from)|news|progress|tin tức|tiến độ)\b"
    r"|进展|進展|近况|近況|动态",
    re.IGNORECASE,
)
# The noun that a question word stands with.
_FOCUS = re.compile(
    r"\b(?:which|what) (\w+) (?:did|do|does|is|are|was|were|has|have|am|will)\b|(\w+ (?!là )\w+) (?:nào|gì)\b"
    r"|(?:什么|什麼|哪[个個种種家款位])(\w\w)",
    re.IGNORECASE,
)


def is_request(query: str) -> bool:
    """Whether the user speaks for themselves or addresses an assistant, as against looking something up."""
    return _PERSONAL.search(query) is not None


def asks_what_assistant_said(query: str) -> bool:
    return _ASSISTANT_SAID.search(query) is not None


def asks_who(query: str) -> bool:
    return _WHO.search(query) is not None


def asks_when(query: str) -> bool:
    return _WHEN.search(query) is not None


def asks_for_news(query: str) -> bool:
    """Whether any note on the subject answers it, whatever that note says."""
    return _NEWS.search(query) is not None


def focus_of(query: str) -> str:
    """What kind of thing is asked for, such as "port" in "which port is open?", or ""."""
    found = _FOCUS.search(query)
    return found[found.lastindex or 0] if found else ""


def topic_of(query: str) -> str:
    return _ANYTHING.sub(" ", query)
