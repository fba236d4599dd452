"""Parse a note: its date, its scope, its memories, its headings, and warnings about it."""

from __future__ import annotations

import datetime as dt
import functools
import hashlib
import itertools
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePosixPath
from typing import Any, NamedTuple

from memweave.core import paths
from memweave.core.filters import canonical_name, is_name
from memweave.core.records import RecordKind
from memweave.markdown.blocks import Block, read_blocks, without_editor_data
from memweave.markdown.dates import ISO_DAY, TYPED_DAY, day_in, day_of_file, read_day
from memweave.markdown.dialects import without_dreams
from memweave.markdown.entry import Entry, read_entry
from memweave.markdown.frontmatter import FrontMatter, read_front_matter
from memweave.markdown.mark import UnreadableMarkError, is_set, read_fields
from memweave.markdown.version import CACHED_CHARS
from memweave.markdown.wikilinks import read_relation
from memweave.text.display import storable, uncoloured
from memweave.text.encoding import split_lines
from memweave.types import DEFAULT_TYPE, Memory, Relation

_CREATED = ("created", "date created", "date_created", "created_at")
_RELATIONS_HEADING = re.compile(r"relations?(?:hips?)?|quan hệ|关系|關係", re.IGNORECASE)
ID_ALPHABET = "23456789abcdefghijkmnpqrstuvwxyz"  # without the characters that are easily confused
_ID_CHARACTERS = ID_ALPHABET.encode() * 8
CONFLICT_MARKER = re.compile(r"(?:<{7}|\|{7}|>{7})(?: .*)?|={7}")

Owner = tuple[str | None, str | None]  # user and agent

FRONT_MATTER, HEADING, MARKUP = "front matter", "heading", "markup"

_ATX = re.compile(r" {0,3}(#{1,6})(?:\s|$)")
_UNDERLINE = re.compile(r" {0,3}(=+|-+)\s*")


@dataclass(frozen=True, slots=True)
class Part:
    """A block of a note with its meaning. Tables, code and headings have a scope too, but no `kind`."""

    block: Block
    entry: Entry
    memory: Memory
    kind: RecordKind | None
    hidden: bool = False  # its scope cannot be read
    outdated: bool = False  # a merge left it beside the same line, or beside a changed version of it
    link: Relation | None = None

    @property
    def counts(self) -> bool:
        return not (self.hidden or self.outdated)

    @property
    def pair(self) -> tuple[str, str]:
        """For a verdict, the ids of the old and the new memory."""
        old, _, new = self.entry.fields.get("pair", "").partition(",")
        return old, new

    @property
    def owner(self) -> Owner:
        return self.memory.user, self.memory.agent


@dataclass(slots=True)
class Note:
    path: str
    front: FrontMatter
    date: dt.date | None = None
    evergreen: bool = True
    owner: Owner = (None, None)
    hidden: bool = False
    parts: list[Part] = field(default_factory=list)  # one for each block
    warnings: list[str] = field(default_factory=list)
    lines: list[str] = field(default_factory=list)  # as they are in the file
    is_log: bool = False  # its name or `date` gives its day, which `created` does not
    may_age: bool = False  # that day is beyond doubt, so `prune` may delete lines for their age

    @property
    def title(self) -> str:
        """The entity that the note's relations start from."""
        return storable(
            self.front.first("title") or self.front.first("name") or PurePosixPath(self.path).stem
        )

    @property
    def namespace(self) -> str | None:
        name = self.front.first("namespace") or self.front.first("ns")
        return canonical_name(name) if name and is_name(name) else None

    def memories(self) -> list[Part]:
        return [part for part in self.parts if part.kind and part.counts]


def read_note(path: str, text: str, zone: dt.tzinfo | None = None, formats: tuple[str, ...] = ()) -> Note:
    """Parse a note's text. `zone` applies to times with no offset, and `formats` name the vault's days."""
    written = split_lines(text)
    lines = written if (clean := storable(uncoloured(text))) == text else split_lines(clean)
    conflict = next((n for n, line in enumerate(lines, 1) if line.startswith("<<<<<<< ")), None)
    if conflict:
        lines = ["" if CONFLICT_MARKER.fullmatch(line) else line for line in lines]
    note = Note(path, read_front_matter(lines), lines=written)
    if conflict:
        note.warnings.append(f"{path}:{conflict}: a merge conflict is not resolved; both sides are read")
    _read_front(note)
    _read_date(note, formats)
    _read_parts(note, _blocks(lines, note), zone, formats)
    _settle_revisions(note)
    return note


