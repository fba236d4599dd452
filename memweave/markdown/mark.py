"""A memory's mark: the HTML comment at the end of its line, and the fields that it holds."""

from __future__ import annotations

import datetime as dt
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, get_args
from urllib.parse import quote, unquote

from memweave.core import validation
from memweave.core.filters import canonical_name, checked_name, is_name
from memweave.types import DEFAULT_IMPORTANCE, Via

ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}")
META = "meta."
END_OF_DAY = dt.time(23, 59, 59)
_VIAS = get_args(Via)
_ANY_VIA = " or ".join(_VIAS)

OPENER = "<!-- mem "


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
    Field("paths", "paths", _read_list, "a list of paths", _write_list, ()),
    Field("branch", "branch"),
    Field("failed", "failed", lambda text, zone: tuple(text.splitlines()) or None, "a text", "\n".join, ()),
    Field("ns", "namespace", lambda text, zone: canonical_name(text) if is_name(text) else None, "a name"),
    Field("importance", "importance", _fraction, "from 0 to 1", str, DEFAULT_IMPORTANCE, validation.between),
    _time("expires", END_OF_DAY, lambda moment: "seconds" if moment.second else "minutes"),
    _flag("pinned", "pinned"),
    _flag("pending"),
    _flag("exclusive"),
    _flag("distilled"),  # on the last turn of a chat that a model has read
    *map(Field, ("op", "of", "pair", "rival", "learned", "unsummarised")),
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


# This also matches a mark that is unclosed or autocorrected, since a damaged one must keep its line private.
_MARK = re.compile(
    r"(?<!\\)<![-–—]{1,3}\s{0,9}mem:?\s(?=\s{0,9}(?:[\w.%-]{1,200} ?[=:]|" + "|".join(FLAGS) + "))"
    r"(?P<body>(?:(?!<!|[-–—]>|-->)[\s\S])*)(?P<closer>[-–—]{1,2}>)?",
    re.IGNORECASE,
)
_ENCODED = re.compile(r"[\s%<>`\x00-\x1f\x7f-\x9f\ud800-\udfff]|^['\"“]")
_ENCODED_IN_KEY = re.compile(_ENCODED.pattern + "|=")
_ENCODED_IN_JSON = re.compile(_ENCODED.pattern.rpartition("|")[0])
_SENTENCES = ("why", "failed")  # these stand in quotes, and keep their single spaces
_TOKEN = re.compile(rf'(?:{"|".join(_SENTENCES)})="(?P<reason>[^"]*)"(?!\S)|\S+')
_ENCODED_IN_REASON = re.compile(r'[%"<>`\x00-\x1f\x7f-\x9f\ud800-\udfff]|[^\S ]|(?<!\S) | (?!\S)')


class UnreadableMarkError(ValueError):
    """A mark is damaged. Guessing its fields could give the line the wrong scope."""


def find_marks(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each mark. One that stands between backticks on its line is an example."""
    for found in _MARK.finditer(text) if "<!" in text else ():
        start, end = found.span()
        before = text[max(0, start - 500) : start].rpartition("\n")[2]
        after = text[start : end + 500].partition("\n")[0]
        if not (before.count("`") % 2 and "`" in after):
            yield start, end


def read_mark(mark: str) -> dict[str, str]:
    found = _MARK.match(mark)
    if not found or not found["closer"]:
        raise UnreadableMarkError("its mem comment is not closed by -->")
    fields: dict[str, str] = {}
    for token, reason in ((match[0], match["reason"]) for match in _TOKEN.finditer(found["body"])):
        key, equals, value = token.partition("=")
        value = value if reason is None else " ".join(reason.split())  # a formatter may have wrapped it
        key = key.lower() if key.lower() in FIELDS else key
        if not key or (not equals and key not in FLAGS):
            raise UnreadableMarkError(f"{token[:40]!r} in its mem comment is not KEY=VALUE")
        if key in ("user", "agent") and value.startswith(("'", '"', "“")):
            raise UnreadableMarkError(f"the {key} in its mem comment is in quotes")
        try:
            key, value = (
                unquote(part, errors="surrogatepass") for part in (key, value if equals else "true")
            )
        except UnicodeDecodeError:
            raise UnreadableMarkError(f"{token[:40]!r} in its mem comment is badly encoded") from None
        if fields.setdefault(key, value) != value:
            raise UnreadableMarkError(f"its mem comment gives {key[:40]!r} twice")
    return fields


def write_mark(fields: Mapping[str, str]) -> str:
    keys = [*(key for key in FIELDS if key in fields), *(key for key in fields if key not in FIELDS)]
    tokens = []
    for key in keys:
        if key in _SENTENCES and " " in fields[key]:
            tokens.append(f'{key}="{_ENCODED_IN_REASON.sub(_percent, fields[key])}"')
            continue
        special = _ENCODED_IN_JSON if key.startswith(META) else _ENCODED
        tokens.append(f"{_ENCODED_IN_KEY.sub(_percent, key)}={special.sub(_percent, fields[key])}")
    return f"{OPENER}{' '.join(tokens)} -->"


def in_ascii(mark: str) -> str:
    return re.sub(r"[^\x00-\x7f]", _percent, mark)


def _percent(found: re.Match[str]) -> str:
    return quote(found[0], safe="", errors="surrogatepass")
