"""Checks of settings and arguments, with errors that name the value at fault."""

from __future__ import annotations

import datetime as dt
import math
from collections.abc import Iterable
from typing import Any

from memweave.exceptions import ConfigError


def require(holds: bool, name: str, expected: str, value: object) -> None:
    if not holds:
        shown = repr(value)
        raise ConfigError(f"{name} must be {expected}, not {shown if len(shown) < 80 else shown[:77] + '…'}")


def whole_number(name: str, value: Any, least: int, most: float = math.inf) -> None:
    expected = f"from {least} to {most:,}" if most < math.inf else f"of {least} or more"
    require(type(value) is int and least <= value <= most, name, f"a whole number {expected}", value)


def between(name: str, value: Any, least: float = 0, most: float = 1) -> None:
    require(_is_number(value) and least <= value <= most, name, f"a number from {least} to {most}", value)


def positive(name: str, value: Any) -> None:
    require(_is_number(value) and 0 < value < math.inf, name, "a number above 0", value)


def boolean(name: str, value: Any) -> None:
    require(isinstance(value, bool), name, "true or false", value)


def nonempty_text(name: str, value: Any) -> None:
    require(isinstance(value, str) and bool(value.strip()), name, "a text that is not empty", value)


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


def suggestion(word: str, choices: Iterable[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word, list(choices), n=1)
    return f" (did you mean {close[0]}?)" if close else ""


def _is_number(value: Any) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)
