"""Distil finished conversations while the agent's MCP server runs, perhaps by asking the agent itself."""

from __future__ import annotations

import asyncio
import contextlib
import ctypes
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from memweave.agents.adapters.base import NO_HOOKS, NO_TOOLS, Adapter
from memweave.agents.hook import note_fault
from memweave.api.memweave import MemWeave
from memweave.config import DEFAULT_DISTILLED
from memweave.core.concurrency import file_lock, to_thread_whole
from memweave.core.switches import is_on
from memweave.core.system import find_program
from memweave.exceptions import IndexUnavailableError, LanguageModelError, MemWeaveError
from memweave.workspace.session_state import sessions_of
from memweave.workspace.workspace import Workspace

_PAUSE_SECONDS = 60
_RECENT_SECONDS = 7 * 86_400  # turning this on must not bill for months of old conversations
_POLL_SECONDS = 0.1
_SET_DEATH_SIGNAL = 1  # PR_SET_PDEATHSIG


class AgentModel:
    """A `LanguageModel` that asks a coding agent in its non-interactive mode, with the user's own login."""

    def __init__(self, adapter: Adapter, timeout: float) -> None:
        self._adapter, self._timeout = adapter, timeout

    async def complete(self, messages: list[dict[str, str]], *, tool: dict[str, Any] | None = None) -> str:
        prompt = "\n\nThe user message:\n".join(message["content"] for message in messages)
        stop = threading.Event()
        return await to_thread_whole(lambda: self._ask(prompt, stop), stop)

    def _ask(self, prompt: str, stop: threading.Event) -> str:
        shot, title = self._adapter.one_shot(prompt), self._adapter.title
        if not (program := find_program(shot.command[0])):
            raise LanguageModelError(f"{title} cannot distil: {shot.command[0]} is not on PATH")
        with tempfile.TemporaryDirectory(prefix="memweave-") as scratch:
            folder, given, out, errors = (Path(scratch, name) for name in ("work", "in", "out", "errors"))
            folder.mkdir()
            for file, text in {
                given: shot.given,
                **{folder / name: text for name, text in shot.files.items()},
            }.items():
                file.parent.mkdir(exist_ok=True)
                file.write_text(text, "utf-8", "replace")
            with given.open("rb") as stdin, out.open("wb") as stdout, errors.open("wb") as stderr:
                process = subprocess.Popen(
                    [program, *shot.command[1:]],
                    cwd=folder,
                    env={**os.environ, **shot.variables, NO_HOOKS: "1", NO_TOOLS: "1"},
                    stdin=stdin,
                    stdout=stdout,
                    stderr=stderr,
                    preexec_fn=_ending_with_us(),
                )
            if not self._wait(process, stop):
                raise LanguageModelError(f"{title} did not answer in {self._timeout:g} s (llm.timeout)")
            answer, complaint = (file.read_text("utf-8", "replace") for file in (out, errors))
        if process.returncode:
            said = " ".join((complaint or answer).split())[-300:]
            raise LanguageModelError(f"{title} ended with status {process.returncode}: {said}")
        return answer

    def _wait(self, process: subprocess.Popen[bytes], stop: threading.Event) -> bool:
        deadline = time.monotonic() + self._timeout
        while process.poll() is None:
            if stop.wait(_POLL_SECONDS) or time.monotonic() > deadline:
                process.terminate()
                with contextlib.suppress(subprocess.TimeoutExpired):
                    process.wait(2)
                process.kill()
                process.wait()
                return False
        return True


async def keep_distilling(memory: MemWeave, author: str, model: AgentModel | None) -> None:
    """Run until cancelled or until the model fails. An agent's last hook has too little time for this."""
    if is_on(os.environ.get(NO_HOOKS)):
        return
    workspace = await asyncio.to_thread(Workspace, memory.config)
    tried: set[tuple[str, float]] = set()
    try:
        while True:
            folder = await asyncio.to_thread(workspace.state_folder)
            due = await asyncio.to_thread(_finished, workspace, author) - tried
            with contextlib.suppress(IndexUnavailableError):  # another server is at it
                async with file_lock(folder / "distill.lock", 0):
                    if due:
                        done = await memory.distill(
                            [name for name, _ in due], language_model=model, all_scopes=True
                        )
                        tried |= due if done.conversations < DEFAULT_DISTILLED or done.failures else set()
                        for failure in done.failures:
                            note_fault(author, workspace.root, f"distilling: {failure}")
            await asyncio.sleep(_PAUSE_SECONDS)
    except MemWeaveError as error:
        note_fault(author, workspace.root, f"distilling: {error}")


def _finished(workspace: Workspace, agent: str) -> set[tuple[str, float]]:
    """Only this agent's own conversations, so that none goes to a provider that has not seen it."""
    own = (talk for talk in sessions_of(workspace) if talk.agent == agent and talk.is_finished)
    return {(talk.id, talk.saved) for talk in own if time.time() - talk.saved < _RECENT_SECONDS}


def _ending_with_us() -> Callable[[], object] | None:
    """On Linux, have the system end the child even if this process is killed."""
    if sys.platform != "linux":
        return None
    prctl = ctypes.CDLL(None).prctl
    return lambda: prctl(_SET_DEATH_SIGNAL, int(signal.SIGTERM))
