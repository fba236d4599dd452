"""Read and write a mark, the comment at the end of a memory: `<!-- mem id=k3v9x2ab user=an -->`."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from urllib.parse import quote, unquote

from memweave.markdown.fields import FIELDS, FLAGS, META

OPENER = "<!-- mem "

# This also matches a mark that is unclosed or autocorrected, since a damaged one must keep its line private.
_MARK = re.compile(
    r"(?<!\\)<![-–—]{1,3}\s{0,9}mem:?\s(?=\s{0,9}(?:[\w.%-]{1,200} ?[=:]|" + "|".join(FLAGS) + "))"
    r"(?P<body>(?:(?!<!|[-–—]>|-->)[\s\S])*)(?P<closer>[-–—]{1,2}>)?",
    re.IGNORECASE,
)
_ENCODED = re.compile(r"[\s%<>`\x00-\x1f\x7f-\x9f\ud800-\udfff]|^['\"“]")
_ENCODED_IN_KEY = re.compile(_ENCODED.pattern + "|=")
_ENCODED_IN_JSON = re.compile(_ENCODED.pattern.rpartition("|")[0])
# A reason is a sentence, so it stands in quotes and keeps its single spaces.
_TOKEN = re.compile(r'why="(?P<reason>[^"]*)"(?!\S)|\S+')
_ENCODED_IN_REASON = re.compile(r'[%"<>`\x00-\x1f\x7f-\x9f\ud800-\udfff]|[^\S ]|(?<!\S) | (?!\S)')


class UnreadableMarkError(ValueError):
    """A mark is damaged. Guessing its fields could give the line the wrong scope."""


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
        if key == "why" and " " in fields[key]:
            tokens.append(f'why="{_ENCODED_IN_REASON.sub(_percent, fields[key])}"')
            continue
        special = _ENCODED_IN_JSON if key.startswith(META) else _ENCODED
        tokens.append(f"{_ENCODED_IN_KEY.sub(_percent, key)}={special.sub(_percent, fields[key])}")
    return f"{OPENER}{' '.join(tokens)} -->"


def in_ascii(mark: str) -> str:
    return re.sub(r"[^\x00-\x7f]", _percent, mark)


def _percent(found: re.Match[str]) -> str:
    return quote(found[0], safe="", errors="surrogatepass")
