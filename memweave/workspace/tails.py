"""Choose the file that a new line goes to, so that branches merge with plain git.

Git cannot merge two appends to one file. So each checkout has files of its own, and a branch appends to one
only if it holds the last line that this checkout appended there. All appends to a file then form one chain.
A branch that has been merged, even by squashing, frees its file for the next.
"""

from __future__ import annotations

import contextlib
import hashlib
import itertools
import json
import os
import platform
from collections.abc import Iterator
from pathlib import Path

from memweave.exceptions import StorageError
from memweave.markdown.note import Note, short_id
from memweave.workspace.checkout import checkout_of
from memweave.workspace.folder import Workspace
from memweave.workspace.saving import Save, contents, save

_FILES_KEPT = 500


class Tails:
    """The last line that this checkout appended to each of its files. The caller holds the write lock."""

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
        for note in notes:
            self._tails.pop(note.path, None)
            if last := next((p for p in reversed(note.parts) if "id" in p.entry.fields), None):
                self._tails[note.path] = [last.memory.id, self._branch]
        tails = dict(list(self._tails.items())[-_FILES_KEPT:])
        kept = json.dumps({"checkout": self._checkout, "alone": self._is_alone, "tails": tails})
        with contextlib.suppress(
            OSError, StorageError
        ):  # the memory is saved, and this only avoids a conflict
            save([Save(self._file, contents(self._file), kept.encode(), private=True)])
