"""Work out from a folded edit which rows of its file change."""

from __future__ import annotations

import difflib
import json
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import replace
from typing import TypeVar

from memweave.core.records import Chunk, FileRecord, FileRows, FileUpdate, Record, Span
from memweave.index.encoding import encoded
from memweave.markdown.chunks import cut, labels_of
from memweave.markdown.listing import holders_of, records_of
from memweave.markdown.note import Note
from memweave.markdown.sizes import ChunkSize
from memweave.text.labels import speakers
from memweave.types import Memory
from memweave.workspace.folder import FoldedEdit, Workspace

Placed = TypeVar("Placed", Chunk, Memory)

_MOST_SPANS = 20


def patches(workspace: Workspace, edit: FoldedEdit, file: FileRecord, size: ChunkSize) -> list[FileRows]:
    """`file` is what the index holds, with its new size and hash. The last span comes first.

    The list is empty if the edit may bear on the whole file, which must then be parsed.
    """
    before, after = (workspace.note(file.path, data) for data in (edit.before.data, edit.data))
    labels = Counter(json.loads(file.labels))
    talking = speakers(labels)
    labels = labels + labels_of(after) - labels_of(before)
    if speakers(labels) != talking or not _is_local(before, after):
        return []
    old, new = (_Rows(note, file.source, size, talking) for note in (before, after))
    differences = difflib.SequenceMatcher(None, old.lines(), new.lines()).get_opcodes()
    changes = [(range(a, b), range(c, d)) for tag, a, b, c, d in differences if tag != "equal"]
    numbers, renumbers = edit.before.line_numbers(edit.before.data), edit.before.line_numbers(edit.data)
    file = file._replace(chunks=file.chunks + new.count - old.count, labels=json.dumps(labels))
    updates = []
    for gone, come in reversed(changes):
        first = numbers[gone.start]
        if first is None and (previous := numbers[gone.start - 1]) is not None:  # added just before a fold
            first = previous + 1
        is_folded = None in (*numbers[gone.start : gone.stop], *renumbers[come.start : come.stop])
        moves_warnings = file.warnings and len(come) != len(gone) and gone.stop < len(before.lines)
        if not first or is_folded or moves_warnings or not (old.stand_alone(gone) and new.stand_alone(come)):
            return []
        span = Span(first, first + len(gone), len(come) - len(gone), *old.within(gone, first))
        updates.append(FileUpdate(file, *new.within(come, first), holders_of(after, file.source), span))
    return list(map(encoded, updates)) if len(updates) <= _MOST_SPANS else []


def _is_local(before: Note, after: Note) -> bool:
    """Whether all that the index holds about the file as a whole stays as it is."""
    owners = [{part.owner for part in note.memories()} for note in (before, after)]
    links = [any(part.link for part in note.parts) for note in (before, after)]
    is_alike = before.evergreen == after.evergreen and links[0] == links[1]
    return is_alike and owners[0] <= owners[1] and before.warnings == after.warnings


class _Rows:
    """A folded note's chunks and records, by the line that each starts on."""

    def __init__(self, note: Note, source: str, size: ChunkSize, talking: Collection[str]) -> None:
        self._note, self.count = note, 0
        self._chunks: dict[int, list[Chunk]] = defaultdict(list)
        self._records: dict[int, list[Record]] = defaultdict(list)
        for chunk in cut(note, source, size, talking):
            self._chunks[chunk.start_line - 1].append(chunk)
            self.count += 1
        for record in records_of(note, source):
            self._records[record.memory.start_line - 1].append(record)

    def lines(self) -> list[tuple[str, str]]:
        """Each line with what it gives, in a form that does not depend on its number."""
        return [(line, ascii(self.within(range(n, n + 1), 0))) for n, line in enumerate(self._note.lines)]

    def stand_alone(self, lines: range) -> bool:
        """A typed line does not: its id depends on the lines before it."""
        parts = (p for p in self._note.parts if p.block.start < lines.stop and p.block.end > lines.start)
        return all("id" in part.entry.fields for part in parts)

    def within(self, lines: range, first: int) -> tuple[list[Chunk], list[Record]]:
        """The rows of these lines, moved so that the lines start at `first`."""
        by = first - lines.start
        chunks = [_moved(chunk, by) for line in lines for chunk in self._chunks.get(line, ())]
        records = [
            replace(record, memory=_moved(record.memory, by))
            for line in lines
            for record in self._records.get(line, ())
        ]
        return chunks, records


def _moved(row: Placed, by: int) -> Placed:
    return replace(row, start_line=row.start_line + by, end_line=row.end_line + by)