def short_id(data: bytes) -> str:
    """Make an id of eight letters and digits from the first eight bytes."""
    return data[:8].translate(_ID_CHARACTERS).decode()


def _read_front(note: Note) -> None:
    path, front = note.path, note.front
    named = [front.values.get(key) for key in ("user", "agent")]
    unclear = any(names is not None and (len(names) != 1 or not is_name(names[0])) for names in named)
    note.hidden = front.names_scope and bool(front.error or unclear)
    if note.hidden:
        line, cause = front.error or (1, "user and agent in front matter must each be one name")
        note.warnings.append(f"{path}:{line}: {cause}; the file is hidden until its scope can be read")
    elif front.error:
        note.warnings.append(f"{path}:{front.error[0]}: {front.error[1]}; indexed as text")
    else:
        user, agent = (canonical_name(names[0]) if names else None for names in named)
        note.owner = user, agent


def _read_date(note: Note, formats: tuple[str, ...]) -> None:
    written = note.front.first("date") or ""
    certain = read_day(TYPED_DAY.match(written)) or read_day(ISO_DAY.match(PurePosixPath(note.path).stem))
    note.date = certain or day_in(written, formats) or day_of_file(note.path, formats)
    if written and not (read_day(TYPED_DAY.match(written)) or day_in(written, formats)):
        note.warnings.append(f"{note.path}: date {written[:40]!r} in front matter is not YYYY-MM-DD; ignored")
    note.is_log, note.may_age = note.date is not None, certain is not None
    note.evergreen = not note.is_log or _says_evergreen(note)
    created = next(filter(None, map(note.front.first, _CREATED)), "")
    note.date = note.date or day_in(created, formats)


def _says_evergreen(note: Note) -> bool:
    return (note.front.first("evergreen") or "").lower() in ("true", "yes", "on")


def _blocks(lines: list[str], note: Note) -> list[Block]:
    front = note.front
    body = read_blocks(without_dreams(lines), front.end)
    if not paths.is_under(paths.PREFERENCES, note.path):  # a value has no mark to set it apart
        body = [without_editor_data(block, lines) for block in body]
    if front.end and front.error:
        start = next(number for number, line in enumerate(lines) if line.strip()) + 1
        return [*body, Block("code", start, front.end - 1, "\n".join(lines[start : front.end - 1]))]
    return body


class _Setting(NamedTuple):
    """What a block takes over from its file, or from the item above it."""

    path: str
    date: dt.date | None
    namespace: str | None
    zone: dt.tzinfo | None
    hidden: bool
    owner: Owner


@functools.lru_cache(maxsize=1 << 13)  # an edited file is read whole again
def _read_block(
    block: Block, setting: _Setting
) -> tuple[Entry, dict[str, Any], RecordKind | None, bool, list[str]]:
    """Return a block's entry, its memory's values, its kind, whether it is hidden, and warnings."""
    path, hidden, (user, agent) = setting.path, setting.hidden, setting.owner
    in_preferences = paths.is_under(paths.PREFERENCES, path)
    faults = []
    try:
        entry = read_entry(block, escaped=in_preferences)
        user, agent = _scope(entry.fields, "user") or user, _scope(entry.fields, "agent") or agent
    except UnreadableMarkError as error:
        entry, hidden = read_entry(replace(block, marks=())), True
        faults.append(f"{error}; the line is hidden until its scope can be read")
    written, complaints = read_fields(entry.fields, setting.zone) if entry.fields else ({}, [])

    kind: RecordKind | None = None
    if in_preferences and entry.type:
        kind = "preference"
        user = user or (
            None if path == paths.SHARED_PREFERENCES else canonical_name(PurePosixPath(path).stem)
        )
    elif entry.type == "summary" and paths.is_under(paths.CONVERSATIONS, path):
        kind = "summary"
    elif "pair" in entry.fields:
        kind = "verdict"
    elif block.kind in ("item", "entry", "paragraph") and entry.text:
        kind = "prose" if block.kind == "paragraph" and not entry.fields else "memory"
    values = {
        "text": entry.text,
        "path": path,
        "start_line": block.start + 1,
        "end_line": block.end,
        "type": entry.type if kind == "preference" else entry.type.lower() or DEFAULT_TYPE,
        "user": user,
        "agent": agent,
        "namespace": setting.namespace,
        "date": written["at"].date() if "at" in written else setting.date,
        "task": entry.task,
        "status": "forgotten" if entry.struck else "pending" if is_set(entry.fields, "pending") else "active",
    }
    warnings = [f"{path}:{block.start + 1}: {fault}" for fault in (*faults, *complaints)]
    return entry, values | written, kind, hidden, warnings


