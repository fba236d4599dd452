"""One run of `mem hook`. It always ends in time, prints only a valid reply, and logs its faults."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import hashlib
import json
import logging
import os
import shlex
import shutil
import threading
import time
from pathlib import Path
from typing import IO, Literal, NamedTuple

from memweave.agents.adapters import ADAPTERS
from memweave.agents.adapters.base import LIMITS, NO_HOOKS, Adapter, Event
from memweave.agents.installs import MemoryLocation, choices_at, locate, project_of, ready
from memweave.core.request_context import DeclinedError, absolute, for_this_caller, remote, variables
from memweave.core.switches import is_on
from memweave.exceptions import ConfigError, MemWeaveError, StorageError
from memweave.text.redaction import redact
from memweave.workspace.atomic import make_private_folder, write_private, write_state
from memweave.workspace.git import in_main_worktree

_KEPT = 50
_MESSAGE_CHARS = 500

_KEPT_SECONDS = 30 * 86_400  # since the session's last event
_NEW = ("", "startup")  # the sources of a start

Level = Literal["project", "global", "plugin", "if set up"]

_INPUT_SECONDS = 2.0
_INPUT_BYTES = 32 << 20
_POLL_SECONDS = 0.05


class HookFailure(NamedTuple):
    at: float
    agent: str
    workspace: str  # empty if the hook did not get that far
    message: str


def log_file() -> Path:
    from platformdirs import user_state_path

    return user_state_path("memweave", appauthor=False) / "hooks.log"


def read_faults() -> list[HookFailure]:
    """The oldest first."""
    faults = []
    with contextlib.suppress(OSError):
        for line in log_file().read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError):
                at, agent, workspace, message = json.loads(line)
                faults.append(HookFailure(float(at), str(agent), str(workspace), str(message)))
    return faults


def note_fault(agent: str, workspace: Path | None, message: str) -> None:
    """A fault that repeats is kept once, with its latest time, so that it cannot push out the others."""
    fault = HookFailure(
        time.time(), agent[:40], str(workspace or ""), redact(message[:10_000])[0][:_MESSAGE_CHARS]
    )
    faults = [*(old for old in read_faults() if old[1:] != fault[1:]), fault][-_KEPT:]
    with contextlib.suppress(OSError, StorageError):
        make_private_folder(log_file().parent)
        write_private(log_file(), "".join(f"{json.dumps(item)}\n" for item in faults).encode())


def starting_folder(agent: str, event: Event) -> Path:
    """If that was a worktree that has been removed, this is the same folder in the main one."""
    name = hashlib.sha256(ascii([agent, event.conversation]).encode()).hexdigest()[:32]
    record = log_file().parent / "sessions" / f"{name}.json"
    if event.kind == "start" and event.source in _NEW:
        _delete_old(record.parent)
    elif event.conversation:
        with contextlib.suppress(OSError, ValueError, TypeError, StopIteration):
            started = Path(next(filter(os.path.isdir, json.loads(record.read_bytes()))))
            os.utime(record)
            return started
    if not os.path.isdir(folder := Path(os.path.realpath(absolute(event.folder or "")))):
        raise StorageError(f"the agent's folder {folder} does not exist")
    with contextlib.suppress(OSError, StorageError):
        make_private_folder(log_file().parent)
        write_state(record, json.dumps([str(folder), str(in_main_worktree(folder))]).encode())
    return folder


def _delete_old(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for record in folder.iterdir():
            if time.time() - record.stat().st_mtime > _KEPT_SECONDS:
                record.unlink()


class Hook(logging.Handler):
    """It is also the handler that sends memweave's warnings to the log of faults."""

    def __init__(self, agent: str, level: Level, named: Path | None) -> None:
        super().__init__(logging.WARNING)
        self._agent, self._level, self._named = agent, level, named
        self._allowed = _INPUT_SECONDS
        self._event: Event | None = None
        self._workspace: Path | None = None
        self._context: list[str] = []
        self._notice = ""
        self._declined = self.gave_up = False

    def answer(self, given: IO[bytes]) -> str:
        """The reply, or "". If time runs out, it holds what was ready by then, and `gave_up` is set."""
        if is_on(variables().get(NO_HOOKS)):
            return ""
        log, started = logging.getLogger("memweave"), time.monotonic()
        for_this_caller(self)
        log.addHandler(self)
        worker = threading.Thread(
            target=contextvars.copy_context().run, args=[self._work, given], daemon=True
        )
        worker.start()
        while worker.is_alive() and time.monotonic() - started < self._allowed:
            worker.join(_POLL_SECONDS)
        log.removeHandler(self)
        if self._declined:
            raise DeclinedError
        self.gave_up = worker.is_alive()
        if self.gave_up:
            self._note(f"gave up after {self._allowed:g} s{'' if self._event else ' with no input'}")
        context = "\n".join(filter(None, self._context))
        reply = ADAPTERS[self._agent].reply(self._event, context, self._notice) if self._event else None
        return json.dumps(reply) if reply else ""

    def emit(self, record: logging.LogRecord) -> None:
        self._note(record.getMessage())

    def _work(self, given: IO[bytes]) -> None:
        try:
            if self._agent not in ADAPTERS:
                raise ConfigError(f"the agent must be one of {', '.join(ADAPTERS)}")
            adapter = ADAPTERS[self._agent]
            self._event = event = adapter.event(_payload(given))
            if event is None:
                return
            self._allowed = LIMITS[event.kind][1]
            folder = starting_folder(adapter.name, event)
            if place := self._place(adapter, folder):
                from memweave.agents.handlers import handle

                with asyncio.Runner(loop_factory=asyncio.SelectorEventLoop) as runner:
                    runner.run(handle(adapter, event, place, folder, self._say, self._tell))
        except DeclinedError:
            self._declined = True
        except Exception as error:
            self._note(str(error) if isinstance(error, MemWeaveError | OSError) else repr(error))

    def _say(self, context: str) -> None:
        if self.gave_up:  # in a server the work outlives its hook, and must not count this as shown
            raise TimeoutError("the answer came too late for the agent")
        self._context.append(context)

    def _tell(self, notice: str) -> None:
        self._notice = self._notice or notice
        self._note(notice)

    def _place(self, adapter: Adapter, folder: Path) -> MemoryLocation | None:
        """Where to work, or None if there is nowhere or another of our hooks does this work."""
        is_set_up = choices_at(adapter.name, folder) is not None
        if self._level == ("plugin" if is_set_up else "if set up"):
            return None
        place = locate(folder, self._named, is_global=self._level != "project")
        if place is None or (self._level != "project" and has_project_hooks(adapter, folder)):
            return None
        if caller := remote.get():
            caller.check_workspace(place.workspace)
        self._workspace = place.workspace
        return ready(place, named=self._named is not None)

    def _note(self, message: str) -> None:
        note_fault(self._agent, self._workspace, f"{self._event.name}: {message}" if self._event else message)


def has_project_hooks(adapter: Adapter, folder: Path) -> bool:
    """Whether the project's own settings have our hooks, with a program that is on this machine."""
    for file in adapter.files(project_of(folder))[:1]:
        with contextlib.suppress(OSError, ValueError, MemWeaveError):
            if file not in adapter.files(None) and f" hook {adapter.name}".encode() in file.read_bytes():
                from memweave.agents.settings_files import Registration

                lines = Registration(adapter, project_of(folder), None).hook_commands().values()
                return any(shutil.which(shlex.split(line)[0]) for line in lines)
    return False


def _payload(given: IO[bytes]) -> dict[str, object]:
    if len(data := given.read(_INPUT_BYTES + 1)) > _INPUT_BYTES:
        raise ConfigError(f"the event is larger than the limit of {_INPUT_BYTES >> 20} MiB")
    try:
        payload = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise ConfigError(f"the event is not valid JSON ({error})") from None
    if not isinstance(payload, dict):
        raise ConfigError("the event is not a JSON object")
    return payload
