"""The folder in which each session started. It stays with that project, wherever the agent goes."""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
import time
from pathlib import Path

from memweave.agents.adapter import Event
from memweave.agents.faults import log_file
from memweave.core.caller import absolute
from memweave.exceptions import StorageError
from memweave.workspace.checkout import in_main_worktree
from memweave.workspace.saving import make_private_folder
from memweave.workspace.user_records import save_record

_KEPT_SECONDS = 30 * 86_400  # since the session's last event
_NEW = ("", "startup")  # the sources of a start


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
        save_record(record, [str(folder), str(in_main_worktree(folder))])
    return folder


def _delete_old(folder: Path) -> None:
    with contextlib.suppress(OSError):
        for record in folder.iterdir():
            if time.time() - record.stat().st_mtime > _KEPT_SECONDS:
                record.unlink()