def _read_parts(note: Note, blocks: list[Block], zone: dt.tzinfo | None, formats: tuple[str, ...]) -> None:
    top = _Setting(note.path, note.date, note.namespace, zone, note.hidden, note.owner)
    read: list[tuple[Entry, dict[str, Any], RecordKind | None, bool, list[str]]] = []
    days = [None if note.is_log else _day_above(block.headings, formats) for block in blocks]
    note.evergreen = note.evergreen and (not any(days) or _says_evergreen(note))
    for block, day in zip(blocks, days, strict=True):
        setting = top._replace(date=day) if day else top
        if block.parent is not None:
            _, values, _, hidden, _ = read[block.parent]
            setting = setting._replace(hidden=hidden, owner=(values["user"], values["agent"]))
        reader = _read_block if len(block.text) <= CACHED_CHARS else _read_block.__wrapped__
        read.append(reader(block, setting))
    taken = {values.get("id") for _, values, *_ in read}
    is_entity = paths.is_under(paths.ENTITIES, note.path)
    # A typed line has the same id in a conflicted copy of its file, and after a move to the personal folder.
    original = paths.usual_path(paths.original_of(note.path))
    derived: dict[str, Iterator[str]] = {}
    for block, day, (entry, values, kind, hidden, warnings) in zip(blocks, days, read, strict=True):
        if "id" not in values:
            candidates = derived.setdefault(entry.text, _derived_ids(original, entry.text))
            values = values | {"id": next(name for name in candidates if name not in taken)}
        # Links in a dated log, or in a memory that `remember` wrote, are not relations of the file.
        relates = kind == "memory" and not (entry.type or note.is_log or day) and "[[" in entry.text
        link = _relation(note.title, block, entry, is_entity) if relates else None
        kind = "relation" if link and is_entity else kind
        note.parts.append(Part(block, entry, Memory(**values), kind, hidden, link=link))
        note.warnings += warnings


@functools.lru_cache(maxsize=64)
def _day_above(headings: tuple[str, ...], formats: tuple[str, ...]) -> dt.date | None:
    return next(filter(None, (day_in(heading[:80], formats) for heading in reversed(headings))), None)


def _relation(title: str, block: Block, entry: Entry, is_entity: bool) -> Relation | None:
    """`works_at [[Acme]]` is written as a relation, while `Call [[Bob]]` is a sentence with a link in it."""
    link = read_relation(title, entry.text) if is_entity or "at" not in entry.fields else None
    if link is None or is_entity:
        return link
    is_listed = any(map(_RELATIONS_HEADING.fullmatch, block.headings))
    is_predicate = entry.text[0].islower() and not entry.box
    return link if is_predicate or entry.fields or is_listed or link.since or link.until else None


def _scope(fields: Mapping[str, str], key: str) -> str | None:
    if key in fields and not is_name(fields[key]):
        raise UnreadableMarkError(f"the {key} in its mem comment is not a name")
    return canonical_name(fields[key]) if key in fields else None


def _settle_revisions(note: Note) -> None:
    """If a merge left several lines with one id, mark as outdated those that nobody can have meant.

    A higher revision does not make a line the right one: both sides may have changed it.
    """
    versions: dict[str, list[int]] = {}
    for number, part in enumerate(note.parts):
        versions.setdefault(part.memory.id, []).append(number)
    for numbers in (numbers for numbers in versions.values() if len(numbers) > 1):
        kept: list[Part] = []
        was_changed = any(note.parts[number].memory.rev > 1 for number in numbers)
        for number in numbers:
            part = note.parts[number]
            is_original = was_changed and part.memory.rev == 1 and not part.entry.struck
            if is_original or any(_unrevised(part) == _unrevised(other) for other in kept):
                note.parts[number] = replace(part, outdated=True)
            else:
                kept.append(part)
        if len(kept) > 1:
            name, first, second = kept[0].memory.id, *(part.memory.start_line for part in kept[:2])
            advice = f"`mem resolve {name}` shows both"
            note.warnings.append(
                f"{note.path}:{first}: {name} has another version on line {second}; {advice}"
            )


