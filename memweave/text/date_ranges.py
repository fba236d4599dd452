"""Time in a query: the period that it names, or that it asks how things stand now or stood before.

The words are data, with a file for each language in time_phrases/. Weeks start on Monday.
"""

from __future__ import annotations

import calendar
import datetime as dt
import functools
import re
import tomllib
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from memweave.text.tokenizer import ENGLISH, fold

Asks = Literal["first", "previous", "latest", "present"]
_ASKS: tuple[Asks, ...] = ("first", "previous", "latest", "present")  # the first that a query has counts
_FOLDER = Path(__file__).with_name("time_phrases")
_BEFORE_A_DATE = re.compile(r"\b(?:on|in|since|during|until|early|late|last|end of) $")
_AFTER_A_DATE = ENGLISH - {"be", "have", "not", "also", "just", "do"}
_LATIN_WORD = re.compile("[a-z]+")
_YEARS_AHEAD = 10  # 2048 is far more often a size than a year
_PLACE = "\x00"  # stands for a period, where the words around it are matched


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
    asks: Asks | None = None  # which version of a fact
    span: tuple[int, int] = (0, 0)  # where the query says so

    @property
    def earlier(self) -> bool:
        return self.asks in ("previous", "first")


class Language:
    """One file of time_phrases/, whose keys en.toml explains."""

    def __init__(self, data: Mapping[str, Any]) -> None:
        self._data = data
        self.months, self.numbers = (_numbered(data.get(key, ()), 1) for key in ("months", "numbers"))
        self.weekdays = _numbered(data["weekdays"], 0)
        self.is_latin = min(self.weekdays).isascii()
        self.units = {
            word: unit for unit, words in data["units"].items() for word in _folded(words).split("|")
        }
        self.phrases = {
            phrase: (unit, back)
            for unit, listed in data["phrases"].items()
            for phrase, back in _numbered(listed, 0).items()
        }

    def applies_to(self, text: str) -> bool:
        is_excluded = "unless" in self._data and re.search(self._data["unless"], text)
        return not is_excluded and (self.is_latin or not text.isascii())

    def has_word(self, text: str, latin: Iterable[str]) -> bool:
        """Whether the folded `text` has a month, a weekday, a unit of time or a phrase for a period.

        `latin` has its runs of Latin letters.
        """
        whole, others = self._words
        return not whole.isdisjoint(latin) or any(map(text.__contains__, others))

    @functools.cached_property
    def _words(self) -> tuple[set[str], set[str]]:
        """Those that count only as whole words, and the others."""
        every = {*self.months, *self.weekdays, *self.units, *self.phrases}
        whole = {word for word in every if word.isalpha() and word.isascii()}
        return whole, every - whole

    def periods(self, query: str, text: str, today: dt.date) -> Iterator[Timing]:
        """`text` is the folded query. Most have no word of time, and are spared compiling the rules."""
        is_possible = re.search(r"\d\d\d\d|\d/|q\d|\d\W?[^\x00-\u052f]", text) or self.has_word(
            text, _LATIN_WORD.findall(text)
        )
        for read, pattern in self._rules if is_possible else ():
            for found in re.finditer(_bounded(pattern, text), text):
                try:
                    if not _is_lookalike(found, query, today):
                        yield Timing(read(self._parts(found), today), span=found.span())
                except (ValueError, OverflowError):
                    continue  # no such day

    def has_bound(self, kind: str, text: str) -> bool:
        return re.search(_folded(self._data["bounds"][kind]).replace("@", _PLACE), text) is not None

    def version(self, asks: Asks, query: str, text: str) -> re.Match[str] | None:
        found = re.search(_bounded(_folded(self._data["versions"][asks]), text), text)
        written = self._data.get("versions_as_written", {}).get(asks)
        return found or (re.search(written, query) if written else None)

    @functools.cached_property
    def _rules(self) -> list[tuple[Reader, str]]:
        year = r"(?P<year>(?:19|20)\d\d)"
        years = (phrase for phrase, (unit, _) in self.phrases.items() if unit == "year")
        slots = {
            "any_year": f"(?:{year}|(?P<which_year>{_any_of(years)}))",
            "count": rf"(?P<count>\d{{1,3}}|{_any_of(self.numbers)})",
            "day": r"(?P<day>\d\d?)",
            "month": f"(?P<month_name>{_any_of(self.months)})",
            "month_number": r"(?P<month>\d\d?)",
            "phrase": f"(?P<phrase>{_any_of(self.phrases)})",
            "unit": f"(?P<unit>{_any_of(self.units)})",
            "weekday": f"(?P<weekday>{_any_of(self.weekdays)})",
            "year": year,
        }
        return [(_READERS[name], _folded(rule).format_map(slots)) for name, rule in self._data["rules"]]

    def _parts(self, found: re.Match[str]) -> Parts:
        said = {name: value for name, value in found.groupdict().items() if value}
        parts: Parts = {name: int(value) for name, value in said.items() if value.isdigit()}
        tables: dict[str, Mapping[str, Any]] = {
            "count": self.numbers,
            "month_name": self.months,
            "phrase": self.phrases,
            "unit": self.units,
            "weekday": self.weekdays,
            "which_year": self.phrases,
        }
        return parts | {name.removesuffix("_name"): tables[name][said[name]] for name in said.keys() - parts}


