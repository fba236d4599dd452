"""Time in a query: the period that it names, or that it asks how things stand now or stood before.

English, Vietnamese (with or without accents) and Chinese. Weeks start on Monday.
"""

from __future__ import annotations

import calendar
import datetime as dt
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

from memweave.text.tokenizer import ENGLISH, fold

_MONTH_NAMES = "january february march april may june july august september october november december"
MONTH_NAMES = _MONTH_NAMES.split()
MONTHS = {name[:3]: number for number, name in enumerate(MONTH_NAMES, 1)}
_MONTH = "(?P<month>" + "|".join([*MONTH_NAMES, "sept", *MONTHS]) + r")\b\.?"
_YEAR = r"(?P<year>(?:19|20)\d\d)"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
WEEKDAYS = {
    name: number
    for names in (
        ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"),
        ("thu hai", "thu ba", "thu tu", "thu nam", "thu sau", "thu bay", "chu nhat"),
        "一二三四五六日",
    )
    for number, name in enumerate(names)
}
_NUMBERS = {"a": 1, "an": 1, "两": 2, "tu": 4} | {
    name: number
    for names in (
        "one two three four five six seven eight nine ten eleven twelve",
        "mot hai ba bon nam sau bay tam chin muoi",
        "一 二 三 四 五 六 七 八 九 十 十一 十二",
    )
    for number, name in enumerate(names.split(), 1)
}
_COUNT = r"(?P<count>\d{1,3}|" + "|".join(sorted(_NUMBERS, key=len, reverse=True)) + ")"
_UNITS = {
    name: unit
    for unit, names in {
        "day": "day ngay hom 天",
        "week": "week tuan 周 週 星期 礼拜",
        "month": "month thang 月",
        "quarter": "quarter quy 季度",
        "year": "year nam 年",
    }.items()
    for name in names.split()
}
_UNIT = "(?P<unit>" + "|".join(_UNITS) + ")s?"
# Phrases for the unit that lies so many back from today's.
_PHRASES = {
    phrase: (unit, back)
    for unit, by_distance in {
        "day": (
            "today|tonight|this morning|this afternoon|hom nay|sang nay|chieu nay|今天|今日|今晚|今早",
            "yesterday|last night|hom qua|dem qua|昨天|昨日|昨晚",
            "day before yesterday|hom kia|前天",
        ),
        "week": (
            "this week|tuan nay|本周|这周|這週|本週|这个星期|这星期",
            "last week|previous week|last weekend|tuan truoc|tuan roi|tuan qua|tuan vua roi"
            "|上周|上週|上个星期|上星期",
            "week before last|tuan truoc nua|上上周",
        ),
        "month": (
            "this month|thang nay|本月|这个月|這個月",
            "last month|previous month|thang truoc|thang roi|thang vua roi|上个月|上個月|上月",
            "month before last|thang truoc nua|上上个月",
        ),
        "quarter": (
            "this quarter|quy nay|本季度|这个季度",
            "last quarter|previous quarter|quy truoc|quy vua roi|上个季度|上季度",
            "quarter before last",
        ),
        "year": (
            "this year|nam nay|今年",
            "last year|previous year|nam ngoai|nam truoc|去年",
            "year before last|前年",
        ),
    }.items()
    for back, phrases in enumerate(by_distance)
    for phrase in phrases.split("|")
}
# Each rule needs a digit or one of these.
_PERIOD_WORDS = {
    *(*MONTH_NAMES, "sept", *MONTHS, *WEEKDAYS, *_UNITS, *(f"{unit}s" for unit in _UNITS)),
    *(phrase.split()[-1] for phrase in (*_PHRASES, *WEEKDAYS)),
}
_LATEST = (
    "latest|newest|most recent(?:ly)?|recent(?:ly)?|lately|last time"
    "|moi nhat|gan day(?: nhat)?|gan nhat|lan cuoi|最新|最近(?:一次)?|最后一次|上次"
)
_PRESENT = (
    "current(?:ly)?|right now|now|nowadays|these days|at present|at the moment|up to date"
    "|hien tai|hien nay|hien gio|bay gio|dao nay|现在|現在|目前|当前|當前|如今"
)
_FIRST = "originally|initially|at first|ban dau|luc dau|thoat dau|最初|起初|最早|一开始|一開始|当初|當初"
_PREVIOUS = (
    "previously|formerly|in the past|back then|before(?: that| this| then)?(?= ?(?:[?.,]|$))"
    "|truoc (?:day|kia|do)|(?:hoi|luc|ngay) (?:truoc|xua)|da tung"
    "|(?:以前|之前)(?![要需应應先必请請,])|从前|從前|原来|原來|原先|曾经|曾經|过去|過去"
)
# These ask about earlier times only in some sentences: not in "the tool used to deploy" or "test before
# you push".
_PREVIOUS_IN_PLACE = re.compile(
    r"\b(?i:i|we|you|he|she|they|it|who|there) (used to)\b|\b(used to) be\b|^[A-Z]\w+ (used to)\b"
    r"|\b(?i:did)\b[^.?!]{1,60}? (used? to)\b(?![^.?!]{0,60}?\b(?:with|the|a|an)\b)"
    r"|\b(?i:did|was|were)\b[^.?!]{1,60}? (before|earlier|previous|former|original)\b"
    r"|\b(?i:my|our|his|her|their|\w+'s) (previous|former|original|old)\b"
    r"|\b(?i:tôi|mình|ta|ấy) (từng)\b|\b(cũ) (?:của|là)\b"
)
_UP_TO = re.compile(r"\b(?:before|prior to|truoc) $")
_FROM = re.compile(r"\b(?:since|after|ke tu|sau) $")
_BEFORE_A_DATE = re.compile(r"\b(?:on|in|since|during|until|early|late|last|end of) $")
_AFTER_A_DATE = ENGLISH - {"be", "have", "not", "also", "just", "do"}
_YEARS_AHEAD = 10  # 2048 is far more often a size than a year
_START, _END = r"(?<![a-z0-9_./:@-])", r"(?![a-z0-9_]|[-./:@]\w)"  # not inside an identifier


