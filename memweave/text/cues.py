"""Words that show whether a sentence is about a change or the past, in English, Vietnamese and Chinese."""

from __future__ import annotations

import re

_CHANGE = re.compile(
    r"\b(?:now|no longer|any ?more|instead|as of|henceforth|from (?:today|tomorrow|next)"
    r"|(?:took|takes|taking|handed) over"
    r"|(?:mov|chang|replac|migrat|[a-z]*grad|updat|renam|rais|increas|decreas|reduc|doubl|halv|postpon"
    r"|reschedul|revis|relocat|retir|supersed|deprecat|remov|disabl)(?:ed|es|ing)"
    r"|(?:switch|lower|extend|shorten|bump|push|delay|cancell?|dropp|slipp|stopp|swapp|revert|shift|transferr)"
    r"(?:ed|es|ing)|cut to|gave up|(?:start|join)ed|no more|(?:up|down) (?:to|from)"
    r"|re-?(?:built|wrote|written|did|done|made|designed|implemented|assigned|set)|ported|converted"
    r"|(?:(?<!\w )|(?:the|our|a|my|his|her|their|your) )new"
    r"|correction|actually|was wrong|turns out|became|quit"
    r"|đổi|chuyển|thay|dời|lùi|hoãn|tăng|giảm|nâng|huỷ|hủy|mới|từ nay|từ giờ|bây giờ|không còn|đính chính)\b"
    r"|改|涨|换|換|迁|遷|搬|调整|調整|调到|升级|提高|降低|降到|增加|减少|延长|缩短|推迟|提前|取消|不再|现在|現在|接手|更正|新的",
    re.IGNORECASE,
)
_PAST = re.compile(
    r"\b(?:did|didn't|was|were|had|used to|before|previous(?:ly)?|original(?:ly)?|first|old|former(?:ly)?|why"
    r"|trước|từng|cũ|ban đầu|đầu tiên|tại sao|vì sao)\b|以前|之前|原来|曾经|最初|第一次|为什么",
    re.IGNORECASE,
)
_ORIGINAL = re.compile(
    r"\b(?:original(?:ly)?|initial(?:ly)?|at first|ban đầu|lúc đầu)\b|最初|原来|一开始", re.IGNORECASE
)
# Words that ask for a period's notes without naming a topic.
_ANYTHING = re.compile(
    r"\b(?:happen(?:ed|s)?|work(?:ed)?|done|going|notes?|logs?|updates?|summary|summari[sz]e|show|list|tell|recap"
    r"|anything|everything|learn(?:ed|t)?|xảy ra|chuyện|làm|việc|ghi chú|tóm tắt)\b"
    r"|发生|發生|做|事情?|笔记|总结|工作",
    re.IGNORECASE,
)


def announces_change(note: str) -> bool:
    return _CHANGE.search(note) is not None


def looks_back(query: str) -> bool:
    return _PAST.search(query) is not None


def asks_for_original(query: str) -> bool:
    return _ORIGINAL.search(query) is not None


def topic_of(query: str) -> str:
    return _ANYTHING.sub(" ", query)
