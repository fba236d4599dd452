"""Turn a note into the chunks that search ranks, and the records that are listed and looked up by id."""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from memweave.core.filters import FilterAttributes, facet_of, is_chat
from memweave.core.paths import ENTITIES, MEMORY, is_chat_file, is_own, is_under, usual_path
from memweave.core.records import BOOKKEEPING, SPEAKER_MARK, Chunk, Record, RecordKind, Work, pair_key
from memweave.markdown.blocks import Block
from memweave.markdown.dialects import is_editors_key
from memweave.markdown.entry import Entry
from memweave.markdown.inline import as_rendered, plain_text, without_tags
from memweave.markdown.note import Note, Owner, Part
from memweave.markdown.version import CACHED_CHARS, CONTEXT_TOKENS, ChunkSize
from memweave.markdown.wikilinks import linked_notes, name_key
from memweave.text.display import storable, uncoloured
from memweave.text.errors import signature
from memweave.text.fingerprint import fact_key
from memweave.text.speakers import label, speakers
from memweave.text.splitter import clip, split_to_fit
from memweave.text.tokenizer import normalize, terms
from memweave.types import DEFAULT_TYPE, Memory, Relation

_SETTINGS = frozenset({"user", "agent", "namespace", "ns", "evergreen", "date", "created"})
_NAMES = frozenset({"title", "aliases", "alias", "tags", "kind"})  # these count for each of the note's lines

# Dates and times in a heading say nothing about its topic.
_WHEN = re.compile(r"\b\d{4}-\d\d-\d\d(?!\d)|\b\d\d?:\d\d\b")
_KEYWORD_CONTEXT_CHARS = 500
_DRAWING_DATA = {"Drawing", "Element Links", "Embedded Files", "Embedded files"}
_USUAL_FOLDERS = ("memory", ".memsearch", "pages", "journals")
_KEYWORD_KEYS = ("tags", "aliases", "description")

_MENTION_CHARS = 300  # enough to show a backlink


def property_parts(note: Note) -> list[Part]:
    if note.hidden or note.front.error:
        return []
    is_bare = not (note.parts or is_own(note.path))
    skipped = _SETTINGS if is_bare else _SETTINGS | _NAMES
    written = (
        (start, storable("\n".join(note.lines[start:end])).rstrip())
        for key, start, end in note.front.spans
        if key not in skipped and not is_editors_key(key.rstrip(":"))
    )
    texts = [(start, text) for start, text in written if any(map(str.isalnum, text.partition(":")[2]))]
    if is_bare and not texts and _is_named_for_a_subject(note):
        texts = [(0, note.title)]
    return [_part(note, start, text) for start, text in texts]


def _is_named_for_a_subject(note: Note) -> bool:
    """An editor shows a file's name as its title. An empty day, or an emptied file in memory/, has none."""
    return not (note.is_log or note.path.lower().startswith((f"{MEMORY}/", f"{MEMORY}.", "untitled")))


def _part(note: Note, start: int, text: str) -> Part:
    block, (user, agent) = Block("paragraph", start, start + 1 + text.count("\n"), text), note.owner
    memory = Memory(
        "",
        text,
        note.path,
        start + 1,
        block.end,
        date=note.date,
        user=user,
        agent=agent,
        namespace=note.namespace,
    )
    return Part(block, Entry(text), memory, None)


def labels_of(note: Note) -> Counter[str]:
    """Count the labels of the parts that search may return, as `speakers` takes them."""
    return Counter(" ".join(label(part.block.text)) for part in _searchable(note))


