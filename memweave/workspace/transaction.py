"""Collect changes to memory files, check the result, and save all of them or none."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import json
import logging
import os
import platform
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from memweave.core import paths
from memweave.core.validation import MAX_FILE_BYTES
from memweave.exceptions import StorageError
from memweave.markdown.entry import Entry
from memweave.markdown.note import Note, Owner, Part, short_id
from memweave.markdown.partial_parse import Folded, fold
from memweave.types import Memory
from memweave.workspace.atomic import Save, contents, save, write_private, write_state
from memweave.workspace.discovery import IGNORE_FILE, is_markdown, membership
from memweave.workspace.git import checkout_of
from memweave.workspace.init import keep_whole_tree, prepare_for_chats
from memweave.workspace.locks import user_key
from memweave.workspace.privacy import Privacy, is_for_owner_only
from memweave.workspace.splice import Lines
from memweave.workspace.tombstones import erased_memories, ids_in, revive
from memweave.workspace.workspace import FoldedEdit, Workspace, file_hash, read_bytes

_FILES_KEPT = 500
_TAILS_SECONDS = 1

log = logging.getLogger(__name__)


class BranchFiles:
    """The last line that this checkout appended to each of its files."""

    def __init__(self, workspace: Workspace) -> None:
        memory = Path(os.path.realpath(workspace.config.memory_dir))
        repository = checkout_of(memory) if workspace.config.separate_files else None
        self._file, self._in_git = workspace.state / "tails.json", repository is not None
        self._checkout = short_id(hashlib.sha256(ascii([platform.node(), memory]).encode()).digest())[:5]
        self._tails: dict[str, list[str]] = {}  # the line's id, and the branch
        self._branch, self._is_alone = "", True
        if repository is None:
            return
        self._branch = repository.head
        self._is_alone = repository.common == repository.top / ".git" and not repository.has_remote
        self._load()

    def _load(self) -> None:
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            kept = json.loads(self._file.read_bytes())
            is_copy = kept["checkout"] != self._checkout
            self._is_alone = self._is_alone and kept["alone"] and not is_copy
            self._tails = {} if is_copy else {path: [line, on] for path, (line, on) in kept["tails"].items()}

    def candidates(self, path: str) -> Iterator[str]:
        """The files that may stand for `path`. A repository with no remote starts with `path` itself."""
        stem = path.removesuffix(".md") + ("" if self._is_alone else f".{self._checkout}")
        yield f"{stem}.md"
        yield from (f"{stem}.{number}.md" for number in itertools.count(2))

    def is_free(self, note: Note) -> bool:
        line, branch = self._tails.get(note.path, ("", ""))
        is_same_branch = bool(branch) and branch.strip() == self._branch
        return not line or is_same_branch or any(part.memory.id == line for part in note.parts)

    def last_of(self, path: str) -> list[str]:
        """The id of the last line that was appended to the file, if any."""
        return self._tails.get(path, [])[:1]

    def follows(self, path: str) -> bool:
        return path in self._tails

    def record(self, notes: list[Note]) -> None:
        """Note the ends of these files, which have just been saved."""
        if not (self._in_git and notes):
            return
        import filelock

        # The memory is saved, and this only avoids a conflict, so it need not reach the disk at once.
        with (
            contextlib.suppress(OSError, StorageError),
            filelock.FileLock(f"{self._file}.lock", _TAILS_SECONDS, 0o600),
        ):
            self._load()  # other users' writes run beside this one
            for note in notes:
                self._tails.pop(note.path, None)
                if last := next((p for p in reversed(note.parts) if "id" in p.entry.fields), None):
                    self._tails[note.path] = [last.memory.id, self._branch]
            tails = dict(list(self._tails.items())[-_FILES_KEPT:])
            kept = {"checkout": self._checkout, "alone": self._is_alone, "tails": tails}
            write_state(self._file, json.dumps(kept).encode())


def journal_of(workspace: Workspace, user: str | None = None) -> Path:
    """Each write lock has a journal of its own."""
    return workspace.state / f"{user_key(user) if user else 'write'}.journal"


def save_together(workspace: Workspace, saves: Mapping[str, Save], user: str | None = None) -> None:
    """Like `save`, but first record the whole change for `finish_interrupted`. The keys are the paths."""
    if len(saves) < 2:
        return save(list(saves.values()))
    journal = journal_of(workspace, user)
    files = [
        (path, _hash(item.old), None if item.new is None else item.new.decode("latin-1"))
        for path, item in saves.items()
    ]
    write_private(journal, json.dumps({"folder": _seal(workspace), "files": files}).encode())
    try:
        save(list(saves.values()))
    except StorageError:  # `save` has undone its work
        journal.unlink()
        raise
    return journal.unlink()


def finish_interrupted(workspace: Workspace) -> None:
    """Save the files that killed writes did not get to. The caller holds the workspace's lock."""
    for journal in sorted(workspace.state.glob("*.journal")):
        with contextlib.suppress(ValueError, TypeError, LookupError):  # it is not a journal
            if (change := json.loads(journal.read_bytes()))["folder"] == _seal(workspace):
                save(list(_remaining(workspace, change["files"])))
        journal.unlink()


