"""Compare two statements by their words: whether they have one subject, and give it different values."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import Literal, NamedTuple

from memweave.text.date_ranges import folded_in_place, language
from memweave.text.language import english_share
from memweave.text.tokenizer import ENGLISH, Word, is_function_word, located_words, normalize

WordKind = Literal["number", "day", "name", "negation", "change", "self", "grammar", "topic"]
_VALUES: tuple[WordKind, ...] = ("number", "day", "name")
SELF = "@self"  # the term of every first-person word

_MONTHS = [name for name in language("en").months if len(name) > 3]
_DAYS = "|".join([*_MONTHS, *language("en").weekdays, *language("vi").weekdays])
_DAY = re.compile(rf"\b(?!may\b)(?:{_DAYS})s?\b|(?<=[周週期])[一二三四五六日天]")
# A later kind overrides an earlier one.
_KINDS: dict[WordKind, str] = {
    "name": r"(?<=^[小老阿])\w",  # the familiar form of a Chinese name
    "number": r"\b(?:two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:twen|thir|for|fif|six)ty"
    r"|hai|ba|bốn|sáu|bảy|tám|chín|mười|mươi|rưỡi|trăm)\b"
    r"|[一二两兩三四五六七八九十百千万萬]+(?=[点點元块塊天年月周岁歲号號楼樓层層分]|小时|个月)|(?<=[点點])半",
    "self": r"\b(?:i|my|me|tôi|mình|tớ)\b|我(?![们們])",
    "change": r"\b(?:now|currently|instead|any ?more|from today|became|(?:went|gone) (?:up|down)"
    r"|(?:chang|mov|switch|rais|lower|increas|decreas|reduc|replac|renam|updat|upgrad|migrat|reschedul"
    r"|postpon|extend|shorten|push)(?:ed|es|ing)"
    r"|ha(?:ve|s)(?= (?:just )?(?:\w{3,}(?:ed|en)|gone)\b)|đã|vừa|bây giờ|hiện (?:tại|nay)|từ nay|nữa"
    r"|(?:thay đổi|đổi|chuyển|dời|tăng|giảm|nâng) (?:sang|thành|lên|xuống|còn|đến|về|qua))\b"
    r"|已经|已經|现在|現在|目前|以后|以後|(?:[改换換搬迁遷涨漲降]|搬家|调整|調整|提高|变更|變更)[成为為到至了去用]",
    "negation": r"\b(?:no longer|not|no|never|cannot|\w+n't|stopped|không còn|không|chẳng|ngừng)\b"
    r"|不再|[不没沒]",
}
# What a number measures, by the text around it. A bare number may measure anything.
_MEASURES = {
    "clock": r"\d:\d\d|\d ?[ap]m\b|\dh|\w giờ\b|[点點]",
    "money": r"[$€£¥₫]|\d ?k\b|\b(?:đồng|nghìn|triệu|dollars?|euros?|pounds?)\b|[元块塊]",
    "share": r"%|\bpercent\b",
    "span": r"\b(?:(?:sec(?:ond)?|min(?:ute)?|hour|day|week|month|year)s?|phút|tiếng|ngày|tuần|tháng|năm)\b"
    r"|[秒天周年月]|分钟|小时",
    "count": r"\d ?[^\W\d]|\d\.\d",
}
_ORDINALS = frozenset(("next", "new", "latest", "current"))
_LINKS = frozenset(("is", "are", "là", "是", "的"))
# What follows one of these is a reason or a remark, and no part of the statement.
_REMARK = re.compile(r"[,;.] |[;。(]|,(?!\d)| (?:because|since|after|as|vì|do|sau khi) ")
_ADDITION = re.compile(r"\b(?:also|too|another|as well|cũng|thêm)\b|[也还還]", re.IGNORECASE)
_PROPOSAL = re.compile(
    r"\b(?:suggest|propos|consider|thought about|thinking (?:of|about)|might\b|maybe"
    r"|đề xuất|đề nghị|cân nhắc)"
    r"|\b(?:but|nhưng)\b.*(?:n't|\bnot\b|\bkhông\b)|提议|提議|建议|建議|考虑|考慮",
    re.IGNORECASE,
)
_LONGEST_QUALIFIER = 3  # words; a longer difference is another sentence, not a rival in the same one
# Chinese has no capitals, so a name is known by its place: a few characters after one of these links.
_CHINESE_NAME = re.compile(r"(?<=[是在由叫用为為到成])[\u4e00-\u9fff]{2,3}")


class Token(NamedTuple):
    term: str
    kind: WordKind
    start: int
    written: str

    @property
    def end(self) -> int:
        return self.start + len(self.written)

    @property
    def is_content(self) -> bool:
        return self.kind in (*_VALUES, "topic")


class Statement:
    """A sentence's words with their kinds. In a script without spaces, each character is a word."""

    def __init__(self, text: str) -> None:
        self.text = normalize(text)
        self.tokens = list(_tokens(self.text))
        self.terms = {token.term for token in self.tokens}
        self.content = {token.term for token in self.tokens if token.is_content}
        self.kinds = {token.kind for token in self.tokens}
        self._measured = functools.cache(self._measures)

    def values(self, known: Set[str] = frozenset()) -> list[Token]:
        """A name after a number, as in 10 MB, is that number's unit."""
        units = {
            two for one, two in itertools.pairwise(self.tokens) if (one.kind, two.kind) == ("number", "name")
        }
        return [t for t in self.tokens if t.kind in _VALUES and t.term not in known and t not in units]

    def measures(self, values: Iterable[Token]) -> set[str]:
        """What kinds of values these are, with numbers told apart by what they measure."""
        return {measure for token in values for measure in self._measured(token)}

    def _measures(self, token: Token) -> list[str]:
        if token.kind != "number":
            return [token.kind]
        unit = next((t for t in self.tokens if t.start > token.start and t.kind != "number"), token)
        end = token.end if unit.kind == "grammar" else unit.end + 1
        around = self.text[max(token.start - 1, 0) : max(end, token.end + 1)].lower()
        return [name for name, pattern in _MEASURES.items() if re.search(pattern, around)][:1] or [*_MEASURES]

    @functools.cached_property
    def qualified(self) -> set[tuple[str, str]]:
        """Each word that a number, or in English any word of content, stands before, with that word."""
        is_english = english_share(self.text) == 1
        return {
            (head.term, word.term)
            for word, head in itertools.pairwise(self.tokens)
            if head.is_content and word.term not in _ORDINALS
            if word.kind == "number" or (word.is_content and is_english)
        }

    @functools.cached_property
    def is_proposal(self) -> bool:
        return _PROPOSAL.search(self.text) is not None

    def without(self, terms: Set[str]) -> str:
        characters = list(self.text)
        for token in reversed(self.tokens):
            if token.term in terms:
                del characters[token.start : token.end]
        return " ".join("".join(characters).split())


