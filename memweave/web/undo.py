"""What the page's latest actions saved, so that each can be undone. It is held in memory only."""

from __future__ import annotations

import secrets
from collections.abc import Sequence

from memweave.exceptions import OutdatedError
from memweave.workspace.saving import Save

Saves = Sequence[tuple[str, Save]]

_MOST_BYTES = 64 << 20


class Undoable:
    def __init__(self) -> None:
        self._kept: dict[str, Saves] = {}

    def keep(self, saves: Saves) -> str:
        token = secrets.token_urlsafe(12)
        self._kept[token] = saves
        while len(self._kept) > 1 and sum(map(_size, self._kept.values())) > _MOST_BYTES:
            del self._kept[next(iter(self._kept))]
        return token

    def saves(self, token: str) -> Saves:
        if token not in self._kept:
            raise OutdatedError("that is too long ago to undo; a memory's History has its committed versions")
        return self._kept[token]


def _size(saves: Saves) -> int:
    return sum(len(save.old or b"") + len(save.new or b"") for _, save in saves)
