"""Make a change to several files complete, even if the process is killed between two of them."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator, Mapping
from pathlib import Path

from memweave.exceptions import StorageError
from memweave.workspace.folder import Workspace, file_hash
from memweave.workspace.privacy import is_for_owner_only
from memweave.workspace.saving import Save, contents, save

log = logging.getLogger(__name__)


def journal_of(workspace: Workspace) -> Path:
    return workspace.state / "write.journal"


def save_together(workspace: Workspace, saves: Mapping[str, Save]) -> None:
    """Like `save`, but first record the whole change for `finish_interrupted`. The keys are the paths."""
    if len(saves) < 2:
        return save(list(saves.values()))
    journal = journal_of(workspace)
    files = [
        (path, _hash(item.old), None if item.new is None else item.new.decode("latin-1"))
        for path, item in saves.items()
    ]
    recorded = json.dumps({"folder": _seal(workspace), "files": files}).encode()
    save([Save(journal, contents(journal), recorded, private=True)])
    try:
        save(list(saves.values()))
    except StorageError:  # `save` has undone its work
        journal.unlink()
        raise
    return journal.unlink()


def finish_interrupted(workspace: Workspace) -> None:
    """Save the files that a killed write did not get to. The caller holds the write lock."""
    journal = journal_of(workspace)
    if (recorded := contents(journal)) is None:
        return
    with contextlib.suppress(ValueError, TypeError, LookupError):  # it is not a journal
        if (change := json.loads(recorded))["folder"] == _seal(workspace):
            save(list(_remaining(workspace, change["files"])))
    journal.unlink()


def _seal(workspace: Workspace) -> int:
    """The state folder's inode, which a journal that comes with a clone or an archive cannot know."""
    return workspace.state.stat().st_ino


def _remaining(workspace: Workspace, recorded: list[tuple[str, str | None, str | None]]) -> Iterator[Save]:
    files = [(path, old, None if new is None else new.encode("latin-1")) for path, old, new in recorded]
    # If no file was saved, the write never took effect, and its caller may well have repeated it.
    if any(contents(workspace.locate(path)) == new for path, _, new in files):
        for path, old, new in files:
            if _hash(present := contents(location := workspace.locate(path))) == old:
                yield Save(location, present, new, is_for_owner_only(path, new or b""))
            elif present != new:
                log.warning("%s was edited after a write was interrupted, so it lacks that write", location)


def _hash(data: bytes | None) -> str | None:
    return None if data is None else file_hash(data)
