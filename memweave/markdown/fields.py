"""A mark's fields as a `Memory`'s values, and back."""

from __future__ import annotations

import datetime as dt
import re
from collections.abc import Callable, Mapping
from typing import Any

from memweave.core.scope import canonical_name, is_name
from memweave.markdown.marks import read_value, write_value
from memweave.types import DEFAULT_IMPORTANCE

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")

_META = "meta."
_TEXTS = {"by": "replaced_by", "src": "origin", "why": "reason", "author": "author"}
_NO = ("false", "no", "off", "0")


def read_fields(fields: Mapping[str, str], zone: dt.tzinfo | None) -> tuple[dict[str, Any], list[str]]:
    """The values by `Memory`'s names, less the scope, and a complaint for each that cannot be read."""
    readers: dict[str, tuple[str, Callable[[str], Any], str]] = {
        "id": ("id", _id, "made of letters and digits"),
        "at": ("at", lambda text: read_moment(text, zone, dt.time.min), "a date or a time"),
        "expires": ("expires", lambda text: read_moment(text, zone, dt.time(23, 59, 59)), "a date or a time"),
        "rev": ("rev", _revision, "a whole number"),
        "importance": ("importance", _fraction, "a number from 0 to 1"),
        "ns": ("namespace", _name, "a name"),
    }
    values: dict[str, Any] = {}
    complaints = []
    for key, text in fields.items():
        if key in readers:
            name, read, expected = readers[key]
            try:
                values[name] = read(text)
            except (ValueError, OverflowError, OSError):
                complaints.append(f"{key}={text[:40]!r} is not {expected}; ignored")
        elif key in _TEXTS:
            values[_TEXTS[key]] = text
        elif key.startswith(_META):
            values.setdefault("metadata", {})[key.removeprefix(_META)] = read_value(text)
    return values | ({"pinned": True} if is_set(fields, "pinned") else {}), complaints


def is_set(fields: Mapping[str, str], flag: str) -> bool:
    return fields.get(flag, "no").lower() not in _NO


def with_values(fields: Mapping[str, str], **values: Any) -> dict[str, str]:
    """`fields` with these keys set. None and defaults are left out; `metadata` adds to what is there."""
    changed: dict[str, str | None] = dict(fields)
    for key, item in (values.pop("metadata", None) or {}).items():
        changed[_META + key] = write_value(item)
    for key, value in values.items():
        if (
            value is None
            or value is False
            or (key, value) in (("importance", DEFAULT_IMPORTANCE), ("rev", 1))
        ):
            changed[key] = None
        elif isinstance(value, dt.datetime):
            changed[key] = value.isoformat(
                timespec="seconds" if key == "expires" and value.second else "minutes"
            )
        else:
            changed[key] = "true" if value is True else str(value)
    return {key: text for key, text in changed.items() if text is not None}


def _id(text: str) -> str:
    if not ID.fullmatch(text):
        raise ValueError(text)
    return text


def _name(text: str) -> str:
    if not is_name(text):
        raise ValueError(text)
    return canonical_name(text)


def _revision(text: str) -> int:
    if not 0 < int(text) < 2**31:
        raise ValueError(text)
    return int(text)


def _fraction(text: str) -> float:
    if not 0 <= (value := float(text.replace(",", "."))) <= 1:
        raise ValueError(text)
    return value


def read_moment(text: str, zone: dt.tzinfo | None, time_of_day: dt.time) -> dt.datetime:
    moment = dt.datetime.fromisoformat(text)
    if len(text) <= len("2026-01-10"):
        moment = dt.datetime.combine(moment, time_of_day)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
    moment.astimezone(dt.UTC)  # fails at the calendar's ends
    return moment
