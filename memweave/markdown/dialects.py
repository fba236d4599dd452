"""What Obsidian, Logseq, Hermes and OpenClaw add to Markdown."""

from __future__ import annotations

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from memweave.markdown.inline import take_out
from memweave.markdown.mark import find_marks

if TYPE_CHECKING:
    from markdown_it.rules_block import StateBlock
    from markdown_it.token import Token

COMMENT_TOKEN = "editor_comment"
PROPERTY = re.compile(r"[ \t]*(?P<key>[\w.-]{1,100})::(?:[ \t]+(?P<value>.*))?")
# Properties and front matter keys that steer an editor or a site generator, and say nothing about a subject.
_OWN_KEYS = re.compile(
    r"u?id|uuid|collapsed|heading|background-color|(?:card|query|logseq|hl|ls|excalidraw|kanban|banner)[-_.].*"
    r"|(?:created|updated)[-_]at|cssclass(?:es)?|permalink|slug|layout|publish|public|draft|icon|filters"
    r"|modified|updated|position|banner"
)

_HINT = re.compile(r"::|\^|%%|:LOGBOOK:|(?:SCHEDULED|DEADLINE): <|\[score=")
_DREAM = re.compile(r"<!-- openclaw:dreaming:\w+:(start|end) -->")
_MARKED = re.compile(r"<!\S{1,3}\s*mem", re.IGNORECASE)
_BULLET = re.compile(r"[ \t]*[-*+][ \t]+")
_PLANNING = re.compile(r"[ \t]*(?:SCHEDULED|DEADLINE): <[^<>]*>.*")
_FENCE = re.compile(r"[ \t>]*(?:[-*+] )?(?:```|~~~)")
_INLINE = re.compile(
    r"(?P<code>`[^`\n]*`)|%%[\s\S]*?%%"
    r"|(?<!\S)(?:\^[A-Za-z0-9-]+|\[score=[^\[\]\n]* source=[^\[\]\n]*\])(?=[ \t]*$)",
    re.MULTILINE,
)
_WOULD_BE_READ = re.compile(r":(?=:(?:\s|$)|LOGBOOK:)|(?<=%)%|(?<!\S)\^|(?:(?<=SCHEDULED)|(?<=DEADLINE)):")

_ITEM, _HEADING = "list_item_open", "heading_open"


class EditorData(NamedTuple):
    trailer: tuple[str, ...] = ()  # %%comments%% and the ^id, which end the text
    properties: tuple[str, ...] = ()  # whole lines, which follow the first one

    def values(self) -> list[str]:
        """The properties that a person wrote."""
        found = filter(None, map(PROPERTY.fullmatch, self.properties))
        return [f"{p['key']} {p['value']}" for p in found if p["value"] and not is_editors_key(p["key"])]


NO_DATA = EditorData()


def without_dreams(lines: list[str]) -> list[str]:
    """Blank the blocks in which OpenClaw weighs copies of other notes. One left open ends at a heading."""
    kept, is_inside = [], False
    for line in lines:
        mark = _DREAM.fullmatch(line.strip()) if "openclaw:" in line else None
        is_inside = mark[1] == "start" if mark else is_inside and not line.startswith(("# ", "## "))
        kept.append("" if is_inside and not _MARKED.search(line) else line)
    return kept


def is_editors_key(key: str) -> bool:
    return _OWN_KEYS.fullmatch(key.lower()) is not None


def may_hold_data(text: str) -> bool:
    return _HINT.search(text) is not None


