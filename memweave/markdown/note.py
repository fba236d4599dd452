"""One note read whole: its date, its chunks and what is wrong with it."""

from __future__ import annotations

import datetime as dt
import re
from dataclasses import dataclass
from pathlib import PurePosixPath

from memweave.markdown.blocks import Block, read_blocks
from memweave.markdown.chunks import ChunkSize, cut
from memweave.markdown.frontmatter import FrontMatter, read_front_matter
from memweave.records import Chunk
from memweave.text.display import storable
from memweave.text.encoding import split_lines

# Raise this with any change to what a note's chunks or terms are: indexes then read their files again.
READER_VERSION = 1

_DAY = re.compile(r"(\d{4})-(\d\d)-(\d\d)(?!\d)")
_TYPED_DAY = re.compile(r"(\d{4})[-/.年](\d\d?)[-/.月](\d\d?)(?!\d)")
_KEYWORD_KEYS = ("tags", "aliases", "description")


@dataclass(frozen=True, slots=True)
class Note:
    date: dt.date | None
    evergreen: bool
    chunks: list[Chunk]
    warnings: list[str]


def read_note(path: str, text: str, size: ChunkSize) -> Note:
    lines = split_lines(storable(text))
    front = read_front_matter(lines)
    warnings = []
    if front.error:
        warnings.append(f"{path}:{front.error[0]}: {front.error[1]}; indexed as text")

    name = PurePosixPath(path).stem
    date = _day(_DAY, name)
    if written := front.first("date"):
        typed = _day(_TYPED_DAY, written)
        if typed is None:
            warnings.append(f"{path}: date {written[:40]!r} in front matter is not YYYY-MM-DD; ignored")
        date = typed or date
    evergreen = date is None or (front.first("evergreen") or "").lower() in ("true", "yes", "on")

    keywords = " ".join([name, *(value for key in _KEYWORD_KEYS for value in front.values.get(key, ()))])
    chunks = list(cut(_blocks(lines, front), size, storable(front.first("title") or ""), storable(keywords)))
    return Note(date, evergreen, chunks, warnings)


def _blocks(lines: list[str], front: FrontMatter) -> list[Block]:
    body = read_blocks(lines, front.end)
    if front.end and (front.error or not body):
        start = next(number for number, line in enumerate(lines) if line.strip()) + 1
        return [Block("paragraph", start, front.end - 1, "\n".join(lines[start : front.end - 1])), *body]
    return body


def _day(pattern: re.Pattern[str], text: str) -> dt.date | None:
    found = pattern.match(text)
    try:
        return dt.date(*map(int, found.groups())) if found else None
    except ValueError:
        return None
