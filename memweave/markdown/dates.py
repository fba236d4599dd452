"""Read a day from a file's name, a heading or front matter, as daily notes write it."""

from __future__ import annotations

import datetime as dt
import functools
import re
from collections.abc import Iterable
from pathlib import PurePosixPath

from memweave.text.date_ranges import language

ISO_DAY = re.compile(r"(?P<year>\d{4})-(?P<month>\d\d)-(?P<day>\d\d)(?!\d)")
TYPED_DAY = re.compile(r"(?P<year>\d{4})[-/.年](?P<month>\d\d?)[-/.月](?P<day>\d\d?)(?!\d)")

_YEAR, _MONTH, _DAY = r"(?P<year>(?:19|20)\d\d)", r"(?P<month>\d\d?)", r"(?P<day>\d\d?)"
_NAMED_MONTH = (
    r"(?P<month>jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    r"|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)\.?"
)
_ORDINAL = rf"{_DAY}(?:st|nd|rd|th)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6},? )?"
_FORMS = [
    re.compile(rf"{_WEEKDAY}{form}(?!\d)", re.IGNORECASE)
    for form in (
        rf"{_YEAR}(?P<mark>[-_./ ]){_MONTH}(?P=mark){_DAY}",
        rf"{_YEAR}(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_YEAR} ?年 ?{_MONTH} ?月 ?{_DAY}",
        rf"{_NAMED_MONTH}[-_ ]{_ORDINAL},?[-_ ]{_YEAR}",
        rf"{_ORDINAL}[-_ ]{_NAMED_MONTH},?[-_ ]{_YEAR}",
        rf"(?:ngày )?{_DAY} tháng {_MONTH},?(?: năm)? {_YEAR}",
    )
]
_YEAR_LAST = re.compile(rf"(\d\d?)([-_./])(\d\d?)\2{_YEAR}(?!\d)")
_IN_FOLDERS = re.compile(rf"(?:^|/){_YEAR}/{_MONTH}(?:[- ][^/\d]+)?/{_DAY}(?:[- _][^\W\d][^/]*)?$")
# Obsidian's formats are those of Moment.js, and Logseq's those of date-fns.
_TOKEN = re.compile(r"\[([^\]]*)\]|'([^']*)'|[Dd]o|([A-Za-z])\3*|.")
_FIELDS = {
    "year": {"YYYY": r"\d{4}", "yyyy": r"\d{4}", "YY": r"\d\d", "yy": r"\d\d"},
    "month": {"MM": r"\d\d", "M": r"\d\d?", "MMM": r"[^\W\d]+", "MMMM": r"[^\W\d]+"},
    "day": dict.fromkeys(("DD", "dd"), r"\d\d") | dict.fromkeys(("D", "d", "Do", "do"), r"\d\d?"),
}


def day_of_file(path: str, formats: Iterable[str] = ()) -> dt.date | None:
    """`formats` are the vault's own daily-note formats, which go before any guess."""
    bare = path.rpartition(".")[0]
    if not any(map(str.isdigit, bare)):
        return None
    name = PurePosixPath(bare).name
    iso = read_day(ISO_DAY.match(name))
    return iso or _by_format(bare, formats) or day_in(name) or read_day(_IN_FOLDERS.search(bare))


@functools.lru_cache(maxsize=1024)
def day_in(text: str, formats: tuple[str, ...] = ()) -> dt.date | None:
    """The day that `text` starts with, or None if there is none or it could be either of two."""
    text = text.lstrip("[*_ ")
    days = either_day(text)
    found = _by_format(text.rstrip("]*_ "), formats) or (days[0] if len(days) == 1 else None)
    return found or next(filter(None, (read_day(form.match(text)) for form in _FORMS)), None)


def either_day(text: str) -> list[dt.date]:
    """What a date with its year last can mean: with the day first, and with the month first."""
    if not (found := _YEAR_LAST.match(text)):
        return []
    one, other, year = found[1], found[3], found["year"]
    return list(dict.fromkeys(filter(None, (_date(year, other, one), _date(year, one, other)))))


def read_day(found: re.Match[str] | None) -> dt.date | None:
    return _date(found["year"], found["month"], found["day"]) if found else None


def _by_format(text: str, formats: Iterable[str]) -> dt.date | None:
    patterns = filter(None, map(_pattern, formats))
    return next(filter(None, (read_day(pattern.search(text)) for pattern in patterns)), None)


@functools.lru_cache(maxsize=16)
def _pattern(day_format: str) -> re.Pattern[str] | None:
    """Translate a format. A field that it repeats, as in folders, is read from its last place."""
    pieces, seen = [], set()
    for token in reversed(list(_TOKEN.finditer(day_format))):
        name = next((name for name, forms in _FIELDS.items() if token[0] in forms), None)
        if name:
            group = "?:" if name in seen else f"?P<{name}>"
            pieces.append(f"({group}{_FIELDS[name][token[0]]})" + "(?:st|nd|rd|th)" * token[0].endswith("o"))
            seen.add(name)
        else:  # a weekday or a week's number is skipped
            pieces.append(r"\w+" if token[3] else re.escape(token[1] or token[2] or token[0]))
    whole = "".join(reversed(pieces))
    usable = seen == _FIELDS.keys() and whole.count("+") <= 6  # more open-ended parts would match slowly
    return re.compile(rf"(?:^|/){whole}(?!\d)[^/]*$", re.IGNORECASE) if usable else None


def _date(year: str, month: str, day: str) -> dt.date | None:
    try:
        number = language("en").months.get(month[:3].lower()) or int(month)
        return dt.date(int(year) + 2000 * (len(year) == 2), number, int(day))
    except ValueError:
        return None
