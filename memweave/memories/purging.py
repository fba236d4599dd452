"""`purge`: erase memories and all that was derived from them, and say where copies may remain."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from memweave.core import places, validation
from memweave.core.scope import Filters, checked_name
from memweave.exceptions import ConfigError, MemoryNotFoundError
from memweave.indexer import Indexer
from memweave.markdown.links import name_key
from memweave.markdown.note import Note, Part
from memweave.memories.catalog import Catalog, not_found
from memweave.memories.pruning import hidden_notice, within
from memweave.memories.writer import Writer
from memweave.types import Memory, Removal
from memweave.workspace.edit import Edit

_HISTORY = "git's history and its clones, if the text was ever committed"
_SHORTEST_QUOTE = 12  # characters; a shorter text stands inside other lines by chance


@dataclass(frozen=True, slots=True)
class _Target:
    """One memory or conversation; or else all of the filters' user or agent; or else the forgotten ones."""

    memory_id: str | None
    filters: Filters
    conversation: str | None = None

    @property
    def is_whole_scope(self) -> bool:
        return not (self.memory_id or self.conversation) and bool(self.filters.user or self.filters.agent)

    def owns(self, user: str | None, agent: str | None) -> bool:
        return (
            self.is_whole_scope and self.filters.user in (None, user) and self.filters.agent in (None, agent)
        )

    def choose(self, notes: Sequence[Note]) -> list[Part]:
        parts = list(within(notes, replace(self.filters, all_scopes=True)))
        if self.is_whole_scope:
            return [part for part in parts if self.owns(*part.owner)]
        own = [part for part in parts if part.kind and self._may_change(part.memory)]
        struck = [part for part in own if part.entry.struck and part.counts and "id" in part.entry.fields]
        going = {self.memory_id} if self.memory_id else {part.memory.id for part in struck}
        if self.conversation:
            going = {part.memory.id for part in own if self._is_from_conversation(part)}
        # A proposal to update a memory repeats its text, and so do the relations drawn from either.
        going |= {part.memory.id for part in own if _updates(part) in going}
        chosen = [
            p for p in own if p.memory.id in going or (p.kind == "relation" and p.memory.origin in going)
        ]
        # A verdict may quote the memory, also from the scope of another caller.
        return chosen + [
            p for p in parts if p.kind == "verdict" and going.intersection(p.pair) and p not in chosen
        ]

    def _may_change(self, memory: Memory) -> bool:
        """A user's conversation is theirs whichever agent held it."""
        is_users = bool(self.conversation and memory.user) and not self.filters.agent
        return self.filters.owns(memory) or (is_users and memory.user == self.filters.user)

    def _is_from_conversation(self, part: Part) -> bool:
        memory, name = part.memory, self.conversation or ""
        if part.kind == "summary":
            return places.original_of(memory.path) == _summary_file(memory, name)
        return (
            part.kind != "relation"
            and re.fullmatch(rf"{re.escape(name)}(#\d+)?", memory.origin or "") is not None
        )


