"""The list of what was erased, which keeps an import, a hook or a merge from bringing it back.

It stands beside the chats, with a line for each tombstone. Nothing in it is derived from the erased text.
"""

from __future__ import annotations

import contextlib
import re
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING, NamedTuple

from memweave.core import places
from memweave.workspace.saving import Save, contents, save

if TYPE_CHECKING:
    from memweave.workspace.folder import Workspace

TOMBSTONES = f"{places.CHATS}/.erased"
CONVERSATION, MEMORY = "conversation", "memory"  # the kinds that are no turn's `via`
NONE = "-"

_MARKED_ID = re.compile(rb"<!-- mem id=([\w-]+)")


class Tombstone(NamedTuple):
    id: str
    session: str
    at: float  # seconds since 1970: when a turn was said, or when a whole conversation was erased
    kind: str


def read_tombstones(workspace: Workspace, sessions: Collection[str]) -> list[Tombstone]:
    """Those of these sessions. A memory's session is `NONE`."""
    found, wanted = [], {name.encode() for name in sessions}
    for path in dict.fromkeys((TOMBSTONES, _path(workspace))):
        data = None if workspace.boundary.blocked(path) else contents(workspace.locate(path))
        for words in map(bytes.split, (data or b"").splitlines()):
            if len(words) == len(Tombstone._fields) and words[1] in wanted:
                with contextlib.suppress(ValueError):
                    name, session, at, kind = map(bytes.decode, words)
                    found.append(Tombstone(name, session, float(at), kind))
    return found


def add_tombstones(workspace: Workspace, tombstones: Iterable[Tombstone]) -> None:
    """The caller holds the write lock."""
    from memweave.workspace.layout import prepare_for_chats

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
    return places.personal_path(TOMBSTONES) if workspace.boundary.personal_folder() else TOMBSTONES
