"""One run of `mem hook`. Whatever happens, it ends in time and prints nothing but a valid reply."""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import json
import logging
import threading
import time
from pathlib import Path
from typing import IO, Literal

from memweave.agents.adapter import LIMITS, NO_HOOKS, Adapter, Event
from memweave.agents.adapters import ADAPTERS
from memweave.agents.faults import note_fault
from memweave.agents.locating import Enrolment, Place, locate, project_of, ready
from memweave.agents.session_folders import starting_folder
from memweave.core.caller import DeclinedError, for_this_caller, remote, variables
from memweave.exceptions import ConfigError, MemWeaveError

Level = Literal["project", "global", "plugin"]

_INPUT_SECONDS = 2.0
_INPUT_BYTES = 32 << 20
_POLL_SECONDS = 0.05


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
        if variables().get(NO_HOOKS):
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
                from memweave.agents.handling import handle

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

    def _place(self, adapter: Adapter, folder: Path) -> Place | None:
        """Where to work, or None if there is nowhere or another of our hooks does this work."""
        place = locate(folder, self._named, is_global=self._level != "project")
        if place is None or (self._level != "project" and has_project_hooks(adapter, place, folder)):
            return None
        if self._level == "plugin" and (enrolled := Enrolment.of(None)) and adapter.name in enrolled.agents:
            return None
        if caller := remote.get():
            caller.check_workspace(place.workspace)
        self._workspace = place.workspace
        return ready(place, named=self._named is not None)

    def _note(self, message: str) -> None:
        note_fault(self._agent, self._workspace, f"{self._event.name}: {message}" if self._event else message)


def has_project_hooks(adapter: Adapter, place: Place, folder: Path) -> bool:
    """A worktree or a nested repository shares its project's setup, but may lack the agent's file."""
    if place.enrolment and adapter.name in place.enrolment.agents:
        with contextlib.suppress(OSError):
            return f" hook {adapter.name}".encode() in adapter.files(project_of(folder))[0].read_bytes()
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
