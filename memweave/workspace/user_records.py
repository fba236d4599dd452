"""What the user has decided about a folder. It is kept in their configuration, where no clone can put it.

A record about a folder in git goes by a random id in the git directory. So it holds for all worktrees and
after a rename, and a new repository at an old path inherits nothing.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path

from memweave.exceptions import StorageError
from memweave.workspace.checkout import checkout_of
from memweave.workspace.saving import Save, contents, make_private_folder, save

_ID = ".id"


def user_record(kind: str, about: Path | str) -> Path:
    from platformdirs import user_config_path

    name = hashlib.sha256(os.fsencode(about)).hexdigest()[:32]
    return user_config_path("memweave", appauthor=False) / kind / f"{name}.json"


def record_about(kind: str, folder: Path) -> Path:
    """The file of the record about `folder`. One by its path stands in until it is saved again."""
    by_id = user_record(kind, _identity(folder, None))
    return by_id if by_id.exists() else user_record(kind, folder)


def save_record_about(kind: str, folder: Path, value: object) -> None:
    """Write the record about `folder`, or delete it if `value` is None."""
    file = user_record(kind, _identity(folder, None if value is None else lambda: os.urandom(16).hex()))
    save_record(file, value)
    if file != (by_path := user_record(kind, folder)):
        save_record(by_path, None)


def save_record(file: Path, value: object) -> None:
    """Write a record as JSON, or delete it if `value` is None."""
    try:
        old = contents(file)
    except OSError as error:
        raise StorageError(f"cannot read {file}: {error.strerror}") from error
    if old != (new := None if value is None else json.dumps(value, indent=2).encode()):
        save([Save(file, old, new, private=True)])


def repository_value(folder: Path, name: str, make: Callable[[], str] | None) -> str | None:
    """A value that is kept in the git directory of `folder`. If there is none yet, `make` gives it."""
    if (checkout := checkout_of(folder)) is None or not checkout.is_genuine:
        return None
    file = checkout.personal_folder(checkout.top) / name
    if os.path.realpath(file) != str(file):  # behind a link
        return None
    if make and not file.exists():
        with contextlib.suppress(OSError, StorageError):  # it is read-only, or another process was first
            make_private_folder(file.parent)
            save([Save(file, None, os.fsencode(make()), private=True)])
    with contextlib.suppress(OSError):
        return os.fsdecode(file.read_bytes()).strip() or None
    return None


def _identity(folder: Path, make: Callable[[], str] | None) -> str:
    checkout, name = checkout_of(folder), repository_value(folder, _ID, make)
    return f"git:{name}:{folder.relative_to(checkout.top)}" if checkout and name else str(folder)
