"""Collect changes to memory files, and check the result before anything is written."""

from __future__ import annotations

import functools
import logging
import os
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from memweave.core import places
from memweave.core.limits import MAX_FILE_BYTES
from memweave.exceptions import StorageError
from memweave.markdown.entries import Entry
from memweave.markdown.folding import Folded, fold
from memweave.markdown.note import Note, Owner, Part
from memweave.types import Memory
from memweave.workspace.folder import FoldedEdit, Workspace, file_hash, read_bytes
from memweave.workspace.journal import save_together
from memweave.workspace.layout import keep_whole_tree, prepare_for_chats
from memweave.workspace.lines import Lines
from memweave.workspace.privacy import Privacy, is_for_owner_only
from memweave.workspace.rules import IGNORE_FILE, is_markdown, membership
from memweave.workspace.saving import Save
from memweave.workspace.tails import Tails
from memweave.workspace.tombstones import erased_memories, ids_in, revive

log = logging.getLogger(__name__)


@dataclass(slots=True)
class Draft:
    """One file as it was read, and what is to change in it."""

    path: str
    data: bytes | None  # None where the file is new
    note: Note
    opening: Sequence[str] = ()  # what a new file starts with
    replaced: dict[int, Entry | None] = field(default_factory=dict)  # by the part's first line
    added: list[Entry] = field(default_factory=list)
    front: Sequence[str] = ()  # new front matter
    dropped: set[int] = field(default_factory=set)  # lines outside any part, such as conflict markers
    whole: tuple[bytes | None] | None = None  # set to write exactly this instead
    folded: Folded | None = None  # if set, `note` is that of its data

    def find(self, memory_id: str) -> list[Part]:
        """Find all lines with this id, including outdated revisions."""
        return [part for part in self.note.parts if part.memory.id == memory_id and not part.hidden]

    def replace(self, part: Part, entry: Entry) -> None:
        self.replaced[part.block.start] = entry

    def remove(self, part: Part) -> None:
        self.replaced[part.block.start] = None

    def add(self, entry: Entry, owner: Owner) -> None:
        if self.note.hidden:
            raise StorageError(f"{self.note.warnings[0]}; nothing was stored")
        if any(named not in (None, own) for named, own in zip(self.note.owner, owner, strict=True)):
            raise StorageError(
                f"{self.path} is kept for another scope by its front matter; nothing was stored"
            )
        self.added.append(entry)

    @property
    def leaves_nothing(self) -> bool:
        return not self.added and all(
            self.replaced.get(part.block.start, part) is None for part in self.note.parts
        )