def cut(note: Note, source: str, size: ChunkSize, talking: Collection[str] | None = None) -> Iterator[Chunk]:
    """Yield a chunk for each part of the note that search may return, or several for a long one.

    `talking` has the file's speakers, which a folded note cannot tell.
    """
    front = note.front
    title = storable(front.first("title") or "")
    tags = (value for key in _KEYWORD_KEYS for value in front.values.get(key, ()))
    name = "" if is_chat_file(note.path) else PurePosixPath(note.path).stem  # a chat's names no topic
    keywords = storable(" ".join([name, *tags, *_folders(note.path)]))
    parts = _searchable(note)
    labels = [label(part.block.text) for part in parts]
    properties = property_parts(note)
    talking = speakers(labels_of(note)) if talking is None else talking
    for part, names in (*((part, ()) for part in properties), *zip(parts, labels, strict=True)):
        block, memory = part.block, part.memory
        # A line inherits only the headings and parents that all of its readers may see.
        headings = block.headings if _covers(part.owner, note.owner) else ()
        above = (title, *headings) if _covers(part.owner, note.owner) else ()
        above = (note.title,) if block.end <= front.end and not front.error else above
        parent = None if block.parent is None else note.parts[block.parent]
        if (
            parent
            and _is_recalled(parent)
            and not parent.memory.expires
            and _covers(part.owner, parent.owner)
        ):
            above += (parent.block.text,)
        heading = " > ".join(headings)[:_KEYWORD_CONTEXT_CHARS]
        speaker = (
            [SPEAKER_MARK + name for name in names] if " ".join(names) in talking or is_chat(memory) else []
        )
        facet, at = facet_of(memory, source), memory.at.timestamp() // 60 * 60 if memory.at else None
        text = storable(uncoloured(part.entry.shown())) if part.kind and block.marks else block.text
        facet = replace(facet, replaced=True) if part.entry.struck else facet
        if part.link and part.kind == "relation":
            text, facet, above = _as_sentence(part.link, text), replace(facet, type="relation"), ()
        rows = text.split("\n") if block.kind == "table" else []
        if len(rows) > 2:  # each row is a chunk, under the names of the columns
            columns = _cells(rows[0][:_KEYWORD_CONTEXT_CHARS])
            above, heading = (*above, columns), " > ".join(filter(None, [heading, columns]))
            pieces = [
                p._replace(first=n) for n, row in enumerate(rows[2:], 2) for p in _pieces(row, "", "", size)
            ]
        else:
            pieces = _pieces(
                text, "stored" if block.marks and part.kind else block.kind, part.entry.type, size
            )
        properties_terms = terms(" ".join(block.editor.values())) if block.editor.properties else []
        left_out = len(block.editor.properties) if "\n" in text else 0  # lines that stand inside the text
        lead, context = _context(above, keywords)
        for piece in pieces:
            yield Chunk(
                block.start + 1 + piece.first,
                block.start + 1 + piece.first + piece.text.count("\n") + left_out,
                piece.text,
                heading,
                lead + piece.plain,
                " ".join([piece.terms, *properties_terms]),
                " ".join(filter(None, [*speaker, context])),
                facet,
                memory.id if part.kind else None,
                memory.importance,
                at,
            )


class _Piece(NamedTuple):
    first: int  # its first line, counted within the block
    text: str
    plain: str
    terms: str


def _searchable(note: Note) -> list[Part]:
    parts = [p for p in note.parts if (_is_recalled(p) or _is_replaced(p)) and not _is_machinery(p, note)]
    is_new_memory_file = PurePosixPath(note.path).name == "MEMORY.md"  # `init` gives it a title alone
    if all(part.block.kind == "heading" for part in note.parts) and not is_new_memory_file:
        return parts
    return [part for part in parts if part.block.kind != "heading"]


def _as_sentence(link: Relation, line: str) -> str:
    """Give a relation its subject. Its dates stay at the end, where search reads them."""
    period = line[line.rfind("]]") + 2 :]
    return " ".join(f"- {link.source} {link.relation.replace('_', ' ')} {link.target}{period}".split())


def _cells(row: str) -> str:
    return " ".join(row.strip(" \t>|").split())


def _is_recalled(part: Part) -> bool:
    is_content = part.kind not in ("preference", "summary", "verdict")
    return is_content and part.counts and part.memory.status == "active"


def _is_machinery(part: Part, note: Note) -> bool:
    """Whether a block is there for a program: a drawing's data, or the imports of an MDX file."""
    if "excalidraw-plugin" in note.front.values or note.path.endswith(".excalidraw.md"):
        is_data = part.block.kind == "code" or not _DRAWING_DATA.isdisjoint(part.block.headings)
        return is_data or "EXCALIDRAW VIEW" in part.block.text
    return note.path.endswith(".mdx") and part.block.text.startswith(("import ", "export "))


def _folders(path: str) -> list[str]:
    """The nearest folders, which say what a note is about, unless an editor or memweave chose them."""
    folders = [] if is_own(path) or os.path.isabs(path) else usual_path(path).split("/")[:-1]
    return [name for name in folders[-3:] if name not in _USUAL_FOLDERS]


def _is_replaced(part: Part) -> bool:
    return part.counts and part.kind == "memory" and part.entry.struck and bool(part.memory.replaced_by)


def _covers(narrow: Owner, wide: Owner) -> bool:
    return wide[0] in (None, narrow[0]) and wide[1] in (None, narrow[1])


def _pieces(whole: str, kind: str, memory_type: str, size: ChunkSize) -> list[_Piece]:
    pieces, line, counted = [], 0, 0
    for start, end in split_to_fit(whole, size.tokens, size.overlap, by_line=kind in ("code", "table")):
        piece = whole[start:end].rstrip()
        text = _without_blank_first_lines(piece)
        start += len(piece) - len(text)
        line, counted = line + whole.count("\n", counted, start), start
        own_terms, plain = (_analysed if len(text) <= CACHED_CHARS else _analysed.__wrapped__)(
            text, kind not in ("code", "stored")
        )
        if own_terms and (kind != "heading" or _topic(text)):
            pieces.append(_Piece(line, text, plain.removeprefix(f"[{memory_type}] "), own_terms))
    return pieces


