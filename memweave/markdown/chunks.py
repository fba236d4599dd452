"""Cut a note into the chunks that search ranks."""

from __future__ import annotations

import functools
import os
import re
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from memweave.core.places import is_chat_file, is_own, usual_path
from memweave.core.records import FOREIGN_MARK, SPEAKER_MARK, Chunk
from memweave.core.scope import facet_of, is_chat
from memweave.markdown.note import Note, Owner, Part
from memweave.markdown.plain import as_rendered, plain_text, without_tags
from memweave.markdown.properties import property_parts
from memweave.markdown.sizes import CACHED_CHARS, CONTEXT_TOKENS, ChunkSize
from memweave.text.display import storable, uncoloured
from memweave.text.labels import label, speakers
from memweave.text.language import is_foreign
from memweave.text.size import clip, split_to_fit
from memweave.text.words import normalize, terms
from memweave.types import Relation

# Dates and times in a heading say nothing about its topic.
_WHEN = re.compile(r"\b\d{4}-\d\d-\d\d(?!\d)|\b\d\d?:\d\d\b")
_KEYWORD_CONTEXT_CHARS = 500
_DRAWING_DATA = {"Drawing", "Element Links", "Embedded Files", "Embedded files"}
_USUAL_FOLDERS = ("memory", ".memsearch", "pages", "journals")
_KEYWORD_KEYS = ("tags", "aliases", "description")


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
        facet, at = facet_of(memory, source), memory.at.timestamp() if memory.at else None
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
                " ".join(
                    filter(
                        None,
                        [
                            *speaker,
                            context,
                            FOREIGN_MARK * (block.kind != "code" and is_foreign(piece.plain)),
                        ],
                    )
                ),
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
    if all(part.block.kind == "heading" for part in note.parts):  # only a note's sole content may be one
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