statement = functools.lru_cache(maxsize=1024)(Statement)


def restates(new: Statement, old: Statement, asked: Statement) -> bool:
    """Whether `new` says what `old` says, with another number, day, name or negation and nothing else."""
    if _ADDITION.search(new.text) or not asked.content & old.content <= new.content:
        return False
    lost, gained = _differences(old, new), _differences(new, old)
    if any(token.kind in ("topic", "self") for token in (*lost, *gained)):
        return False
    if ("negation" in new.kinds) != ("negation" in old.kinds):
        return not lost and bool(new.content & old.content)
    if not gained or not (lost or "change" in new.kinds) or not new.content & old.content:
        return False
    # With a value changed in two places, as in a room and its price, one of them is the subject.
    between = [token for token in new.tokens if gained[0].start < token.start < gained[-1].start]
    is_one_place = all(token.kind != "topic" or token.term not in old.terms for token in between)
    return is_one_place and bool(new.measures(gained) & old.measures(lost or old.values()))


def has_other_subject(new: Statement, old: Statement, asked: Statement) -> bool:
    """Whether `new` lacks the name that is asked about, or has a rival in the place of an asked word."""
    names = {token.term for token in asked.values()} & old.terms
    if names and names.isdisjoint(new.terms):
        return True
    subject = asked.content | (asked.terms & {SELF})
    vacated = {frame for run, frame in _frames(old, new) if any(token.term in subject for token in run)}
    return any(frame in vacated and any(t.is_content for t in run) for run, frame in _frames(new, old))


