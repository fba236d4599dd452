"""Make a change to several files complete, even if the process is killed between two of them."""

from __future__ import annotations

import contextlib
import json
import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from memweave.exceptions import StorageError
from memweave.workspace.folder import Workspace, file_hash
from memweave.workspace.rules import shown_path
from memweave.workspace.saving import Save, contents, save

log = logging.getLogger(__name__)


def journal_of(workspace: Workspace) -> Path:
    return workspace.state / "write.journal"


def save_together(workspace: Workspace, saves: Sequence[Save]) -> None:
    """Like `save`, but first record the whole change for `finish_interrupted`."""
    if len(saves) < 2:
        return save(saves)
    journal = journal_of(workspace)
    entries = [
        (
            shown_path(workspace.root, item.location),
            _hash(item.old),
            None if item.new is None else item.new.decode("latin-1"),
        )
        for item in saves
    ]
    save([Save(journal, contents(journal), json.dumps(entries).encode())])
    try:
        save(saves)
    except StorageError:  # `save` has undone its work
        journal.unlink()
        raise
    return journal.unlink()


def finish_interrupted(workspace: Workspace) -> None:
    """Save the files that a killed write did not get to. The caller holds the write lock."""
    journal = journal_of(workspace)
    if (recorded := contents(journal)) is None:
        return
    if not workspace.boundary.is_foreign(journal):
        with contextlib.suppress(ValueError, TypeError):  # it is not a journal
            save(list(_remaining(workspace, recorded)))
        journal.unlink()


def _remaining(workspace: Workspace, recorded: bytes) -> Iterator[Save]:
    files = [
        (workspace.locate(path), old, None if new is None else new.encode("latin-1"))
        for path, old, new in json.loads(recorded)
    ]
    # If no file was saved, the write never took effect, and its caller may well have repeated it.
    if any(contents(location) == new for location, _, new in files):
        for location, old, new in files:
            if _hash(present := contents(location)) == old:
                yield Save(location, present, new)
            elif present != new:
                log.warning("%s was edited after a write was interrupted, so it lacks that write", location)


def _hash(data: bytes | None) -> str | None:
    return None if data is None else file_hash(data)