Parts = dict[str, Any]  # what a rule's groups stand for
Reader = Callable[[Parts, dt.date], Period]


@functools.cache
def language(code: str) -> Language:
    return Language(tomllib.loads((_FOLDER / f"{code}.toml").read_text("utf-8")))


@functools.cache
def _languages() -> list[Language]:
    return [language(file.stem) for file in sorted(_FOLDER.glob("*.toml"))]


def read_timing(query: str, today: dt.date) -> Timing:
    """Where two languages find a period, the longer wording wins: 一昨日 is not 昨日."""
    text = folded_in_place(query)
    spoken = [one for one in _languages() if one.applies_to(text)]
    named = filter(None, (next(one.periods(query, text, today), None) for one in spoken))
    if found := max(named, key=lambda timing: timing.span[1] - timing.span[0], default=None):
        around = text[: found.span[0]] + _PLACE + text[found.span[1] :]
        bounds = (b for b in ("before", "after", "since") if any(one.has_bound(b, around) for one in spoken))
        assert found.period
        return replace(found, period=_widened(found.period, next(bounds, None), today))
    for asks in _ASKS:
        if cue := next(filter(None, (one.version(asks, query, text) for one in spoken)), None):
            return Timing(asks=asks, span=cue.span(cue.lastindex or 0))
    return Timing()


def tells_time(text: str) -> bool:
    """Whether it names a period, or counts in a unit of time."""
    folded = folded_in_place(text)
    latin = set(_LATIN_WORD.findall(folded))
    return any(
        one.has_word(folded, latin) and one.applies_to(folded)
        for one in _languages()
        if one.is_latin or not folded.isascii()
    )


def folded_in_place(text: str) -> str:
    """Fold to one character for each of the text's, so that spans carry over."""
    return text.lower() if text.isascii() else "".join((fold(character) + " ")[0] for character in text)


@functools.cache
def _folded(pattern: str) -> str:
    return re.sub(r"[^\x00-\x7f]+", lambda found: folded_in_place(found[0]), pattern)


def _numbered(listed: Iterable[str], first: int) -> dict[str, int]:
    return {word: number for number, words in enumerate(listed, first) for word in _folded(words).split("|")}


def _any_of(words: Iterable[str]) -> str:
    return "|".join(sorted(words, key=len, reverse=True))


