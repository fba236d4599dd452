"""What one repository has not committed, as changes that can each be shown, chosen and committed."""

from __future__ import annotations

import contextlib
import difflib
import functools
import hashlib
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from memweave.config import SETTINGS_FILE
from memweave.exceptions import StorageError
from memweave.history.diff import Pair, meaning, pairs, paths_of
from memweave.history.log import History
from memweave.history.patch import carry, without_headings
from memweave.history.repository import Repository
from memweave.markdown.note import Note, Part
from memweave.text.encoding import split_lines
from memweave.workspace.discovery import IGNORE_FILE
from memweave.workspace.init import ATTRIBUTES_FILE, PRIVATE_RULES_FILE

SETTINGS = (SETTINGS_FILE, IGNORE_FILE, ATTRIBUTES_FILE, PRIVATE_RULES_FILE)  # a teammate needs these too

FileChangeKind = Literal["settings", "renamed", "moved", "edited"]


@dataclass(frozen=True, slots=True)
class FileChange:
    """What has changed in these files though no memory did. Lines that move tie their files together."""

    kind: FileChangeKind
    paths: tuple[str, ...]
    diff: str  # the lines that come and go, with no line numbers
    moves: tuple[tuple[Part, Part], ...] = ()

    @property
    def fingerprint(self) -> str:
        return hashlib.sha256(ascii([self.paths, self.diff]).encode()).hexdigest()[:20]


class Uncommitted:
    """Each file is read once, so a later write cannot slip into a commit."""

    def __init__(self, history: History, git: Repository, among: Collection[str] | None = None) -> None:
        self.git, self._workspace, self._head = git, history.workspace, git.head()
        self.paths = [
            path for path in history.uncommitted_in(git, SETTINGS) if among is None or path in among
        ]
        self._now = {path: history.on_disk(path) for path in self.paths}
        self._committed = git.read(self._head, self.paths)
        notes = [path for path in self.paths if path not in SETTINGS]
        self.notes = {note.path: note for note in history.notes((path, self._now[path]) for path in notes)}
        earlier = history.notes((path, self._committed[path]) for path in notes if path in self._committed)
        self._every = pairs(earlier, self.notes.values())
        self.changes = list(filter(history.is_for_git, self._every))
        self._private = {path for path, note in self.notes.items() if history.privacy.keeps_out(note.owner)}
        # The files that cannot be committed whole, since they hold what stays out of git.
        self.withheld = self._private | paths_of([c for c in self._every if not history.is_for_git(c)])

    @functools.cached_property
    def file_changes(self) -> list[FileChange]:
        """What would be left if every change to a memory were committed."""
        changed: dict[str, list[Pair]] = defaultdict(list)
        for change in self._every:
            for path in paths_of([change]):
                changed[path].append(change)
        settings, rest = [], []
        for path in self.paths:
            data, now = self._committed.get(path), self._now[path]
            if path in self._private or (now is None and (self._workspace.root / path).exists()):
                continue  # it stays out of git, or cannot be read
            if path in SETTINGS:
                texts = (split_lines((version or b"").decode(errors="replace")) for version in (data, now))
                settings.append(FileChange("settings", (path,), _diff(*texts)))
            elif note := self.notes.get(path):
                with contextlib.suppress(StorageError):  # then its changes can only be committed together
                    data = carry(self._workspace, data, note, changed[path]) if path in changed else data
                base = self._workspace.note(path, data or b"")
                if path not in changed or _diff(base.lines, note.lines):
                    rest.append((base, note))
        return [*settings, *map(_file_change, _tied(rest))]

    def contents(self, taken: Sequence[Pair], files: Sequence[FileChange]) -> dict[str, bytes | None]:
        """The files as a commit of these changes, and of no other, holds them."""
        chosen, whole = set(map(id, taken)), {path for change in files for path in change.paths}
        left = [change for change in self._every if id(change) not in chosen]
        unfinished = paths_of(left)
        unchosen = {path for change in self.file_changes for path in change.paths} - whole
        touched = whole | paths_of(taken)
        partial = sorted(touched & (unfinished | unchosen))
        found = {path: self._now[path] for path in sorted(touched)}
        committed = self.git.checked_out(self._head, partial)
        for path in partial:
            if path in whole:
                earlier = self._workspace.note(path, committed.get(path, b""))
                found[path] = carry(self._workspace, found[path], earlier, [(new, old) for old, new in left])
            else:
                now = self.notes.get(path) or self._workspace.note(path, b"")
                found[path] = carry(self._workspace, committed.get(path), now, taken)
        return found


Versions = tuple[Note, Note]  # of one file, before and after


def _tied(files: Sequence[Versions]) -> Iterator[list[Versions]]:
    """Group the files between which lines have moved, so that no commit doubles or drops one."""
    holders = defaultdict(list)
    crossing = []
    for number, file in enumerate(files):
        before, after = (Counter(map(meaning, without_headings(note.parts))) for note in file)
        crossing.append((before - after) + (after - before))
        for line in crossing[-1]:
            holders[line].append(number)
    seen: set[int] = set()
    for first in (number for number in range(len(files)) if number not in seen):
        group = [first]
        seen.add(first)
        for number in group:  # it grows as it is read
            others = {other for line in crossing[number] for other in holders[line]} - seen
            group += sorted(others)
            seen |= others
        yield [files[number] for number in group]


def _file_change(files: Sequence[Versions]) -> FileChange:
    gone, new = ([file for file in files if not file[side].lines] for side in (1, 0))
    if len(files) == 2 and len(gone) == len(new) == 1:
        old, note = gone[0][0], new[0][1]
        return FileChange("renamed", (old.path, note.path), _diff(old.lines, note.lines))
    places = defaultdict(list)
    for part in (part for before, _ in files for part in without_headings(before.parts)):
        places[meaning(part)].append(part)
    arrived = []
    for part in (part for _, after in files for part in without_headings(after.parts)):
        twins = places[meaning(part)]
        if same := [twin for twin in twins if _place(twin) == _place(part)]:
            twins.remove(same[0])
        else:
            arrived.append(part)
    moves = tuple((twins.pop(), part) for part in arrived if (twins := places[meaning(part)]))
    diffs = (
        f"{after.path}\n" * (len(files) > 1) + _diff(before.lines, after.lines) for before, after in files
    )
    paths = tuple(after.path for _, after in files)
    return FileChange("moved" if moves else "edited", paths, "\n".join(diffs), moves)


def _place(part: Part) -> tuple[object, ...]:
    return part.memory.path, part.block.headings


def _diff(before: Sequence[str], after: Sequence[str]) -> str:
    """Blank lines say nothing, so they go along with any change."""
    old, new = ([line for line in lines if line.strip()] for lines in (before, after))
    found = [] if old == new else list(difflib.unified_diff(old, new, n=0, lineterm=""))[2:]
    return "\n".join(f"{line[0]} {line[1:]}" for line in found if not line.startswith("@@"))
