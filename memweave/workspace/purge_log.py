"""The latest purges, so that work which began before one does not write its text back, in any process."""

from __future__ import annotations

import contextlib
import hashlib
import os
from pathlib import Path

from memweave.exceptions import PurgedError, StorageError
from memweave.workspace.folder import Workspace
from memweave.workspace.saving import Save, contents, save

_KEPT = 200
_ANY, _WHOLE, _PART = "*", "whole", "part"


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
