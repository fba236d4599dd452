"""Find the secrets that nothing names and only their look suggests: random strings and card numbers.

Ids look the same, so whatever is labelled as one stays, as does a part of an address or a path.
"""

from __future__ import annotations

import re
from collections.abc import Iterator

from memweave.text import secret_values as values
from memweave.text.secret_shapes import Found

_REACH = 80  # characters, on either side of a value, in which a word can say what it is
_KEY_CHARS = 20  # a shorter string needs a second sign, such as a word for a secret near it

# A run of ASCII without spaces, quotes or brackets.
_RUN = r"[\w!#$%&*+./:=?@^~\\-]{10,}"
_KEY = r"[\w+./-]+={0,2}"
_NAME_BEFORE = r"(?:[\w.-]{1,80}[=:](?![=:]|$))*"
# An id's type or a folder in front, or a file's type or a last word behind, or any other path.
_IS_PART = (
    r"^\W*[A-Z]?[a-z]{3,}(?:[A-Z][a-z]{2,}+)*\d{0,3}[/_.-]"
    r"|\.[a-z0-9]{1,4}$|[/_.-][a-z]{4,}$|^(?=.*[.~])(?=.*/)|\\"
)
_KEY_PREFIX = r"(?i)^(?:[a-z]{2,12}[_-])?(?:key|api|apikey|tok|token|secret|pat|live)[_-]"
_SECRET_WORD = (
    r"(?i)pass(?:word|wd|phrase|code)|secret|credential"
    r"|\b(?:pass|pwd?|mk|creds?|log ?in|sign in|keys?|tokens?)\b"
    r"|mật khẩu|mat khau|khóa|khoá|đăng nhập|密[码碼钥鑰]|口令|令牌|登[录錄入]"
)

_CARD = (
    r"(?<![\w./#+-])(?<!\d )(?:\d{14,19}|(?:62\d\d|9704)(?:[ -]\d{4}){3}[ -]\d{3}\b"
    r"|\d{4}([ -])(?:\d{6}\1\d{4,5}|\d{4}\1\d{4}\1\d{4}))"
)
_CARD_END = r"(?![\w-]|\.\w| \d{4}\b(?!/))"
# Visa, Mastercard, American Express, Diners, JCB, Discover, UnionPay and Napas
_ISSUED = r"(?:4\d|5[1-5]|2[2-7]|35|6[045])\d{14}|3[47]\d{13}|3[068]\d{12}|62\d{14,17}|9704\d{12}(?:\d{3})?"
_CARD_WORD = r"(?i)(?:\bcard|\bvisa|\bamex|mastercard|\bthẻ|卡)[^\d\n.。]{0,24}$"


def by_look(text: str) -> Iterator[Found]:
    yield from _random_strings(text)
    yield from _cards(text)


def _random_strings(text: str) -> Iterator[Found]:
    for run in re.finditer(_RUN, text, re.ASCII):
        named = re.match(_NAME_BEFORE, run[0].lstrip("*"))
        assert named
        value = named.string[named.end() :].rstrip(".:?*")
        if not any(map(str.isdigit, value)) and len(value) < _KEY_CHARS:  # most runs are words
            continue
        is_generated, is_strong = values.is_generated(value), values.is_strong(value)
        if not (is_generated or is_strong) or "://" in run[0] or text.startswith("(", run.end()):
            continue
        start = run.end() - len(named.string) + named.end()
        end, before = start + len(value), text[max(0, start - _REACH) : start]
        is_part = re.search(_IS_PART, value) and not re.match(_KEY_PREFIX, value)
        if is_part or values.labels_an_id(before):
            continue
        is_near_word = re.search(_SECRET_WORD, f"{before} {text[end : end + _REACH]}")
        if len(value) >= _KEY_CHARS and re.fullmatch(_KEY, value):
            yield start, end, "key"
        elif (is_generated and is_strong) or (is_near_word and values.is_literal(value)):
            yield start, end, "secret"


def _cards(text: str) -> Iterator[Found]:
    for found in re.finditer(_CARD, text, re.ASCII):
        digits, before = re.sub(r"\D", "", found[0]), text[max(0, found.start() - _REACH) : found.start()]
        if not re.compile(_CARD_END, re.ASCII).match(text, found.end()):
            continue
        is_valid = bool(re.fullmatch(_ISSUED, digits)) and _passes_luhn(digits)
        is_named = re.search(_CARD_WORD, before) is not None
        # Two signs of three will do: a card's number may be mistyped, and one id in ten passes the check.
        if [is_valid, is_named, not values.labels_an_id(before)].count(True) >= 2:
            yield *found.span(), "card number"


def _passes_luhn(digits: str) -> bool:
    doubled = (sum(divmod(2 * int(digit), 10)) for digit in digits[-2::-2])
    return (sum(map(int, digits[::-2])) + sum(doubled)) % 10 == 0
