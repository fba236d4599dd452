"""What purges leave behind, so that no import, hook, merge or work in flight brings the text back.

The tombstones stand beside the chats, one to a line. Nothing in them is derived from the erased text.
"""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from memweave.core import paths
from memweave.exceptions import PurgedError, StorageError
from memweave.workspace.atomic import Save, contents, save
from memweave.workspace.workspace import Workspace

TOMBSTONES = f"{paths.CHATS}/.erased"
CONVERSATION, MEMORY = "conversation", "memory"  # the kinds that are no turn's `via`
NONE = "-"

_MARKED_ID = re.compile(rb"<!-- mem id=([\w-]+)")

_KEPT = 200
_ANY, _WHOLE, _PART = "*", "whole", "part"


class Tombstone(NamedTuple):
    id: str
    session: str
    at: float  # seconds since 1970: when a turn was said, or when a whole conversation was erased
    kind: str


def read_tombstones(workspace: Workspace, sessions: Collection[str] | None) -> list[Tombstone]:
    """Those of these sessions, or of all. A memory's session is `NONE`."""
    found, wanted = [], {name.encode() for name in sessions or ()}
    for path in dict.fromkeys((TOMBSTONES, _path(workspace))):
        data = None if workspace.boundary.blocked(path) else contents(workspace.locate(path))
        for words in map(bytes.split, (data or b"").splitlines()):
            if len(words) == len(Tombstone._fields) and (sessions is None or words[1] in wanted):
                with contextlib.suppress(ValueError):
                    name, session, at, kind = map(bytes.decode, words)
                    found.append(Tombstone(name, session, float(at), kind))
    return found


def add_tombstones(workspace: Workspace, tombstones: Iterable[Tombstone]) -> None:
    """The caller holds the write lock."""
    from memweave.workspace.init import prepare_for_chats

    if lines := b"".join(f"{' '.join(map(str, tombstone))}\n".encode() for tombstone in tombstones):
        prepare_for_chats(workspace)
        old = contents(file := workspace.locate(_path(workspace)))
        whole = (old or b"").rpartition(b"\n")[:2]  # without a line that a crash has torn
        save([Save(file, old, b"".join([*whole, lines]), private=True)])


def erased_memories(workspace: Workspace) -> set[str]:
    """The ids of the purged memories that git may still have."""
    return {tombstone.id for tombstone in read_tombstones(workspace, [NONE])}


def ids_in(data: bytes | None) -> set[str]:
    """The ids in a file's marks, without parsing it."""
    return set(map(bytes.decode, _MARKED_ID.findall(data or b"")))


def revive(workspace: Workspace, ids: Collection[str]) -> None:
    """Drop the tombstones of memories that someone stores again on purpose."""
    old = contents(file := workspace.locate(_path(workspace))) or b""
    gone = tuple(f"{name} {NONE} ".encode() for name in ids)
    kept = (line for line in old.splitlines(keepends=True) if not line.startswith(gone))
    save([Save(file, old, b"".join(kept), private=True)])


def _path(workspace: Workspace) -> str:
    return paths.personal_path(TOMBSTONES) if workspace.boundary.personal_folder() else TOMBSTONES


def log_purge(
    workspace: Workspace, user: str | None, agent: str | None, conversation: str | None, *, is_whole: bool
) -> None:
    """None stands for any. `is_whole` says that all of it was erased. The caller holds the write lock."""
    names = [_digest(name) if name else _ANY for name in (user, agent, conversation)]
    line = " ".join([os.urandom(6).hex(), *names, _WHOLE if is_whole else _PART])
    file = _file(workspace)
    with contextlib.suppress(OSError, StorageError):  # a full disk stops that other work too
        file.touch(0o600)
        if len(lines := _lines(workspace)) > 2 * _KEPT:
            save([Save(file, contents(file), "\n".join([*lines[-_KEPT:], ""]).encode("latin-1"))])
        with file.open("a", encoding="ascii") as log:
            log.write(f"{line}\n")


class PurgeWatch:
    """Tells whether a scope's conversation has been purged since this was made. Every method blocks."""

    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._before = workspace, set(_lines(workspace))

    def is_touched(self, user: str | None, agent: str | None, conversation: str | None) -> bool:
        """Whether anything of it may have been erased."""
        return bool(self._since(user, agent, conversation))

    def check(self, user: str | None, agent: str | None, conversation: str | None) -> None:
        """Raise PurgedError if all of it was erased."""
        if _WHOLE in self._since(user, agent, conversation):
            raise PurgedError("its user or conversation was purged meanwhile, so the rest was not stored")

    def _since(self, *names: str | None) -> list[str]:
        own = [_digest(name or "") for name in names]
        purges = (line.split()[1:] for line in _lines(self._workspace) if line not in self._before)
        return [
            purge[-1]
            for purge in purges
            if purge and all(name in (_ANY, digest) for name, digest in zip(purge, own, strict=False))
        ]


def _file(workspace: Workspace) -> Path:
    return workspace.state / "purges.log"


def _lines(workspace: Workspace) -> list[str]:
    with contextlib.suppress(OSError):
        return _file(workspace).read_text("latin-1").splitlines()
    return []


def _digest(name: str) -> str:
    return hashlib.sha256(name.encode(errors="replace")).hexdigest()[:8]
