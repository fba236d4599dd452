"""The comment that trails a memory: `<!-- mem id=k3v9x2ab user=an -->`."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any
from urllib.parse import quote, unquote

OPENER = "<!-- mem "

_ORDER = "id at rev by src why user agent author ns importance expires pinned pending".split()  # noqa: SIM905
# Also as autocorrect leaves it, and unclosed: a damaged mark must still keep its line private.
_MARK = re.compile(
    r"(?<!\\)<![-–—]{1,3}\s{0,9}mem:?\s(?=\s{0,9}[\w.%-]{1,200} ?[=:]|\s{0,9}pinned|\s{0,9}pending)"
    r"(?P<body>(?:(?!<!|[-–—]>|-->)[\s\S])*)(?P<closer>[-–—]{1,2}>)?",
    re.IGNORECASE,
)
_ENCODED = re.compile(r"[\s%<>`\x00-\x1f\x7f-\x9f\ud800-\udfff]|^['\"“]")
_ENCODED_IN_KEY = re.compile(_ENCODED.pattern + "|=")
_ENCODED_IN_JSON = re.compile(_ENCODED.pattern.rpartition("|")[0])
_FLAGS = ("pinned", "pending")


class UnreadableMarkError(ValueError):
    """Reading it anyway could give a line the wrong scope."""


def find_marks(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each mark. One that stands between backticks on its line is an example."""
    for found in _MARK.finditer(text) if "<!" in text else ():
        start, end = found.span()
        before, after = (
            text[max(0, start - 500) : start].rpartition("\n")[2],
            text[start : end + 500].partition("\n")[0],
        )
        if not (before.count("`") % 2 and "`" in after):
            yield start, end


def read_mark(mark: str) -> dict[str, str]:
    found = _MARK.match(mark)
    if not found or not found["closer"]:
        raise UnreadableMarkError("its mem comment is not closed by -->")
    fields: dict[str, str] = {}
    for token in found["body"].split():
        key, equals, value = token.partition("=")
        key = key.lower() if key.lower() in _ORDER else key
        if not key or (not equals and key not in _FLAGS):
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
    keys = [*(key for key in _ORDER if key in fields), *(key for key in fields if key not in _ORDER)]
    tokens = []
    for key in keys:
        special = _ENCODED_IN_JSON if key.startswith("meta.") else _ENCODED
        tokens.append(f"{_ENCODED_IN_KEY.sub(_percent, key)}={special.sub(_percent, fields[key])}")
    return f"{OPENER}{' '.join(tokens)} -->"


def in_ascii(mark: str) -> str:
    return re.sub(r"[^\x00-\x7f]", _percent, mark)


def read_value(text: str) -> Any:
    """JSON where it is JSON, and else the text itself."""
    try:
        value = json.loads(text)
        json.dumps(value, allow_nan=False)  # NaN and 1e999 are words, not numbers
    except (ValueError, RecursionError):
        return text
    return value


def write_value(value: Any) -> str:
    plain = isinstance(value, str) and value and value == value.strip() and "\n" not in value
    if plain and read_value(value) is value:
        return str(value)
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def _percent(found: re.Match[str]) -> str:
    return quote(found[0], safe="", errors="surrogatepass")
