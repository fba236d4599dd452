"""Move to the personal folder what lies in a checkout and should not: version 1.1 put it there, or a
write from before the folder had git or a remote. The caller holds the write lock."""

from __future__ import annotations

import contextlib
import logging
import os
import re
from collections.abc import Iterator
from pathlib import Path

from memweave.core import places
from memweave.exceptions import GitError, StorageError
from memweave.text.display import count
from memweave.workspace.checkout import checkout_of
from memweave.workspace.folder import Workspace
from memweave.workspace.privacy import Privacy, is_for_owner_only
from memweave.workspace.saving import Save, close_to_others, contents, is_temporary, save
from memweave.workspace.tombstones import TOMBSTONES

log = logging.getLogger(__name__)

_CHAT = re.compile(r"\.chat(?:[. ]|_conflict)")  # also in the name of a sync tool's or an editor's copy
_MODES_CHECKED = "modes.checked"


def relocate(workspace: Workspace) -> None:
    """Files that git tracks stay. Each other is copied, synced and compared before it is deleted."""
    if workspace.boundary.personal_folder() is None or workspace.boundary.blocked(places.MEMORY):
        return
    privacy, moved = Privacy(workspace), 0
    for memory in _memory_folders(workspace):
        try:
            for file in _untracked(memory, list(_misplaced(memory, privacy))):
                _move(workspace, file, f"{places.MEMORY}/{file.relative_to(memory).as_posix()}")
                moved += 1
        except (GitError, StorageError, OSError) as error:
            log.warning("private files stay in %s until the next write: %s", memory, error)
        _remove_if_empty(memory / "chats")
    if moved:
        folder = workspace.boundary.personal_folder()
        log.warning("moved %s to %s, where git neither commits nor cleans them", count(moved, "file"), folder)


def close_private_files(workspace: Workspace) -> None:
    """Once, take other accounts' access from the private files that an earlier version or git has written."""
    if (marker := workspace.state / _MODES_CHECKED).exists():
        return
    with contextlib.suppress(OSError):
        for path, file in workspace.scan().files.items():
            if path.startswith(f"{places.MEMORY}/") and is_for_owner_only(
                path, Path(file.location).read_bytes()
            ):
                close_to_others(Path(file.location))
        marker.touch(0o600)


def _memory_folders(workspace: Workspace) -> set[Path]:
    """This workspace's memory/, and its counterparts in the linked worktrees."""
    memory = Path(os.path.realpath(workspace.config.memory_dir))
    checkout = checkout_of(memory)
    if checkout is None or not checkout.is_genuine:
        return set()
    return {memory, *(other.top / memory.relative_to(checkout.top) for other in checkout.linked())}


def _misplaced(memory: Path, privacy: Privacy) -> Iterator[Path]:
    for file in _files(memory / "chats"):
        if _CHAT.search(file.name) or is_temporary(file.name) or file == memory.parent / TOMBSTONES:
            yield file
    if privacy.keeps_out(("someone", None)):
        for file in (file for name in (*places.USER_FOLDERS, "agents") for file in _files(memory / name)):
            path = f"{places.MEMORY}/{file.relative_to(memory).as_posix()}"
            if file.suffix == ".md" and privacy.is_misplaced(path, file.read_bytes()):
                yield file


def _files(folder: Path) -> Iterator[Path]:
    """Whatever is behind a link stays where its owner has put it."""
    if os.path.isdir(folder) and os.path.realpath(folder) == str(folder):
        files = (Path(parent, name) for parent, _, names in os.walk(folder) for name in sorted(names))
        yield from (file for file in files if file.is_file() and not file.is_symlink())


def _untracked(memory: Path, files: list[Path]) -> list[Path]:
    checkout = checkout_of(memory) if files else None
    tracked = checkout.tracked(memory) if checkout else set()
    return [file for file in files if file not in tracked]


def _move(workspace: Workspace, file: Path, path: str) -> None:
    workspace.personal_folder()
    data = file.read_bytes()
    if path == TOMBSTONES:
        target = workspace.locate(places.personal_path(path))
        new = (contents(target) or b"") + data
    else:
        targets = map(workspace.locate, places.series_of(places.personal_path(path)))
        target, new = next(target for target in targets if contents(target) in (None, data)), data
    save([Save(target, contents(target), new, private=True)])
    if contents(target) != new:
        raise StorageError(f"the copy {target} differs from {file}")
    save([Save(file, data, None)])


def _remove_if_empty(chats: Path) -> None:
    """Take away the folder, if all that is left in it is our rule for git."""
    if os.path.realpath(chats) == str(chats) and list(_files(chats)) == [rule := chats / ".gitignore"]:
        with contextlib.suppress(OSError):
            if b"\n/.gitignore\n" in rule.read_bytes():
                rule.unlink()
                for folder, _, _ in os.walk(chats, topdown=False):
                    os.rmdir(folder)