def version_key(part: Part) -> str:
    """A hash of all that a line says, and of the headings above it."""
    entry = part.entry
    said = entry.text, entry.type, entry.box, entry.struck, sorted(entry.fields.items()), part.block.headings
    return hashlib.sha256(ascii(said).encode()).hexdigest()[:20]


def superseded(note: Note, successors: Mapping[str, str]) -> list[Part]:
    """The lines that stand beside their successor, whose id `successors` gives by `version_key`."""
    found = []
    for part in note.parts if successors else ():
        if name := successors.get(key := version_key(part)):
            others = (other for other in note.parts if other.memory.id == name and not other.hidden)
            found += [part] if any(version_key(other) != key for other in others) else []
    return found


def _unrevised(part: Part) -> Entry:
    """Two sides that made the same change may have taken a different number of steps."""
    return replace(part.entry, fields={**part.entry.fields, "rev": ""})


def conflict_markers(note: Note) -> Iterator[list[int]]:
    """For each conflict that git has marked, the numbers of its marker lines."""
    markers: list[int] = []
    for number, line in enumerate(note.lines):
        if CONFLICT_MARKER.fullmatch(line) and (markers or line[0] == "<"):
            markers.append(number)
            if line[0] == ">":
                yield markers
                markers = []


def typed_id(path: str, text: str) -> str:
    """The id of the first line in a file that has this text and no mark."""
    return next(_derived_ids(paths.usual_path(paths.original_of(path)), text))


def _derived_ids(path: str, text: str) -> Iterator[str]:
    for occurrence in itertools.count():
        yield short_id(hashlib.blake2b(f"{path}\n{text}\n{occurrence}".encode(errors="replace")).digest())


def structure_of(note: Note) -> list[Part]:
    """Those lines as parts, so that a change to them can be listed, committed and undone like any other."""
    covered = {n for p in note.parts if p.block.kind != "heading" for n in range(p.block.start, p.block.end)}
    spans = [(0, note.front.end)] if note.front.end and covered.isdisjoint(range(note.front.end)) else []
    left = (n for n in range(note.front.end, len(note.lines)) if n not in covered and note.lines[n].strip())
    for number in left:
        line, joins = note.lines[number], bool(spans) and spans[-1][1] == number > note.front.end
        if line.startswith(("<", "|", ">")) and CONFLICT_MARKER.fullmatch(line):
            continue
        if joins and not _ATX.match(line) and not _ATX.match(note.lines[number - 1]):
            spans[-1] = (spans[-1][0], number + 1)
        else:
            spans.append((number, number + 1))
    seen: Counter[str] = Counter()
    parts = []
    for start, end in spans:
        text = storable("\n".join(note.lines[start:end]))
        kind = FRONT_MATTER if end <= note.front.end else HEADING if level_of(text) else MARKUP
        key = kind if kind == FRONT_MATTER else text
        seen[key] += 1
        name = short_id(hashlib.sha256(ascii([note.path, key, seen[key]]).encode()).digest())
        memory = Memory(name, text, note.path, start + 1, end, kind, *note.owner)
        parts.append(Part(Block("heading", start, end, text), Entry(text, kind), memory, None))
    return parts


def parts_by_id(note: Note) -> dict[str, Part]:
    return {part.memory.id: part for part in (*note.parts, *structure_of(note))}


def level_of(text: str) -> int:
    """A heading's level, or 0 for any other text."""
    if found := _ATX.match(text):
        return len(found[1])
    title, _, last = text.rpartition("\n")
    return (1 if "=" in last else 2) if title and _UNDERLINE.fullmatch(last) else 0


def headings_above(part: Part, structure: list[Part]) -> list[Part]:
    """The headings that a part stands under, the outermost first."""
    above: list[Part] = []
    level = level_of(part.block.text) if part.memory.type == HEADING else 7
    earlier = itertools.takewhile(lambda other: other.block.start < part.block.start, structure)
    for heading in reversed([other for other in earlier if other.memory.type == HEADING]):
        if (own := level_of(heading.block.text)) < level:
            above, level = [heading, *above], own
    return above
