"""Relations as they are written: `works_at [[Acme]] (2024-03-01 to 2026-01-10)`."""

from __future__ import annotations

import contextlib
import datetime as dt
import re
from urllib.parse import unquote

from memweave.text.tokenizer import normalize
from memweave.types import Relation

_DAY = r"\d{4}(?:-\d\d){0,2}"
_RELATION = re.compile(
    r"(?P<relation>[^\W\d][\w-]{0,59}(?: [\w-]{1,30}){0,3}):{0,2} ?\[\[(?P<target>[^\[\]|#\n]{1,200})"
    r"(?:[|#][^\[\]\n]{0,200})?\]\](?: ?\((?P<remark>[^\n]*)\))?\.?"
)
_LINK = re.compile(
    r"`[^`\n]*`|\[\[(?P<name>[^\[\]|#\\\n]{1,200})[^\[\]\n]{0,200}\]\]"
    r"|\]\((?P<file>[^():\s#]{1,300}\.md)(?:#[^()\s]{0,200})?\)"
)
_MOST_LINKS = 200  # of one block
_PERIOD = re.compile(
    rf"\s*(?:(?:since|from) "
    rf")?(?P<since>{_DAY})?\s*(?:(?:to|until|[-–—]|\.\.)\s*(?:(?P<until>{_DAY})|now|present)?)?"
    r"\s*(?:[,;].*)?",
    re.IGNORECASE,
)
_ENDS_IN_DATES = re.compile(rf"[^\n]*\]\] \((?:{_DAY}|(?:{_DAY} )?to {_DAY})\)")
_NOT_IN_NAME = re.compile(r"[\[\]|#^<>`\x00-\x1f\x7f-\x9f\ud800-\udfff]|~~")


def read_relation(source: str, text: str) -> Relation | None:
    """Parse a relation, or return None. Words other than dates in its parentheses are ignored."""
    found = _RELATION.fullmatch(text) if "[[" in text else None
    if not found or not (target := found["target"].strip().rpartition("/")[2].removesuffix(".md")):
        return None
    return Relation(source, predicate(found["relation"]), target, *read_period(found["remark"] or ""))


def links_in(text: str) -> list[str]:
    """The targets of a text's links to notes, as they are written."""
    if "[[" not in text and ".md" not in text:
        return []
    return [(found["name"] or unquote(found["file"] or "")).strip() for found in _LINK.finditer(text)]


def linked_notes(text: str) -> list[str]:
    """The names of the notes that a text links to, without their folders."""
    names = (target.rpartition("/")[2].removesuffix(".md") for target in links_in(text))
    return list(dict.fromkeys(filter(None, names)))[:_MOST_LINKS]


def read_period(remark: str) -> tuple[dt.date | None, dt.date | None]:
    """Parse what stands in a relation's parentheses into its first day and the day on which it ends."""
    period = _PERIOD.fullmatch(remark) if len(remark) < 500 else None
    return (read_day(period["since"]), read_day(period["until"])) if period else (None, None)


def write_relation(relation: Relation) -> str:
    period = " ".join(
        filter(None, [str(relation.since or ""), f"to {relation.until}" if relation.until else ""])
    )
    return f"{relation.relation} [[{relation.target}]]" + (f" ({period})" if period else "")


def takes_mark_inside(text: str) -> bool:
    """Whether the mark goes inside the parentheses, since basic-memory allows nothing after them."""
    return text.endswith(")") and _ENDS_IN_DATES.fullmatch(text) is not None


def predicate(words: str) -> str:
    return "_".join(re.findall(r"[^\W_]+", normalize(words).lower())).lstrip("0123456789_")[:60]


def linkable(name: str) -> str:
    """Remove from a name the characters that cannot stand between double brackets."""
    return " ".join(_NOT_IN_NAME.sub(" ", name.replace("C#", "C♯").replace("/", "∕")).split())[:100].strip()


def names_in(text: str, name: str) -> bool:
    return name_key(name) in name_key(text)


def name_key(name: str) -> str:
    """Make a key that is equal for spellings of one name that differ in case, spacing or punctuation."""
    return "".join(
        re.findall(r"[^\s_.,'∕/-]", normalize(name).casefold().replace("♯", "#").removeprefix("the "))
    )


def read_day(text: str | None) -> dt.date | None:
    """A year or a month alone stands for its first day."""
    with contextlib.suppress(ValueError):
        if text and re.fullmatch(_DAY, text):
            return dt.date.fromisoformat(f"{text}-01-01"[:10])
    return None
