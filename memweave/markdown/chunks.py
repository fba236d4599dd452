"""Cut a note into the chunks that search ranks."""

from __future__ import annotations

import datetime as dt
import functools
import re
from collections.abc import Iterator
from dataclasses import replace
from pathlib import PurePosixPath
from typing import NamedTuple

from memweave.core.records import SPEAKER_MARK, Chunk
from memweave.core.scope import Facet, facet_of
from memweave.markdown.note import Note, Owner, Part
from memweave.markdown.plain import plain_text
from memweave.markdown.sizes import CONTEXT_TOKENS, ChunkSize
from memweave.text.display import storable, uncoloured
from memweave.text.labels import label, speakers
from memweave.text.size import clip, split_to_fit
from memweave.text.words import normalize, terms
from memweave.types import Relation

# Dates and times in a heading say nothing about its topic.
_WHEN = re.compile(r"\b\d{4}-\d\d-\d\d(?!\d)|\b\d\d?:\d\d\b")
_KEYWORD_CONTEXT_CHARS = 500
_EARLIEST_ZONE = 14 * 3600  # a day begins this long before it does in UTC
_KEYWORD_KEYS = ("tags", "aliases", "description")


def cut(note: Note, source: str, size: ChunkSize) -> Iterator[Chunk]:
    """Yield a chunk for each part of the note that search may return, or several for a long one."""
    front = note.front
    title = storable(front.first("title") or "")
    tags = (value for key in _KEYWORD_KEYS for value in front.values.get(key, ()))
    keywords = storable(" ".join([PurePosixPath(note.path).stem, *tags]))
    parts = [part for part in note.parts if _is_recalled(part)]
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
        speaker = [SPEAKER_MARK + name for name in names] if names in talking else []
        facet, at = facet_of(memory, source), memory.at.timestamp() if memory.at else None
        text = storable(uncoloured(part.entry.shown())) if part.kind and block.marks else block.text
        if part.link and part.kind == "relation":
            text, facet = _as_relation(part.link, text, facet)
            above = ()
        columns = text[:_KEYWORD_CONTEXT_CHARS].partition("\n")[0] if block.kind == "table" else ""
        for piece in _pieces(text, block.kind, part.entry.type, size):
            lead, context = _context((*above, columns) if columns and piece.first else above, keywords)
            yield Chunk(
                block.start + 1 + piece.first,
                block.start + 1 + piece.first + piece.text.count("\n"),
                piece.text,
                heading,
                lead + piece.plain,
                piece.terms,
                " ".join([*speaker, context]).strip(),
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


def _as_relation(link: Relation, line: str, facet: Facet) -> tuple[str, Facet]:
    """Turn a relation into a sentence with its subject. It expires when the relation ends."""
    end = dt.datetime.combine(link.until, dt.time.min, dt.UTC).timestamp() if link.until else None
    expires = min(filter(None, [end and end - _EARLIEST_ZONE, facet.expires]), default=None)
    period = line[line.rfind("]]") + 2 :]
    sentence = f"- {link.source} {link.relation.replace('_', ' ')} {link.target}{period}"
    return " ".join(sentence.split()), replace(facet, type="relation", expires=expires)


def _is_recalled(part: Part) -> bool:
    return part.counts and part.memory.status == "active" and part.kind not in ("preference", "summary")


def _covers(narrow: Owner, wide: Owner) -> bool:
    return wide[0] in (None, narrow[0]) and wide[1] in (None, narrow[1])


def _pieces(whole: str, kind: str, memory_type: str, size: ChunkSize) -> list[_Piece]:
    pieces, line, counted = [], 0, 0
    for start, end in split_to_fit(whole, size.tokens, size.overlap, by_line=kind in ("code", "table")):
        piece = whole[start:end].rstrip()
        text = _without_blank_first_lines(piece)
        start += len(piece) - len(text)
        line, counted = line + whole.count("\n", counted, start), start
        own_terms, plain = _analysed(text)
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
