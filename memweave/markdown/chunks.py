"""Cut a note into the chunks that search ranks."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from memweave.core.places import is_chat_file
from memweave.core.records import FOREIGN_MARK, SPEAKER_MARK, Chunk
from memweave.core.scope import facet_of, is_chat
from memweave.markdown.note import Note, Owner, Part
from memweave.markdown.plain import plain_text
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
_KEYWORD_KEYS = ("tags", "aliases", "description")


def cut(note: Note, source: str, size: ChunkSize) -> Iterator[Chunk]:
    """Yield a chunk for each part of the note that search may return, or several for a long one."""
    front = note.front
    title = storable(front.first("title") or "")
    tags = (value for key in _KEYWORD_KEYS for value in front.values.get(key, ()))
    name = "" if is_chat_file(note.path) else PurePosixPath(note.path).stem  # a chat's names no topic
    keywords = storable(" ".join([name, *tags]))
    parts = [part for part in note.parts if _is_recalled(part) or _is_replaced(part)]
    if any(
        part.block.kind != "heading" for part in note.parts
    ):  # only a note's sole content may be a heading
        parts = [part for part in parts if part.block.kind != "heading"]
    labels = [label(part.block.text) for part in parts]
    talking = speakers(labels)
    for part, names in zip(parts, labels, strict=True):
        block, memory = part.block, part.memory
        # A line inherits only the headings and parents that all of its readers may see.
        headings = block.headings if _covers(part.owner, note.owner) else ()
        above = (title, *headings) if _covers(part.owner, note.owner) else ()
        parent = None if block.parent is None else note.parts[block.parent]
        if (
            parent
            and _is_recalled(parent)
            and not parent.memory.expires
            and _covers(part.owner, parent.owner)
        ):
            above += (parent.block.text,)
        heading = " > ".join(headings)[:_KEYWORD_CONTEXT_CHARS]
        speaker = [SPEAKER_MARK + name for name in names] if names in talking or is_chat(memory) else []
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
            pieces = _pieces(text, block.kind, part.entry.type, size)
        lead, context = _context(above, keywords)
        for piece in pieces:
            yield Chunk(
                block.start + 1 + piece.first,
                block.start + 1 + piece.first + piece.text.count("\n"),
                piece.text,
                heading,
                lead + piece.plain,
                piece.terms,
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


def _as_sentence(link: Relation, line: str) -> str:
    """Give a relation its subject. Its dates stay at the end, where search reads them."""
    period = line[line.rfind("]]") + 2 :]
    return " ".join(f"- {link.source} {link.relation.replace('_', ' ')} {link.target}{period}".split())


def _cells(row: str) -> str:
    return " ".join(row.strip(" \t>|").split())


def _is_recalled(part: Part) -> bool:
    is_content = part.kind not in ("preference", "summary", "verdict")
    return is_content and part.counts and part.memory.status == "active"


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
        own_terms, plain = (_analysed if len(text) <= CACHED_CHARS else _analysed.__wrapped__)(text)
        if own_terms and (kind != "heading" or _topic(text)):
            pieces.append(_Piece(line, text, plain.removeprefix(f"[{memory_type}] "), own_terms))
    return pieces


@functools.lru_cache(maxsize=1 << 14)  # each write reads its whole file again
def _analysed(text: str) -> tuple[str, str]:
    return " ".join(terms(text)), normalize(plain_text(text) or text)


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
