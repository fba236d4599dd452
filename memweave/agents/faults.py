"""A small log of what went wrong in hooks, which cannot print errors. `mem doctor` shows it."""

from __future__ import annotations

import contextlib
import json
import os
import time
from pathlib import Path
from typing import NamedTuple

from memweave.text.redaction import redact
from memweave.workspace.saving import make_private_folder

_KEPT = 50
_MESSAGE_CHARS = 500


class Fault(NamedTuple):
    at: float
    agent: str
    workspace: str  # empty if the hook did not get that far
    message: str


def log_file() -> Path:
    from platformdirs import user_state_path

    return user_state_path("memweave", appauthor=False) / "hooks.log"


def read_faults() -> list[Fault]:
    """The oldest first."""
    faults = []
    with contextlib.suppress(OSError):
        for line in log_file().read_bytes().splitlines():
            with contextlib.suppress(ValueError, TypeError):
                at, agent, workspace, message = json.loads(line)
                faults.append(Fault(float(at), str(agent), str(workspace), str(message)))
    return faults


def note_fault(agent: str, workspace: Path | None, message: str) -> None:
    """A fault that repeats is kept once, with its latest time, so that it cannot push out the others."""
    fault = Fault(time.time(), agent[:40], str(workspace or ""), redact(message[:10_000])[0][:_MESSAGE_CHARS])
    faults = [*(old for old in read_faults() if old[1:] != fault[1:]), fault][-_KEPT:]
    with contextlib.suppress(OSError):
        file = log_file()
        draft = make_private_folder(file.parent) / f"{file.stem}.{os.getpid()}"
        draft.touch(0o600)
        draft.write_text("".join(f"{json.dumps(item)}\n" for item in faults), "ascii")
        draft.replace(file)