def _seal(workspace: Workspace) -> int:
    """The state folder's inode, which a journal that comes with a clone or an archive cannot know."""
    return workspace.state.stat().st_ino


def _remaining(workspace: Workspace, recorded: list[tuple[str, str | None, str | None]]) -> Iterator[Save]:
    files = [(path, old, None if new is None else new.encode("latin-1")) for path, old, new in recorded]
    # If no file was saved, the write never took effect, and its caller may well have repeated it.
    if any(contents(workspace.locate(path)) == new for path, _, new in files):
        for path, old, new in files:
            if _hash(present := contents(location := workspace.locate(path))) == old:
                yield Save(location, present, new, is_for_owner_only(path, new or b""))
            elif present != new:
                log.warning("%s was edited after a write was interrupted, so it lacks that write", location)


def _hash(data: bytes | None) -> str | None:
    return None if data is None else file_hash(data)


@dataclass(slots=True)
class FileEdit:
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


class ChangeSet:
    """One change to any number of files. All methods block on the disk."""

    def __init__(self, workspace: Workspace, about: Sequence[Memory] | None = None) -> None:
        """With `about`, the caller promises to look at no other memories, so a long file can be folded."""
        self.workspace, self._about = workspace, about
        self._folded_edits: dict[str, FoldedEdit] = {}
        self._drafts: dict[str, FileEdit] = {}
        self._findable: set[str] = set()
        self._appended: dict[str, str] = {}
        self.privacy = Privacy(workspace)
        self.saves: dict[str, Save] = {}

    @functools.cached_property
    def _tails(self) -> BranchFiles:
        return BranchFiles(self.workspace)

    @functools.cached_property
    def _left_out(self) -> set[str]:
        return self.workspace.left_out()

    def draft(self, path: str, opening: Sequence[str] = ()) -> FileEdit:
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
            self._drafts[path] = FileEdit(path, data, note, folded=folded)
        draft = self._drafts[path]
        if not draft.data:
            draft.opening = draft.opening or opening
        return draft

    def findable(self, path: str, opening: Sequence[str] = ()) -> FileEdit:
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

    def appendable(self, path: str, opening: Sequence[str] = ()) -> FileEdit:
        """Like `findable`, but may take a file beside `path` that no other branch appends to."""
        if paths.is_personal(path):  # it is on no branch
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

    def is_only_about(self, user: str) -> bool:
        """Whether that user's lock is enough to save it."""
        is_laid_out = os.path.isdir(self.workspace.config.memory_dir) or all(
            map(paths.is_personal, self.saves)
        )
        return is_laid_out and all(paths.is_users_file(path, user) for path in self.saves)

    def save(self, user: str | None = None) -> None:
        """`user` is the one whose lock the caller holds, if not the workspace's."""
        started = [path for path, item in self.saves.items() if item.old is None]
        if any(map(paths.is_chat_file, started)):
            prepare_for_chats(self.workspace)
        if any(paths.is_personal(path) and not paths.is_chat_file(path) for path in started):
            self._open_personal_folder()
        makes_memory = any(path.startswith("memory/") for path in self.saves)
        layout = keep_whole_tree(self.workspace) if makes_memory else []
        self.workspace.last_edits.update(self._folded_edits)
        self._revive()
        save_together(self.workspace, {item.location.name: item for item in layout} | self.saves, user)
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
        if folder and not any(os.path.isdir(folder / name) for name in (*paths.USER_FOLDERS, "agents")):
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

    def _rendered(self, draft: FileEdit) -> bytes:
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


def _with_stubs(draft: FileEdit) -> dict[int, Entry | None]:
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


def _reads_as_meant(draft: FileEdit, replaced: dict[int, Entry | None], after: Note) -> bool:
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