@functools.lru_cache(maxsize=1 << 14)  # an edited file is read whole again
def _analysed(text: str, is_markup: bool) -> tuple[str, str]:
    """A text's keywords, and its passage. Markup is read both as it is typed and as it is rendered."""
    text = without_tags(text) if is_markup else text
    own, rendered = terms(text), as_rendered(text) if is_markup else None
    own += [term for term in terms(rendered) if term not in own] if rendered else []
    return " ".join(own), normalize(plain_text(rendered or text) or text)


@functools.lru_cache(maxsize=256)
def _context(above: tuple[str, ...], keywords: str) -> tuple[str, str]:
    topics = list(dict.fromkeys(filter(None, map(_topic, above))))
    nearest = topics[-2:]
    lead = " ".join(f"{clip(topic, CONTEXT_TOKENS // len(nearest) - 1)}:" for topic in nearest)
    found = terms(" ".join([*topics, _topic(keywords)]))
    return lead and normalize(f"{lead} "), " ".join(dict.fromkeys(found))


def _topic(text: str) -> str:
    return _WHEN.sub("", plain_text(text[:_KEYWORD_CONTEXT_CHARS])).strip(" -–—:_")


def _without_blank_first_lines(text: str) -> str:
    indent = len(text) - len(text.lstrip())
    return text[text.rfind("\n", 0, indent) + 1 :]


def records_of(note: Note, source: str) -> list[Record]:
    records = [
        Record(
            part.kind, part.memory, facet_of(part.memory, source), _key(part), part.link, _bookkeeping(part)
        )
        for part in note.memories()
        if part.kind
    ]
    is_entity = is_under(ENTITIES, note.path) or any(record.link for record in records)
    records += [found for record in records for found in _for_hooks(record)]
    records += _mentions(note, source)
    if note.front.names_scope and not is_own(note.path):
        records.append(Record("scoped", _whole(note, f"{note.path}#"), FilterAttributes(source), ""))
    if not note.hidden and (is_entity or note.front.values.keys() & {"title", "aliases"}):
        records += _names(note, source, "entity" if is_entity else "name")
    return records


def holders_of(note: Note, source: str) -> tuple[FilterAttributes, ...]:
    """A facet with no type for each scope that no record stands for, so that a purge finds the file."""
    unlisted = {part.owner for part in note.parts if not (part.kind and part.counts)} | {note.owner}
    owners = {owner for owner in unlisted - {part.owner for part in note.memories()} if any(owner)}
    owners |= {(None, None)} if any(part.hidden for part in note.parts) else set()
    return tuple(
        FilterAttributes(source, None, user, agent, type="") for user, agent in sorted(owners, key=ascii)
    )


def _whole(note: Note, name: str) -> Memory:
    return Memory(name, note.title, note.path, 1, max(note.front.end, 1), DEFAULT_TYPE, *note.owner)


def _names(note: Note, source: str, kind: RecordKind) -> Iterator[Record]:
    front = note.front
    entity_kind = storable(front.first("kind") or "")
    names = {name_key(name): name for name in map(storable, (*front.values.get("aliases", ()), note.title))}
    for number, name in enumerate(names.values()):
        named = _whole(note, f"{note.path}#{number}")
        yield Record(kind, named, facet_of(named, source), "", Relation(note.title, entity_kind, name))


def _for_hooks(record: Record) -> Iterator[Record]:
    """The records by which hooks find a memory from a file, and a turn from its branch or its errors."""
    memory = record.memory
    if memory.status != "active" or not (memory.paths or memory.branch or memory.failed):
        return
    if not is_chat(memory):
        yield replace(record, kind="applies", link=None)
        return
    bare = replace(memory, text="", failed=())
    yield Record("work", bare, record.facet, fact_key(memory.branch or ""))
    for error in sorted({signature(Work.error_of(failure)) for failure in memory.failed} - {""}):
        yield Record("failure", replace(bare, paths=()), record.facet, fact_key(error))


def _mentions(note: Note, source: str) -> Iterator[Record]:
    for part in note.parts:
        if part.counts and not part.link and part.block.kind != "code" and part.memory.status == "active":
            for target in linked_notes(part.entry.text):
                memory = replace(part.memory, text=part.memory.text[:_MENTION_CHARS])
                yield Record(
                    "mention", memory, facet_of(memory, source), "", Relation(note.title, "", target)
                )


def _bookkeeping(part: Part) -> dict[str, str]:
    return {key: storable(value) for key, value in part.entry.fields.items() if key in BOOKKEEPING}


def _key(part: Part) -> str:
    return storable(pair_key(*part.pair))[:200] if part.kind == "verdict" else fact_key(part.memory.text)