def shared_subject(new: Statement, old: Statement, asked: Statement) -> set[str]:
    """The terms that both hold and that only name a subject: the asked ones, names, and a common opening."""
    pairs = zip(new.tokens, old.tokens, strict=False)
    opening = {one.term for one, _ in itertools.takewhile(lambda pair: pair[0].term == pair[1].term, pairs)}
    names = {token.term for token in (*new.tokens, *old.tokens) if token.kind == "name"}
    misread = set() if new.text.isascii() else opening & ENGLISH  # in Vietnamese, "An" is a name
    return misread | (new.content & old.content & (asked.content | opening | names))


def _differences(one: Statement, other: Statement) -> list[Token]:
    """The words of the statement proper that `other` lacks."""
    remark = _REMARK.search(one.text)
    end = remark.start() if remark else len(one.text)
    named = {place for found in _CHINESE_NAME.finditer(one.text) for place in range(*found.span())}
    return [
        token._replace(kind="name") if token.kind == "topic" and token.start in named else token
        for token in one.tokens
        if token.start < end and token.term not in other.terms and (token.is_content or token.kind == "self")
    ]


def _frames(one: Statement, other: Statement) -> Iterator[tuple[Sequence[Token], tuple[str, str, str]]]:
    """Each run of words that `other` lacks, with the words around it if those show that it qualifies them."""
    tokens = [token for token in one.tokens if token.kind not in ("change", "negation")]
    for is_shared, group in itertools.groupby(range(len(tokens)), lambda n: tokens[n].term in other.terms):
        first, *rest = group
        end = first + 1 + len(rest)
        run, after = tokens[first:end], tokens[end : end + 2]
        if is_shared or not after or len(run) > _LONGEST_QUALIFIER:
            continue
        if len(after) == 2 and after[0].is_content:
            yield run, ("", after[0].term, after[1].term)
        if first and tokens[first - 1].is_content and (after[0].written in _LINKS or run[0].kind in _VALUES):
            yield run, (tokens[first - 1].term, after[0].term, "")


def _tokens(text: str) -> Iterator[Token]:
    found: list[tuple[WordKind, Iterator[re.Match[str]]]] = [
        (kind, re.finditer(pattern, text, re.IGNORECASE)) for kind, pattern in _KINDS.items()
    ]
    found.append(("day", _DAY.finditer(folded_in_place(text))))
    marked = {place: kind for kind, matches in found for match in matches for place in range(*match.span())}
    for start, word in dict(_single_words(text)).items():
        kind = marked.get(start) or _kind(word, text[:start].rstrip(" \"'(“")[-1:])
        yield Token(SELF if kind == "self" else word.exact, kind, start, word.written)


def _single_words(text: str) -> Iterator[tuple[int, Word]]:
    for start, _, word in located_words(text):
        if word.kind == "pair":
            yield from ((start + n, Word(word.written[n], word.exact[n])) for n in (0, 1))
        else:
            yield start, word


def _kind(word: Word, before: str) -> WordKind:
    """`before` is the last character that stands before the word."""
    written = word.written
    if any(map(str.isdigit, written)):
        return "number"
    is_capitalised = written[0].isupper() and before not in ("", ".", "?", "!")
    is_amid_chinese = written.isascii() and before >= "\u4e00"
    if is_capitalised or is_amid_chinese or written[1:] != written[1:].lower():
        return "name"
    return "grammar" if is_function_word(word) else "topic"
