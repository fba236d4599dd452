"""What hooks remember of an agent's session between two events."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from memweave.core.concurrency import file_lock
from memweave.core.paths import PERSONAL
from memweave.exceptions import StorageError
from memweave.workspace.atomic import close_to_others, make_private_folder, write_private
from memweave.workspace.workspace import Workspace

_KEPT_SECONDS = 30 * 86_400
_IDLE_SECONDS = 30 * 60  # an agent that crashes sends no last event
_PATTERN = "conversation-*.json"
_SESSIONS = f"{PERSONAL}/.sessions"


class PendingTurn(NamedTuple):
    """A turn that is redacted already, and not yet in its chat file."""

    role: str
    text: str
    at: str
    turn: str


@dataclass(slots=True)
class SessionState:
    file: Path
    agent: str = ""
    id: str = ""
    namespace: str | None = None
    folder: str = ""  # the agent's, whose settings may forbid capture
    shown: list[str] = field(default_factory=list)  # lines that the model has, from us or from the talk
    waiting: list[PendingTurn] = field(default_factory=list)
    recorded: list[str] = field(default_factory=list)  # the ids of the last turns that were stored
    private: list[str] = field(default_factory=list)  # digests of the words of private passages
    prompted: bool = False
    last_prompt: str = ""  # names its event, which two hooks may both report
    muted: bool = False  # the last prompt was erased or not captured, and its answer would repeat it
    answered: tuple[str, str] = ("", "")  # the turn and the id of the last captured answer
    compacted: bool = False  # the next prompt brings the briefing again
    log_read: int = 0  # bytes of the agent's log that have been checked for a compaction
    ended: bool = False
    saved: float = 0.0

    @classmethod
    def load(cls, file: Path) -> SessionState:
        """A missing or damaged file gives a new session."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            found = cls(file, **json.loads(file.read_bytes()))
            return dataclasses.replace(
                found, waiting=list(map(PendingTurn._make, found.waiting)), saved=float(found.saved)
            )
        return cls(file)

    @property
    def is_finished(self) -> bool:
        return self.ended or time.time() - self.saved > _IDLE_SECONDS

    @property
    def is_forgotten(self) -> bool:
        return not self.waiting and time.time() - self.saved > _KEPT_SECONDS

    def drop_waiting(self) -> None:
        self.waiting, self.muted = [], self.prompted

    def save(self) -> None:
        self.saved = time.time()
        values = {name: value for name, value in dataclasses.asdict(self).items() if name != "file"}
        write_private(self.file, json.dumps(values).encode())

    def delete(self) -> None:
        with contextlib.suppress(OSError, StorageError):
            write_private(self.file, None)
            self.file.with_suffix(".lock").unlink()


def sessions_folder(workspace: Workspace) -> Path:
    """Create the folder of these states. In git it is a personal one, since they hold waiting turns."""
    state = workspace.state_folder()
    with contextlib.suppress(StorageError, OSError):  # such as a read-only git directory
        if workspace.personal_folder():
            folder = make_private_folder(workspace.locate(_SESSIONS))
            for file in state.glob(_PATTERN):
                close_to_others(file)
                file.replace(folder / file.name)
            return folder
    return state


def file_of(folder: Path, agent: str, session: str, namespace: str | None) -> Path:
    digest = hashlib.sha256(ascii([agent, session, namespace]).encode()).hexdigest()[:16]
    return folder / _PATTERN.replace("*", digest)


def sessions_of(workspace: Workspace) -> Iterator[SessionState]:
    folders = [workspace.state]
    if workspace.boundary.personal_folder() and not workspace.boundary.blocked(_SESSIONS):
        folders.append(workspace.locate(_SESSIONS))
    return (SessionState.load(file) for folder in folders for file in sorted(folder.glob(_PATTERN)))


@contextlib.asynccontextmanager
async def locked(file: Path, timeout: float) -> AsyncIterator[SessionState]:
    async with file_lock(file.with_suffix(".lock"), timeout):
        yield SessionState.load(file)
