"""What hooks remember of an agent's session between two events."""

from __future__ import annotations

import contextlib
import dataclasses
import datetime as dt
import hashlib
import json
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from memweave.core.concurrency import file_lock
from memweave.core.paths import PERSONAL
from memweave.core.records import Work
from memweave.exceptions import StorageError
from memweave.workspace.atomic import close_to_others, make_private_folder, write_private, write_state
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
    is_refusal: bool = False
    work: Work = Work()

    @property
    def is_answer(self) -> bool:
        return self.role == "assistant"


class Added(NamedTuple):
    """What a hook has shown. It holds no text, which a purge would have to find."""

    at: str
    event: str
    names: list[str]
    reminder: str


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
    started: bool = False  # and no prompt has come since
    prompted: bool = False
    prompted_at: float = 0.0
    last_prompt: str = ""  # names its event, which two hooks may both report
    muted: bool = False  # the last prompt was erased or not captured, and its answer would repeat it
    answered: tuple[str, str] = ("", "")  # the turn and the id of the last captured answer
    compacted: bool = False  # the next prompt brings the briefing
    log_read: int = 0  # bytes of the agent's log that have been checked for refusals and compactions
    work: Work = Work()  # noqa: RUF009  # of the exchange that is under way
    files: list[str] = field(default_factory=list)  # those last read or changed
    leads: dict[str, float] = field(default_factory=dict)  # by id, how near memories were to the last prompt
    latest: list[str] = field(default_factory=list)  # the ids of agents' newest memories at that prompt
    own: list[str] = field(default_factory=list)  # the ids of those that this session has stored itself
    errors: list[str] = field(default_factory=list)  # digests of those that have been looked up
    edits: int = 0  # since the last reminder
    corrected: bool = False  # and not yet reminded of it
    reminded: bool = False  # in this turn
    added: list[Added] = field(default_factory=list)
    ended: bool = False
    saved: float = 0.0

    @classmethod
    def load(cls, file: Path) -> SessionState:
        """A missing or damaged file gives a new session."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            found = cls(file, **json.loads(file.read_bytes()))
            waiting = (PendingTurn(*turn) for turn in found.waiting)
            found.waiting = [turn._replace(work=Work().plus(Work(*turn.work))) for turn in waiting]
            found.work, found.added = Work().plus(Work(*found.work)), list(map(Added._make, found.added))
            found.saved = float(found.saved)
            return found
        return cls(file)

    @property
    def is_finished(self) -> bool:
        return self.ended or time.time() - self.saved > _IDLE_SECONDS

    @property
    def is_forgotten(self) -> bool:
        return not self.waiting and time.time() - self.saved > _KEPT_SECONDS

    def has_run_alone(self, since: float) -> bool:
        """Whether no other session of the workspace has had an event since that time."""
        with contextlib.suppress(OSError):
            others = (file for file in self.file.parent.glob(_PATTERN) if file != self.file)
            return all(file.stat().st_mtime <= since for file in others)
        return False

    def forget_context(self, *, compacted: bool) -> None:
        self.shown, self.own, self.errors, self.compacted = [], [], [], compacted

    def drop_waiting(self) -> None:
        self.waiting, self.work, self.muted = [], Work(), self.prompted

    def end_exchange(self) -> None:
        """The last turn of an exchange carries its work, also if it was interrupted before the answer."""
        if self.waiting:
            self.waiting[-1] = self.waiting[-1]._replace(work=self.waiting[-1].work.plus(self.work))

    def note_added(self, at: dt.datetime, event: str, names: list[str], reminder: str = "") -> None:
        if names or reminder:
            self.added.append(Added(at.isoformat(timespec="seconds"), event, names, reminder))

    def save(self) -> None:
        self.saved = time.time()
        values = {item.name: getattr(self, item.name) for item in dataclasses.fields(self)[1:]}
        write_state(self.file, json.dumps(values).encode())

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
