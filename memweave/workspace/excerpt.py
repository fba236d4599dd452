"""Read a file's lines, leaving blank those that the caller may not see."""

from __future__ import annotations

from pathlib import Path

from memweave.core.scope import Filters
from memweave.core.validation import whole_number
from memweave.exceptions import ConfigError, StorageError
from memweave.markdown.note import Note, Part
from memweave.text.encoding import split_lines
from memweave.types import Excerpt
from memweave.workspace.folder import Workspace, read_text


def excerpt(
    workspace: Workspace, location: str | Path, first: int | None, last: int | None, filters: Filters
) -> Excerpt:
    # A private file gets the same answer as a missing one.
    absent = StorageError(f"{location} is not a memory file of {workspace.root} that this scope may read")
    if (found := workspace.read(location)) is None:
        raise absent
    path, data = found
    lines = split_lines(read_text(path, data))
    shown = _visible(workspace.note(path, data), len(lines), filters)
    if lines and not any(shown):
        raise absent
    if first is not None:
        whole_number("the first line", first, 1)
        if first > len(lines):
            raise ConfigError(f"{path} has no line {first}; its last is {len(lines)}")
    first = first or 1
    if last is not None:
        whole_number("the last line", last, first)
    wanted = range(first - 1, min(last or len(lines), len(lines)))
    text = "\n".join(lines[number] if shown[number] else "" for number in wanted)
    return Excerpt(path, first, wanted.stop, text, sum(not shown[number] for number in wanted))


def _visible(note: Note, length: int, filters: Filters) -> list[bool]:
    if filters.all_scopes:
        return [True] * length
    if note.parts and all(_is_another_projects(part, filters) for part in note.parts):
        return [False] * length
    shown = [not note.hidden and filters.sees(*note.owner)] * length
    for part in note.parts:
        shown[part.block.start : part.block.end] = [_may_read(part, filters)] * (
            part.block.end - part.block.start
        )
    return shown


def _may_read(part: Part, filters: Filters) -> bool:
    """Whether to show a line. A forgotten one is shown, since its strike-through is visible."""
    memory = part.memory
    expired = memory.expires and filters.now is not None and memory.expires.timestamp() <= filters.now
    is_seen = filters.sees(*part.owner) and not _is_another_projects(part, filters)
    return part.counts and is_seen and not expired and memory.status != "pending"


def _is_another_projects(part: Part, filters: Filters) -> bool:
    return filters.common_too and part.memory.namespace not in (None, filters.namespace)
