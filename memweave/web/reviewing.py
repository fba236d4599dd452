"""The list of changes as the page shows it: filtered, grouped, and one page at a time."""

from __future__ import annotations

import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from memweave.history.changes import fingerprint
from memweave.markdown.note import Note
from memweave.memories.rewriting import parts_by_id, source_of
from memweave.types import Change, to_json
from memweave.web.rendering import to_html
from memweave.workspace.folder import file_hash


def digest(changes: Sequence[Change]) -> str:
    return hashlib.sha256(" ".join(map(fingerprint, changes)).encode()).hexdigest()


def group_of(change: Change, by: str) -> str:
    memory = change.after or change.before
    assert memory
    return (memory.author or memory.agent or "No author") if by == "author" else change.path


def matching(changes: Sequence[Change], words: str, by: str) -> list[Change]:
    def matches(change: Change) -> bool:
        about = " ".join([change.kind, change.id, change.path, group_of(change, "author"), change.text])
        return all(word in about.casefold() for word in words.casefold().split())

    return sorted(filter(matches, changes), key=lambda change: group_of(change, by))


def cards(
    shown: Sequence[Change],
    every: Sequence[Change],
    notes: Sequence[Note],
    hashes: Mapping[str, str],
    by: str,
) -> list[dict[str, Any]]:
    sources = {
        (note.path, name): source_of(note, part) for note in notes for name, part in parts_by_id(note).items()
    }
    replacing = Counter(change.after.replaced_by for change in every if change.after)
    return [
        {
            **to_json(change),
            "html": to_html(change.text, change.path),
            "hash": hashes.get(change.path, file_hash(b"")),
            "digest": fingerprint(change),
            "group": group_of(change, by),
            "source": sources.get((change.path, change.id), change.text),
            "replaces": replacing[change.id],
        }
        for change in shown
    ]
