"""Check arguments and settings against their types and limits."""

from __future__ import annotations

import datetime as dt
import json
import math
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from memweave.exceptions import ConfigError

MAX_FILE_BYTES = 32 * 1024 * 1024
MAX_FRONT_MATTER_CHARS = 64 * 1024
MAX_QUERY_CHARS = 10_000
MAX_RESULTS = 10_000
MAX_MEMORY_CHARS = 100_000
MAX_METADATA_CHARS = 10_000
MAX_NAME_CHARS = 200
MAX_GRAPH_DEPTH = 10
MAX_CITATIONS = 20
MAX_PATHS = 50
MAX_TURN_CHARS = 50_000
MAX_LOG_LINE_CHARS = 16 * 1024 * 1024
SMALL_INDEX_CHUNKS = 5_000  # up to this many, work on the whole index takes only a moment
SMALL_SCOPE_CHUNKS = 1_000  # a scope of up to this many is searched by reading all of it

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 7 * 86_400, "y": 365 * 86_400}
_DURATION_PART = re.compile(r"(\d{1,12}(?:\.\d+)?)([smhdwy])")
_LONGEST = 1000 * _SECONDS["y"]


def require(holds: bool, name: str, expected: str, value: object) -> None:
    if not holds:
        shown = repr(value)
        raise ConfigError(f"{name} must be {expected}, not {shown if len(shown) < 80 else shown[:77] + '…'}")


def whole_number(name: str, value: Any, least: float, most: float = math.inf) -> None:
    expected = f"from {least} to {most:,}" if most < math.inf else f"of {least} or more"
    require(type(value) is int and least <= value <= most, name, f"a whole number {expected}", value)


def between(name: str, value: Any, least: float = 0, most: float = 1) -> None:
    require(_is_number(value) and least <= value <= most, name, f"a number from {least} to {most}", value)


def positive(name: str, value: Any) -> None:
    require(_is_number(value) and 0 < value < math.inf, name, "a number above 0", value)


def boolean(name: str, value: Any) -> None:
    require(isinstance(value, bool), name, "true or false", value)


def nonempty_text(name: str, value: Any) -> None:
    require(isinstance(value, str) and bool(value.strip()), name, "a string that is not empty", value)


def as_day(name: str, value: Any) -> dt.date | None:
    """Accept a date, a datetime or an ISO text."""
    if isinstance(value, dt.datetime):
        return value.date()
    if value is None or isinstance(value, dt.date):
        return value
    try:
        return dt.date.fromisoformat(value)
    except (TypeError, ValueError):
        raise ConfigError(f"{name} must be a date such as 2026-04-10, not {value!r}") from None


def as_duration(name: str, value: Any) -> dt.timedelta:
    """Accept a timedelta, or a text such as 7d or 1h30m."""
    seconds = value.total_seconds() if isinstance(value, dt.timedelta) else 0.0
    if isinstance(value, str) and not _DURATION_PART.sub("", text := "".join(value.lower().split())):
        seconds = sum(float(number) * _SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    require(0 < seconds <= _LONGEST, name, "a length of time such as 90s, 30m, 12h, 7d, 2w or 1y", value)
    return dt.timedelta(seconds=seconds)


def is_never(ttl: Any) -> bool:
    return isinstance(ttl, str) and ttl.strip().lower() == "never"


def as_json(name: str, value: Any) -> Any:
    """Check that `value` can be stored as JSON, and return it as it will be read back."""
    try:
        text = json.dumps(value, allow_nan=False, ensure_ascii=False)
    except (TypeError, ValueError, RecursionError) as error:
        raise ConfigError(
            f"{name} must be made of strings, numbers, booleans, lists and dicts: {error}"
        ) from None
    if len(text) > MAX_METADATA_CHARS:
        raise ConfigError(f"{name} has {len(text):,} characters; the limit is {MAX_METADATA_CHARS:,}")
    return json.loads(text)


def as_metadata(value: Any) -> dict[str, Any]:
    if value is None:
        return {}
    keyed = isinstance(value, Mapping) and all(isinstance(key, str) and key for key in value)
    require(keyed, "metadata", "a dict whose keys are strings", value)
    return dict(as_json("metadata", dict(value)))


def known_names(call: str, given: Iterable[str], names: Collection[str]) -> None:
    for name in given:
        if name not in names:
            raise UnknownNameError(f"{call} has no argument {name}{suggestion(str(name), names)}")


class UnknownNameError(ConfigError, TypeError):
    """An unknown keyword argument, which is usually a typing mistake."""


def suggestion(word: str, choices: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