def separate(written: str, typed: str, *, is_item: bool) -> tuple[str, EditorData]:
    """Take the editor's data out of the block `written + typed`, and return the text that is left.

    `written` is the part before a mark. memweave stored it, so it is text whatever it looks like.
    """
    first, *rest = typed.split("\n")
    properties: list[str] = []
    if is_item and not written and (bullet := _BULLET.match(first)) and _is_own(first[bullet.end() :]):
        first, properties = bullet[0], [re.sub(r"\S", " ", bullet[0]) + first[bullet.end() :]]
    fenced, in_drawer = not written and bool(_FENCE.match(first)), False
    runs = [(fenced, [first])]  # of lines that are all code, or all not
    for number, line in enumerate(rest):
        in_drawer = in_drawer or (not fenced and line.strip() == ":LOGBOOK:" and _closes(rest[number:]))
        is_property = _is_own(line) or (is_item and (PROPERTY.fullmatch(line) or _PLANNING.fullmatch(line)))
        if in_drawer or (is_property and not fenced):
            properties.append(line)
            in_drawer = in_drawer and line.strip() != ":END:"
            continue
        is_code, fenced = fenced or bool(_FENCE.match(line)), fenced != bool(_FENCE.match(line))
        if runs[-1][0] != is_code:
            runs.append((is_code, []))
        runs[-1][1].append(line)
    texts = []
    trailer: list[str] = []
    for is_code, lines in runs:
        text = "\n".join(lines)
        spans = () if is_code else [found.span() for found in _INLINE.finditer(text) if not found["code"]]
        text, taken = take_out(text, spans)
        texts.append(text)
        trailer += taken
    trailer.sort(key=lambda piece: piece.startswith("^"))  # an id counts only at the very end
    return written + "\n".join(texts), EditorData(tuple(trailer), tuple(properties))


def as_text(line: str) -> str:
    """Escape a line that stands after its mark, where it could be taken for an editor's data."""
    return _WOULD_BE_READ.sub(lambda found: f"&#{ord(found[0])};", line)


def comment_rule(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """A markdown-it rule for a %%comment%% of several lines. One that would hide a marked line is text."""

    def line(number: int) -> str:
        return state.src[state.bMarks[number] : state.eMarks[number]].rstrip()

    if not state.src.startswith("%%", state.bMarks[start]) or line(start).count("%%") > 1:
        return False
    last = next((n for n in range(start + 1, end) if "%%" in line(n) or _MARKED.search(line(n))), start)
    if last == start or not line(last).endswith("%%") or _MARKED.search(line(start) + line(last)):
        return False
    if not silent:
        state.push(COMMENT_TOKEN, "", 0).map = [start, last + 1]
        state.line = last + 1
    return True


def _is_own(line: str) -> bool:
    return bool((found := PROPERTY.fullmatch(line)) and is_editors_key(found["key"]))


def _closes(lines: Iterable[str]) -> bool:
    return any(line.strip() == ":END:" for line in lines)


def is_separator(line: str) -> bool:
    return line.rstrip(" \t") == "§"


def entry_spans(lines: Sequence[str], first: int, tokens: Sequence[Token]) -> Iterator[tuple[int, int]]:
    """The start and end of each entry. `tokens` are those of the lines with their separators left blank."""
    found = {number for number in range(first, len(lines)) if is_separator(lines[number])}
    if not found:
        return
    quoted = {n for token in tokens if token.map and not token.nesting for n in range(*token.map)}
    separators = found - quoted  # one inside code or a comment is text
    # The outermost blocks by their first line. A list's first item takes the place of the list.
    outer = {t.map[0]: t.type for t in tokens if t.map and t.level == (1 if t.type == _ITEM else 0)}
    starts = list(outer)
    for before, after in itertools.pairwise([first - 1, *sorted(separators), len(lines)]):
        own = starts[bisect.bisect(starts, before) : bisect.bisect_left(starts, after)]
        # A `§` between blank lines is an ornament in prose.
        if not own or separators.isdisjoint((own[0] - 1, _trimmed(lines, after))):
            continue
        # A list, and a titled note to which entries were added, keep a memory for each bullet.
        if outer[own[0]] == _ITEM or (before < first and lines[own[0]].startswith("#")):
            continue
        marked = (
            start
            for start, end in itertools.pairwise([*own, after])
            if outer[start] in (_ITEM, _HEADING) and _marks(lines[start:end])
        )
        end = _trimmed(lines, next(marked, after))  # what `remember` appends is a memory of its own
        if end > own[0] and found.isdisjoint(range(own[0], end)) and _marks(lines[own[0] : end]) <= 1:
            yield own[0], end


def _trimmed(lines: Sequence[str], end: int) -> int:
    while end and not lines[end - 1].strip():
        end -= 1
    return end


def _marks(lines: Sequence[str]) -> int:
    return len(list(find_marks("\n".join(lines))))