def _bounded(pattern: str, text: str) -> str:
    """Not inside a word or an identifier. A script without spaces needs no boundary."""
    letters = "a-z0-9" if text.isascii() else "a-z0-9а-я"  # wide classes are slow to compile
    start, end = rf"(?<![{letters}_./:@-])", rf"(?![{letters}_]|[-./:@]\w)"
    if text.isascii():
        return f"{start}(?:{pattern}){end}"
    return rf"(?:{start}|(?=[^\x00-\u052f]))(?:{pattern})(?:{end}|(?<=[^\x00-\u052f]))"


def _is_lookalike(found: re.Match[str], query: str, today: dt.date) -> bool:
    """A number that counts the next word is no year, and "may" before a verb is no month."""
    parts = {name: value for name, value in found.groupdict().items() if value}
    following = re.match(r" ([a-z]+)\b", query[found.end() :])
    word = following[1] if following and following[1] not in _AFTER_A_DATE else ""
    if parts.keys() == {"year"}:
        return int(parts["year"]) > today.year + _YEARS_AHEAD or word.endswith("s") or 0 < len(word) < 3
    if (
        parts.get("month_name") in ("may", "march")
        and parts.keys() <= {"month_name", "day"}
        and found[0].endswith(parts["month_name"])
    ):
        is_announced = _BEFORE_A_DATE.search(found.string[: found.start()]) is not None
        return bool(word) and query[found.start("month_name")].islower() and not is_announced
    return False


def _widened(period: Period, bound: str | None, today: dt.date) -> Period:
    if bound == "before" and (period.last - period.first).days < 7 and not period.relative:
        return replace(period, first=period.first - dt.timedelta(7))  # "the week before 3 May"
    if bound == "before":
        return Period(dt.date.min, period.first - dt.timedelta(1), period.relative)
    # What happened after a day may be in that day's note.
    is_left_out = bound == "after" and period.first < period.last < today
    first = period.last + dt.timedelta(1) if is_left_out else period.first
    return Period(first, max(today, period.last), period.relative) if bound else period


def _named(parts: Parts, today: dt.date) -> Period:
    year = today.year - parts["which_year"][1] if "which_year" in parts else parts.get("year")
    if "quarter" in parts:
        month = parts["quarter"] * 3 - 2
        return _around(dt.date(year or today.year - (month > today.month), month, 1), "quarter")
    if "month" not in parts:
        return _around(dt.date(year or today.year, 1, 1), "year")
    month, day = parts["month"], parts.get("day", 1)
    start = dt.date(year or today.year - ((month, day) > (today.month, today.day)), month, day)
    return replace(_around(start, "day" if "day" in parts else "month"), yearly=year is None)


def _day_or_month_first(parts: Parts, today: dt.date) -> Period:
    """10/4/2026 is read only where it can be one day alone."""
    one, two = parts["day"], parts["month"]
    if one != two and max(one, two) <= 12:
        raise ValueError("ambiguous")
    return _named(parts | ({"day": two, "month": one} if two > 12 else {}), today)


def _phrase(parts: Parts, today: dt.date) -> Period:
    unit, back = parts["phrase"]
    period = _around(_back(today, unit, back), unit)
    if "weekday" in parts and unit == "week":
        period = _around(period.first + dt.timedelta(parts["weekday"]), "day")
    return replace(period, relative=True)


def _ago(parts: Parts, today: dt.date) -> Period:
    return replace(_around(_back(today, parts["unit"], parts.get("count", 1)), parts["unit"]), relative=True)


def _past(parts: Parts, today: dt.date) -> Period:
    return Period(_back(today, parts["unit"], parts.get("count", 1)), today, relative=True)


def _weekday(parts: Parts, today: dt.date) -> Period:
    back = (today.weekday() - parts["weekday"]) % 7 or 7
    return replace(_around(today - dt.timedelta(back), "day"), relative=True)


_READERS: dict[str, Reader] = {
    "ago": _ago,
    "day_or_month_first": _day_or_month_first,
    "named": _named,
    "past": _past,
    "phrase": _phrase,
    "weekday": _weekday,
}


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