@dataclass(frozen=True, slots=True)
class Period:
    first: dt.date
    last: dt.date
    relative: bool = False  # "last week" in a note is another week; "May" in a note may be this May
    yearly: bool = False  # no year was named, so this is the latest that fits

    def days_outside(self, day: dt.date) -> int:
        """Negative before the period, 0 inside it, positive after it."""
        if self.yearly and day < self.first:
            day += dt.timedelta(round(365.25 * ((self.first - day).days // 365)))
            day += dt.timedelta(365 if (self.first - day).days > 182 else 0)
        return (day - self.first).days if day < self.first else max((day - self.last).days, 0)


@dataclass(frozen=True, slots=True)
class Timing:
    period: Period | None = None
    asks: Literal["latest", "present", "previous", "first"] | None = None  # which version of a fact
    span: tuple[int, int] = (0, 0)  # where the query says so

    @property
    def earlier(self) -> bool:
        return self.asks in ("previous", "first")


Reader = Callable[[dict[str, str], dt.date], Period]


def read_timing(query: str, today: dt.date) -> Timing:
    text = folded_in_place(query)
    for pattern, read in _rules() if _may_name_a_period(text) else ():
        for found in pattern.finditer(text):
            if _is_lookalike(found, query, today):
                continue
            try:
                period = read({name: value for name, value in found.groupdict().items() if value}, today)
                return Timing(
                    _widened(period, text[: found.start()], text[found.end() :], today), span=found.span()
                )
            except (ValueError, OverflowError):
                continue  # no such day
    return _version_asked(query, text)


def folded_in_place(text: str) -> str:
    """Fold to one character for each of the text's, so that spans carry over."""
    return text.lower() if text.isascii() else "".join((fold(character) + " ")[0] for character in text)


def _version_asked(query: str, folded: str) -> Timing:
    if found := re.search(_bounded(_FIRST), folded):
        return Timing(asks="first", span=found.span())
    if found := re.search(_bounded(_PREVIOUS), folded) or _PREVIOUS_IN_PLACE.search(query):
        cue = found.lastindex or 0
        return Timing(asks="first" if found[cue] == "original" else "previous", span=found.span(cue))
    if found := re.search(_bounded(_LATEST), folded):
        return Timing(asks="latest", span=found.span())
    found = re.search(_bounded(_PRESENT), folded)
    return Timing(asks="present", span=found.span()) if found else Timing()


def _may_name_a_period(text: str) -> bool:
    """A quick test that spares most queries the slow compilation of the rules."""
    return not (text.isascii() and _PERIOD_WORDS.isdisjoint(re.findall(r"[a-z]+", text))) or any(
        map(str.isdigit, text)
    )


def _is_lookalike(found: re.Match[str], query: str, today: dt.date) -> bool:
    """A number that counts the next word is no year, and "may" before a verb is no month."""
    parts = {name: value for name, value in found.groupdict().items() if value}
    following = re.match(r" ([a-z]+)\b", query[found.end() :])
    word = following[1] if following and following[1] not in _AFTER_A_DATE else ""
    if parts.keys() == {"year"}:
        return int(parts["year"]) > today.year + _YEARS_AHEAD or word.endswith("s") or 0 < len(word) < 3
    if (
        parts.get("month") in ("may", "march")
        and parts.keys() <= {"month", "day"}
        and found[0].endswith(parts["month"])
    ):
        is_announced = _BEFORE_A_DATE.search(found.string[: found.start()]) is not None
        return bool(word) and query[found.start("month")].islower() and not is_announced
    return False


def _widened(period: Period, before: str, after: str, today: dt.date) -> Period:
    if (period.last - period.first).days < 7 and not period.relative and _UP_TO.search(before):
        return replace(period, first=period.first - dt.timedelta(7))  # "the week before 3 May"
    if _UP_TO.search(before) or after.startswith(("之前", "以前")):
        return Period(dt.date.min, period.first - dt.timedelta(1), period.relative)
    if _FROM.search(before) or after.startswith(("以来", "之后", "以后")):
        return Period(period.first, max(today, period.last), period.relative)
    return period


def _named(parts: dict[str, str], today: dt.date) -> Period:
    year = int(parts["year"]) if "year" in parts else None
    if "which_year" in parts:
        year = today.year - _PHRASES[parts["which_year"]][1]
    if "quarter" in parts:
        month = int(parts["quarter"]) * 3 - 2
        start = dt.date(year or today.year - (month > today.month), month, 1)
        return _around(start, "quarter")
    if "month" not in parts:
        return _around(dt.date(year or today.year, 1, 1), "year")
    month, day = MONTHS.get(parts["month"][:3]) or _number(parts["month"]), int(parts.get("day", 1))
    start = dt.date(year or today.year - ((month, day) > (today.month, today.day)), month, day)
    return replace(_around(start, "day" if "day" in parts else "month"), yearly=year is None)


def _day_first(parts: dict[str, str], today: dt.date) -> Period:
    """10/4/2026 is read only where it can be one day alone, or follows the Vietnamese for "day"."""
    one, two = int(parts["day"]), int(parts["month"])
    if "vietnamese" not in parts and one != two and max(one, two) <= 12:
        raise ValueError("ambiguous")
    return _named(parts | ({"day": str(two), "month": str(one)} if two > 12 else {}), today)


def _phrase(parts: dict[str, str], today: dt.date) -> Period:
    unit, back = _PHRASES[parts["phrase"]]
    period = _around(_back(today, unit, back), unit)
    if "weekday" in parts and unit == "week":
        period = _around(period.first + dt.timedelta(WEEKDAYS[parts["weekday"]]), "day")
    return replace(period, relative=True)


def _ago(parts: dict[str, str], today: dt.date) -> Period:
    unit = _UNITS[parts["unit"]]
    return replace(_around(_back(today, unit, _number(parts["count"])), unit), relative=True)


def _past(parts: dict[str, str], today: dt.date) -> Period:
    return Period(_back(today, _UNITS[parts["unit"]], _number(parts.get("count", "1"))), today, relative=True)


def _weekday(parts: dict[str, str], today: dt.date) -> Period:
    back = (today.weekday() - WEEKDAYS[parts["weekday"]]) % 7 or 7
    return replace(_around(today - dt.timedelta(back), "day"), relative=True)


def _number(written: str) -> int:
    return _NUMBERS.get(written) or int(written)


def _back(day: dt.date, unit: str, count: int) -> dt.date:
    if unit in ("day", "week"):
        return day - dt.timedelta(count * (7 if unit == "week" else 1))
    year, month = divmod(
        day.year * 12 + day.month - 1 - count * {"year": 12, "quarter": 3, "month": 1}[unit], 12
    )
    return dt.date(year, month + 1, min(day.day, calendar.monthrange(year, month + 1)[1]))


def _around(day: dt.date, unit: str) -> Period:
    if unit == "week":
        monday = day - dt.timedelta(day.weekday())
        return Period(monday, monday + dt.timedelta(6))
    if unit == "quarter":
        first = dt.date(day.year, day.month - (day.month - 1) % 3, 1)
        return Period(first, _around(first.replace(month=first.month + 2), "month").last)
    if unit == "month":
        return Period(day.replace(day=1), day.replace(day=calendar.monthrange(day.year, day.month)[1]))
    return Period(day, day) if unit == "day" else Period(dt.date(day.year, 1, 1), dt.date(day.year, 12, 31))


def _bounded(pattern: str) -> str:
    """Chinese needs no word boundary; Latin letters and digits do."""
    return rf"(?:{_START}|(?=[^\x00-\x7f]))(?:{pattern})(?:{_END}|(?<=[^\x00-\x7f]))"


@functools.cache
def _rules() -> list[tuple[re.Pattern[str], Reader]]:
    """The most exact forms come first."""
    phrase = "(?P<phrase>" + "|".join(sorted(_PHRASES, key=len, reverse=True)) + ")"
    weekday = "(?P<weekday>" + "|".join(WEEKDAYS) + ")"
    year = rf"(?:{_YEAR}|(?P<which_year>last year|this year|nam ngoai|nam nay))"
    chinese_year = rf"(?:{_YEAR} ?年|(?P<which_year>今年|去年|前年))"
    rules: list[tuple[str, Reader]] = [
        (rf"{_YEAR}[-/](?P<month>\d\d?)(?:[-/](?P<day>\d\d?))?", _named),
        (rf"(?P<vietnamese>ngay )(?P<day>\d\d?)/(?P<month>\d\d?)(?:/{_YEAR})?", _day_first),
        (rf"(?P<day>\d\d?)[/.](?P<month>\d\d?)[/.]{_YEAR}", _day_first),
        (rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{year})?", _named),
        (rf"{_MONTH} {_DAY}(?:,? ?{year})?", _named),
        (rf"{_MONTH},? (?:of )?{year}", _named),
        # Alone, "may" and "march" are verbs and "june" is a name.
        (rf"(?:(?<=\bin )|(?<=during )|(?<=last )|(?<=this )|(?<=since )|(?<=before )|(?<=after )"
         rf"|(?<=early )|(?<=late )|(?<=end of )|(?<=from )){_MONTH}(?!'| (?:be|have|not)\b)", _named),
        (rf"(?:(?:ngay )?(?P<day>\d\d?) )?thang (?P<month>\d\d?|mot|hai|ba|tu|bay|tam|chin|muoi)"
         rf"(?:(?:/|,? nam |,? ){year})?", _named),
        (rf"{chinese_year}? ?(?P<month>\d\d?|十[一二]?|[一二三四五六七八九]) ?月份?"
         r"(?: ?(?P<day>\d\d?) ?[日号號])?", _named),
        (rf"(?:q|quy )(?P<quarter>[1-4])(?:,? (?:of |nam )?{year})?", _named),
        (rf"{weekday} {phrase}", _phrase),
        (rf"{_COUNT} ?[个個]?{_UNIT}(?: ago| truoc|以?前)", _ago),
        (rf"(?:cach day |cach nay ){_COUNT} {_UNIT}", _ago),
        (rf"(?:last |past |过去|最近|近){_COUNT} ?[个個]?{_UNIT}", _past),
        (rf"{_COUNT} {_UNIT} (?:qua|vua qua|gan day)", _past),
        (rf"past {_UNIT}", _past),
        (rf"{phrase}(?: ?{weekday}(?![个些共起直般]))?(?! of\b)", _phrase),
        (rf"(?:last|on|hom) {weekday}", _weekday),
        (rf"(?:(?<=since )|(?<=after )|(?<=before )|(?<=ke tu )){weekday}", _weekday),
        (rf"(?:周|週|星期){weekday}(?=以来|之后|以后)", _weekday),
        (rf"(?:(?<=\bin )|(?<=during )|(?<=since )|(?<=before )|(?<=after )|(?<=\bof )|nam ){_YEAR}", _named),
        (rf"{_YEAR} ?年", _named),
    ]  # fmt: skip
    return [(re.compile(_bounded(pattern)), read) for pattern, read in rules]
