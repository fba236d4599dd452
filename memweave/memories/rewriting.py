"""Edit or remove what `update` and `forget` do not take: a preference, a table, code or a heading."""

from __future__ import annotations

from dataclasses import replace

from memweave.exceptions import OutdatedError
from memweave.markdown.fields import read_value, write_value
from memweave.markdown.note import Note, Part
from memweave.markdown.structure import structure_of
from memweave.memories.request import announce, checked_text
from memweave.memories.writer import Writer
from memweave.text.redaction import SecretFilter
from memweave.types import Memory
from memweave.workspace.edit import Edit
from memweave.workspace.folder import Workspace
from memweave.workspace.lines import Lines


def parts_by_id(note: Note) -> dict[str, Part]:
    return {part.memory.id: part for part in (*note.parts, *structure_of(note))}


def source_of(note: Note, part: Part) -> str:
    """The text that a person edits: a line's own words, or any other block as it stands in the file."""
    return part.entry.text if part.kind else "\n".join(note.lines[part.block.start : part.block.end])


async def rewrite(
    writer: Writer, workspace: Workspace, path: str, name: str, was: str, text: str | None
) -> Memory:
    """Put `text` in the place of the block `name`, if its source is still `was`. None removes it."""
    secrets = SecretFilter(workspace.config.secrets)

    def change(edit: Edit) -> Memory:
        draft = edit.findable(path)
        part = parts_by_id(draft.note).get(name)
        if part is None or source_of(draft.note, part) != was:
            raise OutdatedError(f"{name[:70]} has changed since it was shown; nothing was written")
        if part.kind == "preference" and text is not None:
            value = secrets.clean(read_value(checked_text(text, secrets)), part.entry.type)
            draft.replace(part, replace(part.entry, text=write_value(value)))
        else:
            indent = was[: len(was) - len(was.lstrip(" \t"))]
            lines = [] if text is None else f"{indent}{checked_text(text, secrets)}".split("\n")
            draft.whole = (Lines(draft.data or b"").spliced({(part.block.start, part.block.end): lines}),)
        return part.memory

    async with writer.locked():
        return replace((await writer.apply(change)).value, redacted=announce(secrets))
