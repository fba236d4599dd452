"""Translate between a workspace's paths and a repository's."""

from __future__ import annotations

from dataclasses import dataclass

from memweave.core.places import is_personal

MEMORY = "memory/"


@dataclass(frozen=True, slots=True)
class PathMap:
    """Where a repository keeps memory/ and the rest of the workspace.

    Each is a prefix that is empty or ends in a slash, or None if the repository does not hold that part.
    """

    memory: str | None
    rest: str | None

    def to_git(self, path: str) -> str | None:
        if is_personal(path):
            return None
        if f"{path}/".startswith(MEMORY):
            return None if self.memory is None else self.memory + path[len(MEMORY) :]
        return None if self.rest is None else self.rest + path

    def from_git(self, path: str) -> str | None:
        if self.memory is not None and path.startswith(self.memory):
            return MEMORY + path.removeprefix(self.memory)
        if self.rest is not None and path.startswith(self.rest) and not path.startswith(self.rest + MEMORY):
            return path.removeprefix(self.rest)
        return None