class Edit:
    """One change to any number of files. All methods block on the disk."""

    def __init__(self, workspace: Workspace, about: Sequence[Memory] | None = None) -> None:
        """With `about`, the caller promises to look at no other memories, so a long file can be folded."""
        self.workspace, self._about = workspace, about
        self._folded_edits: dict[str, FoldedEdit] = {}
        self._drafts: dict[str, Draft] = {}
        self._findable: set[str] = set()
        self._appended: dict[str, str] = {}
        self.privacy = Privacy(workspace)
        self.saves: dict[str, Save] = {}

    @functools.cached_property
    def _tails(self) -> Tails:
        return Tails(self.workspace)

    @functools.cached_property
    def _left_out(self) -> set[str]:
        return self.workspace.left_out()

    def draft(self, path: str, opening: Sequence[str] = ()) -> Draft:
        """Read a file for editing. Files are saved in the order of their first `draft` call."""
        if path not in self._drafts:
            location = self.workspace.locate(path)
            if not is_markdown(os.path.realpath(location), named=True):
                raise StorageError(f"{path} links to a file that is not Markdown; it was left alone")
            try:
                data = read_bytes(path, str(location))
            except FileNotFoundError:
                data = None
            folded = self._fold(path, data) if data else None
            note = self.workspace.note(path, folded.data if folded else data or b"")
            self._drafts[path] = Draft(path, data, note, folded=folded)
        draft = self._drafts[path]
        if not draft.data:
            draft.opening = draft.opening or opening
        return draft

    def findable(self, path: str, opening: Sequence[str] = ()) -> Draft:
        """Like `draft`, but refuses a file that is excluded from search. Use it to add a line."""
        if path not in self._findable and not membership(self.workspace.config)(path):
            raise StorageError(
                f"{IGNORE_FILE} excludes {path}, so what is written there would never be found"
            )
        self._findable.add(path)
        draft = self.draft(path, opening)
        if draft.data is None and path in self._left_out:
            raise StorageError(
                f"this sparse checkout leaves out {path}, which a new file would replace; nothing was "
                "stored. Add it with `git sparse-checkout add`"
            )
        return draft

    def appendable(self, path: str, opening: Sequence[str] = ()) -> Draft:
        """Like `findable`, but may take a file beside `path` that no other branch appends to."""
        if places.is_personal(path):  # it is on no branch
            return self.findable(path, opening)
        if path not in self._appended:
            drafts = (self.findable(p) for p in self._tails.candidates(path) if p not in self._left_out)
            self._appended[path] = next(draft.path for draft in drafts if self._tails.is_free(draft.note))
        return self.findable(self._appended[path], opening)

    def render(self) -> None:
        for path, draft in self._drafts.items():
            if draft.whole or draft.replaced or draft.added or draft.front or draft.dropped:
                new = draft.whole[0] if draft.whole else self._rendered(draft)
                if new != draft.data:
                    is_private = is_for_owner_only(path, new or b"")
                    self.saves[path] = Save(self.workspace.locate(path), draft.data, new, is_private)

    def save(self) -> None:
        started = [path for path, item in self.saves.items() if item.old is None]
        if any(map(places.is_chat_file, started)):
            prepare_for_chats(self.workspace)
        if any(places.is_personal(path) and not places.is_chat_file(path) for path in started):
            self._open_personal_folder()
        makes_memory = any(path.startswith("memory/") for path in self.saves)
        layout = keep_whole_tree(self.workspace) if makes_memory else []
        self.workspace.last_edits = dict(self._folded_edits)
        self._revive()
        save_together(self.workspace, {item.location.name: item for item in layout} | self.saves)
        ours = (path for path in self.saves if path in self._appended.values() or self._tails.follows(path))
        self._tails.record([self.note_after(p) for p in ours if self._tails.is_free(self._drafts[p].note)])

    def note_after(self, path: str) -> Note:
        """Of a folded file, this has only the memories that were written or that the edit is about."""
        saved, draft = self.saves.get(path), self.draft(path)
        if draft.folded:
            data = self._folded_edits[path].data if saved else draft.folded.data
            return draft.folded.renumbered(self.workspace.note(path, data), data)
        return self.workspace.note(path, saved.new or b"") if saved else draft.note

    def _open_personal_folder(self) -> None:
        """The first private memory that goes there says so."""
        folder = self.workspace.personal_folder()
        if folder and not any(os.path.isdir(folder / name) for name in (*places.USER_FOLDERS, "agents")):
            log.warning(
                "private memories are kept in %s, which git does not commit or push; back that folder up, "
                "or set commit_private = true",
                folder,
            )

    def _revive(self) -> None:
        """A purged memory that is written again, as from an export or a commit, is meant to be back."""
        erased = erased_memories(self.workspace)
        added = (ids_in(item.new) - ids_in(item.old) for item in self.saves.values())
        if erased and (back := erased & set().union(*added)):
            revive(self.workspace, back)

    def _fold(self, path: str, data: bytes) -> Folded | None:
        if self._about is None:
            return None
        if any(m.path == path and f"id={m.id}".encode() not in data for m in self._about):
            return None  # the id of a typed line depends on all lines before it
        return fold(data, {*(memory.id for memory in self._about), *self._tails.last_of(path)})

    def _rendered(self, draft: Draft) -> bytes:
        """Render the edited file, trying each layout until all lines parse back as intended."""
        replaced = _with_stubs(draft)
        if draft.path.lower().endswith(".mdx") and any(
            e and e.fields for e in (*replaced.values(), *draft.added)
        ):
            raise StorageError(
                f"{draft.path} is MDX, which a mem comment would break; change it in an editor"
            )
        folded = draft.folded
        lines = Lines(folded.data if folded else draft.data or b"")
        splices = {
            (part.block.start, part.block.end): entry.lines() if entry else _gap(part)
            for part in draft.note.parts
            if part.block.start in replaced
            for entry in [replaced[part.block.start]]
        }
        splices |= {(line, line + 1): [] for line in draft.dropped}
        if draft.front:
            splices[0, draft.note.front.end] = list(draft.front)
        added = [line for entry in draft.added for line in entry.lines()]
        for gap, ascii_only in (([], False), ([""], False), ([], True), ([""], True)):
            end = (len(lines), len(lines))
            ending = {end: [*splices.get(end, draft.opening), *gap, *added]} if added else {}
            new = lines.spliced(splices | ending, ascii_only=ascii_only)
            whole = folded.unfolded(new) if folded else new
            if len(whole) > MAX_FILE_BYTES:
                raise StorageError(
                    f"{draft.path} would pass the limit of {MAX_FILE_BYTES >> 20} MiB; name another file"
                )
            if _reads_as_meant(draft, replaced, self.workspace.note(draft.path, new)):
                if folded:
                    hashes = file_hash(draft.data or b""), file_hash(whole)
                    self._folded_edits[draft.path] = FoldedEdit(*hashes, folded, new)
                return whole
        raise StorageError(
            f"{draft.path}: the change would alter how other lines read, so it was not made; "
            "look for an unclosed HTML tag or comment"
        )


def _gap(removed: Part) -> list[str]:
    """Hermes would read the second of two `§` lines in a row as text."""
    return [""] if removed.block.kind == "entry" else []


def _with_stubs(draft: Draft) -> dict[int, Entry | None]:
    """Replace a removed item that has sub-items with a stub, since their scope and nesting depend on it."""
    replaced, parts = dict(draft.replaced), draft.note.parts
    for part in reversed(parts):
        if part.block.parent is not None and replaced.get(part.block.start, part) is not None:
            parent = parts[part.block.parent]
            if replaced.get(parent.block.start, parent) is None:
                scope = {key: value for key, value in parent.entry.fields.items() if key in ("user", "agent")}
                replaced[parent.block.start] = Entry(
                    "removed", struck=True, fields=scope, bullet=parent.entry.bullet
                )
    return replaced


def _reads_as_meant(draft: Draft, replaced: dict[int, Entry | None], after: Note) -> bool:
    def meanings(parts: Sequence[Part]) -> Iterator[tuple[Any, ...]]:
        return (
            (_said(part.entry), part.owner, part.hidden) for part in parts if part.block.kind != "heading"
        )

    kept = [part for part in draft.note.parts if part.block.start not in replaced]
    found = Counter(meanings(after.parts))
    found.subtract(meanings(kept))
    written = Counter(_said(entry) for entry in (*replaced.values(), *draft.added) if entry)
    for (said, _, hidden), number in found.items():
        if number < 0 or (number and hidden):
            return False
        written[said] -= number
    return not any(written.values())


def _said(entry: Entry) -> tuple[Any, ...]:
    return entry.text, entry.type, entry.struck, frozenset(entry.fields.items())