class Purger:
    """Reads the files themselves, since the index leaves out outdated copies and hidden lines."""

    def __init__(self, writer: Writer, catalog: Catalog, indexer: Indexer) -> None:
        self._writer, self._catalog, self._indexer = writer, catalog, indexer

    async def purge(
        self, memory_id: str | None, filters: Filters, dry_run: bool, conversation: str | None
    ) -> Removal:
        if memory_id is not None:
            validation.nonempty_text("the id", memory_id)
        if memory_id is not None and conversation is not None:
            raise ConfigError("give an id or a conversation, not both")
        target = _Target(memory_id and memory_id.strip(), filters, checked_name("conversation", conversation))
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            paths, named = await self._catalog.paths_of(None if filters.all_scopes else filters.user), set()
            if memory_id is not None:
                with contextlib.suppress(MemoryNotFoundError):  # it may be in an ignored file
                    named = {copy.path for copy in await self._catalog.own_copies(memory_id, filters)}
            # Files outside the workspace change only for a memory that is named by its id.
            outside = {path for path in paths if os.path.isabs(path)} - named
            inside = [path for path in paths if path not in outside]
            written = await self._writer.apply(
                lambda edit: self._remove(edit, target, inside, outside, dry_run), dry_run=dry_run
            )
            removal = written.value
            is_sweep = not (memory_id or conversation or target.is_whole_scope)
            left = () if dry_run else await self._writer.erasure.finish(compact=is_sweep)
            unreached = (*removal.unreached, *left)
        notice = f"The text may remain in: {'; '.join(unreached)}. {removal.notice}"
        return replace(removal, notice=notice.strip(), unreached=unreached)

    def _remove(
        self, edit: Edit, target: _Target, paths: list[str], outside: set[str], dry_run: bool
    ) -> Removal:
        notes = [edit.draft(path).note for path in paths]
        workspace = self._indexer.workspace
        untouched = workspace.readable_notes([*outside, *workspace.ignored_files()])
        found, editable = target.choose([*notes, *untouched]), set(paths)
        if target.memory_id and not found:
            raise not_found(target.memory_id)
        chosen = [part for part in found if part.memory.path in editable]
        for part in chosen:
            edit.draft(part.memory.path).remove(part)
        _clear_summaries(edit, chosen, editable)
        takes_files = not (target.filters.namespace or target.filters.type)
        doomed = {note.path for note in notes if takes_files and target.owns(*note.owner)}
        doomed |= _unlinked_entities(notes, chosen)
        if target.conversation:  # its summary's file is named after it
            doomed |= {
                p.memory.path for p in chosen if p.kind == "summary" or places.is_chat_file(p.memory.path)
            }
        deleted = [path for path in paths if path in doomed and edit.draft(path).leaves_nothing]
        for path in deleted:
            edit.draft(path).whole = (None,)
        if not dry_run:
            self._writer.erasure.announce({part.memory.id for part in found})
        unreached = (*_left_in([*notes, *untouched], found, editable, target), _HISTORY)
        return Removal(
            tuple(part.memory for part in chosen), tuple(deleted), dry_run, hidden_notice(notes), unreached
        )


def _updates(part: Part) -> str:
    fields = part.entry.fields
    return (
        fields.get("of", "").partition(".")[0] if fields.get("op") in ("update", "revise", "forget") else ""
    )


def _summary_file(memory: Memory, conversation: str) -> str:
    name = "/".join(filter(None, [memory.namespace, conversation]))
    return places.conversation_file(name, memory.user, memory.agent)


def _clear_summaries(edit: Edit, chosen: Sequence[Part], paths: set[str]) -> None:
    """The summary of the conversation that a memory came from says the same in other words."""
    for memory in (part.memory for part in chosen if "#" in (part.memory.origin or "")):
        if (path := _summary_file(memory, (memory.origin or "").rpartition("#")[0])) in paths:
            draft = edit.draft(path)
            for part in draft.note.parts:
                if part.kind == "summary" and part.block.start not in draft.replaced:
                    draft.replace(part, replace(part.entry, text=places.NO_SUMMARY))


def _unlinked_entities(notes: Sequence[Note], chosen: Sequence[Part]) -> set[str]:
    """The files of entities that only the purged relations named. Their titles come from that text."""

    def ends(parts: Iterable[Part]) -> set[tuple[object, str]]:
        return {(p.owner, name_key(end)) for p in parts if p.link for end in (p.link.source, p.link.target)}

    going = {id(part) for part in chosen}
    unlinked = ends(chosen) - ends(part for note in notes for part in note.parts if id(part) not in going)
    return {
        note.path
        for note in notes
        if note.path.startswith(f"{places.ENTITIES}/") and (note.owner, name_key(note.title)) in unlinked
        if note.front.values.keys() <= places.ENTITY_KEYS
    }


def _left_in(
    notes: Sequence[Note], found: Sequence[Part], editable: set[str], target: _Target
) -> Iterator[str]:
    """Name the files that were not ours to change, and other visible lines with the same text."""
    going = {id(part) for part in found}
    texts = {part.memory.text for part in found if len(part.memory.text) >= _SHORTEST_QUOTE}
    for note in notes:
        if note.path not in editable and any(id(part) in going for part in note.parts):
            reason = "outside the workspace" if os.path.isabs(note.path) else "ignored"
            yield f"{note.path}, which is {reason}"
            continue
        for part in note.parts:
            text = part.memory.text
            quotes = any(purged in text for purged in texts) if target.memory_id else text in texts
            if quotes and id(part) not in going and not part.hidden and target.filters.sees(*part.owner):
                yield f"{note.path}, where the memory {part.memory.id} repeats it"
                break
