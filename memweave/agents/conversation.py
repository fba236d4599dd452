"""What hooks remember of a conversation between two events. It is kept beside the index."""

from __future__ import annotations

import contextlib
import dataclasses
import hashlib
import json
import os
import time
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from memweave.core.concurrency import file_lock

_IDLE_SECONDS = 30 * 60  # an agent that crashes sends no last event
_KEPT_SECONDS = 30 * 86_400
_PATTERN = "conversation-*.json"


class Waiting(NamedTuple):
    """A turn that is redacted already, and not yet in its chat file."""

    role: str
    text: str
    at: str
    turn: str


@dataclass(slots=True)
class Conversation:
    file: Path
    agent: str = ""
    id: str = ""
    namespace: str | None = None
    shown: list[str] = field(
        default_factory=list
    )  # lines that the model has, from us or from the talk itself
    waiting: list[Waiting] = field(default_factory=list)
    prompted: bool = False
    answered: tuple[str, str] = ("", "")  # the turn and the id of the last captured answer
    compacted: bool = False  # the next prompt brings the briefing again
    log_read: int = 0  # bytes of the agent's log that have been checked for a compaction
    ended: bool = False
    saved: float = 0.0

    @classmethod
    def load(cls, file: Path) -> Conversation:
        """A missing or damaged file gives a new conversation."""
        with contextlib.suppress(OSError, ValueError, TypeError):
            found = cls(file, **json.loads(file.read_bytes()))
            return dataclasses.replace(
                found, waiting=list(map(Waiting._make, found.waiting)), saved=float(found.saved)
            )
        return cls(file)

    @property
    def is_finished(self) -> bool:
        return self.ended or time.time() - self.saved > _IDLE_SECONDS

    @property
    def is_forgotten(self) -> bool:
        return not self.waiting and time.time() - self.saved > _KEPT_SECONDS

    def save(self) -> None:
        self.saved = time.time()
        values = {name: value for name, value in dataclasses.asdict(self).items() if name != "file"}
        draft = self.file.with_suffix(".new")
        draft.write_text(json.dumps(values), "ascii")
        os.replace(draft, self.file)

    def delete(self) -> None:
        for suffix in (".json", ".new", ".lock"):
            with contextlib.suppress(OSError):
                self.file.with_suffix(suffix).unlink()


def file_of(state_folder: Path, agent: str, conversation: str, namespace: str | None) -> Path:
    digest = hashlib.sha256(ascii([agent, conversation, namespace]).encode()).hexdigest()[:16]
    return state_folder / _PATTERN.replace("*", digest)


def conversations_in(state_folder: Path) -> Iterator[Conversation]:
    return map(Conversation.load, sorted(state_folder.glob(_PATTERN)))


@contextlib.asynccontextmanager
async def locked(file: Path, timeout: float) -> AsyncIterator[Conversation]:
    async with file_lock(file.with_suffix(".lock"), timeout):
        yield Conversation.load(file)
