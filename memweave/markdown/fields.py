"""The fields of a mark: one table of how each is read into a `Memory`, checked and written."""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, get_args
from urllib.parse import unquote

from memweave.core import validation
from memweave.core.scope import canonical_name, checked_name, is_name
from memweave.types import DEFAULT_IMPORTANCE, Via

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
META = "meta."
END_OF_DAY = dt.time(23, 59, 59)
_VIAS = get_args(Via)
_ANY_VIA = " or ".join(_VIAS)


class Field(NamedTuple):
    key: str
    attribute: str | None = None  # of `Memory`; without one, the code that needs the field reads it itself
    read: Callable[[str, dt.tzinfo | None], Any] = lambda text, zone: text  # None or ValueError: unreadable
    expected: str = ""  # what the warning about an unreadable value asks for
    write: Callable[[Any], str] = str
    default: Any = None  # left out of the mark
    check: Callable[[str, Any], object] | None = None  # of an argument that sets the attribute as it is


def _flag(key: str, attribute: str | None = None) -> Field:
    flag = Field(key, attribute, write=write_value, default=False, check=validation.boolean)
    return flag._replace(read=lambda text, zone: is_set({key: text}, key))


def _time(key: str, time_of_day: dt.time, precision: Callable[[dt.datetime], str]) -> Field:
    time = Field(key, key, lambda text, zone: read_moment(text, zone, time_of_day), "a date or a time")
    return time._replace(write=lambda moment: moment.isoformat(timespec=precision(moment)))


def _revision(text: str, zone: object) -> int | None:
    return int(text) if 0 < int(text) < 2**31 else None


def read_value(text: str) -> Any:
    """Parse `text` as JSON if it is valid JSON, and otherwise return it unchanged.

    A number that would be written back in another way, such as the version 3.10, stays a text.
    """
    try:
        value = json.loads(text)
        written = json.dumps(value, allow_nan=False)  # NaN and 1e999 are words, not numbers
    except (ValueError, RecursionError):
        return text
    return text if isinstance(value, int | float) and written != text.strip() else value


def write_value(value: Any) -> str:
    """The opposite of `read_value`: a plain text stays as it is, and anything else becomes JSON."""
    plain = isinstance(value, str) and value and value == value.strip() and "\n" not in value
    if plain and read_value(value) is value:
        return str(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _fraction(text: str, zone: object) -> float | None:
    return value if 0 <= (value := float(text.replace(",", "."))) <= 1 else None


def _check_via(name: str, value: Any) -> None:
    validation.require(value in _VIAS, name, _ANY_VIA, value)


def _read_list(text: str, zone: object) -> tuple[str, ...] | None:
    return tuple(unquote(item) for item in text.split(",") if item) or None


def _write_list(items: Sequence[str]) -> str:
    return ",".join(item.replace("%", "%25").replace(",", "%2C") for item in items)


_TABLE = (  # in the order in which a mark is written
    Field("id", "id", lambda text, zone: text if ID.fullmatch(text) else None, "made of letters and digits"),
    _time("at", dt.time.min, lambda moment: "minutes"),
    Field("rev", "rev", _revision, "a whole number", default=1),
    Field("by", "replaced_by"),
    Field("src", "origin"),
    Field("why", "reason"),
    Field("user"),  # `note` reads these two, because an unreadable one must hide the line
    Field("agent"),
    Field("author", "author", check=checked_name),
    Field("via", "via", lambda text, zone: text if text in _VIAS else None, _ANY_VIA, check=_check_via),
    Field("cite", "cite", _read_list, "a list of citations", _write_list, ()),
    Field("ns", "namespace", lambda text, zone: canonical_name(text) if is_name(text) else None, "a name"),
    Field("importance", "importance", _fraction, "from 0 to 1", str, DEFAULT_IMPORTANCE, validation.between),
    _time("expires", END_OF_DAY, lambda moment: "seconds" if moment.second else "minutes"),
    _flag("pinned", "pinned"),
    _flag("pending"),
    _flag("exclusive"),
    _flag("distilled"),  # on the last turn of a chat that a model has read
    *map(Field, ("op", "of", "pair", "learned", "unsummarised")),
)
FIELDS = {field.key: field for field in _TABLE}
FLAGS = [field.key for field in _TABLE if field.default is False]  # these may stand without a value


def read_fields(fields: Mapping[str, str], zone: dt.tzinfo | None) -> tuple[dict[str, Any], list[str]]:
    """Return the values by `Memory` attribute, and a warning for each field that cannot be read."""
    values: dict[str, Any] = {}
    warnings = []
    for key, text in fields.items():
        if key.startswith(META):
            values.setdefault("metadata", {})[key.removeprefix(META)] = read_value(text)
        elif (field := FIELDS.get(key)) and field.attribute:
            try:
                value = field.read(text, zone)
            except (ValueError, OverflowError, OSError):
                value = None
            if value is None:
                warnings.append(f"{key}={text[:40]!r} is not {field.expected}; ignored")
            else:
                values[field.attribute] = value
    return values, warnings


def is_set(fields: Mapping[str, str], flag: str) -> bool:
    return fields.get(flag, "no").lower() not in ("false", "no", "off", "0")


def with_values(fields: Mapping[str, str], **values: Any) -> dict[str, str]:
    """Return `fields` with these keys set. None or a default removes a key; `metadata` is merged in."""
    metadata = values.pop("metadata", None) or {}
    changed = {**fields, **{META + key: write_value(item) for key, item in metadata.items()}}
    for key, value in values.items():
        if value is None or value == FIELDS[key].default:
            changed.pop(key, None)
        else:
            changed[key] = FIELDS[key].write(value)
    return changed


def read_moment(text: str, zone: dt.tzinfo | None, time_of_day: dt.time) -> dt.datetime:
    """Parse an ISO date or time. A date alone gets `time_of_day`, and a time with no offset gets `zone`."""
    moment = dt.datetime.fromisoformat(text)
    if len(text) <= len("2026-01-10"):
        moment = dt.datetime.combine(moment, time_of_day)
    if moment.tzinfo is None:
        moment = moment.replace(tzinfo=zone) if zone else moment.astimezone()
    moment.astimezone(dt.UTC)  # raises OverflowError at either end of the calendar
    return moment
