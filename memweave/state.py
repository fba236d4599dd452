"""The folder that holds the index and the locks."""

from __future__ import annotations

from pathlib import Path

from memweave.config import STATE_FOLDER
from memweave.exceptions import StorageError


def make_state_folder(folder: Path) -> Path:
    """A folder of our own name keeps itself out of git."""
    ignore_file = folder / ".gitignore"
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if folder.name == STATE_FOLDER and not ignore_file.exists():
            ignore_file.write_text("*\n", encoding="utf-8")
    except OSError as error:
        cause = "a file is in the way" if isinstance(error, FileExistsError) else error.strerror
        raise StorageError(f"cannot create {folder}: {cause}") from error
    return folder
