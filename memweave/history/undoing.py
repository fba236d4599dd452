"""Undo changes one memory at a time, so that later changes to other lines stay."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

from memweave.exceptions import OutdatedError
from memweave.history.carrying import carry
from memweave.history.changes import Pair, meaning
from memweave.markdown.note import Note, Part
from memweave.markdown.structure import structure_of
from memweave.workspace.edit import Edit
from memweave.workspace.folder import Workspace


def undo(
    workspace: Workspace, edit: Edit, changes: Sequence[Pair], earlier: Mapping[str, Note], advice: str
) -> None:
    """`earlier` has the notes that the changes started from. `advice` is for one that has changed again."""
    swaps = [swap for change in changes if (swap := _swap(edit, change, advice))]
    for path in sorted({part.memory.path for swap in swaps for part in swap if part}):
        draft = edit.draft(path)
        draft.whole = (carry(workspace, draft.data, earlier.get(path) or workspace.note(path, b""), swaps),)


def _swap(edit: Edit, change: Pair, advice: str) -> Pair | None:
    """The part that stands in the file now and the one to put there, or None if that is done already."""
    before, after = change
    latest = after or before
    assert latest
    present = _find(edit, latest)
    if after is None:
        return None if present else (None, before)
    if same := [part for part in present if meaning(part) == meaning(after)]:
        return same[0], before
    if (not present and before is None) or (before and meaning(before) in map(meaning, _find(edit, before))):
        return None
    raise OutdatedError(f"{after.memory.id} in {after.memory.path} has changed since; {advice}")


def _find(edit: Edit, like: Part) -> list[Part]:
    note = edit.draft(like.memory.path).note
    parts = structure_of(note) if like.block.kind == "heading" else note.parts
    return [part for part in parts if part.memory.id == like.memory.id and not part.outdated]
