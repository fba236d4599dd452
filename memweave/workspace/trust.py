"""The trust boundary, and the user's own records of what they have allowed and set up.

A workspace may arrive with a clone, an archive or a sync tool, and nothing tells it from the user's own. So
its links and settings lead outside only once the user has allowed that with `mem trust`.

A record about a folder in git goes by a random id in the git directory. So it holds for all worktrees and
after a rename, and a new repository at an old path inherits nothing.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import os
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from memweave.core.paths import PERSONAL, is_personal
from memweave.exceptions import StorageError, UntrustedError
from memweave.text.display import one_line
from memweave.workspace.atomic import Save, make_private_folder, save, write_private
from memweave.workspace.git import Checkout, checkout_of

_ID = ".id"
_PLAIN_NAME = re.compile(r"(?!\.git$)\.?\w[\w.]*")

_RECORDS = "trusted"
_MOST_NAMED = 5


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
    write_private(file, None if value is None else json.dumps(value, indent=2).encode())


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


class Boundary:
    """A request is an outside path with its links resolved, or a setting written as `name = value`."""

    def __init__(self, root: str | Path, *, trust_all: bool = False, named: Iterable[str] = ()) -> None:
        """`named` are paths that were given or allowed already, so the links on their way are no news."""
        self.root, self._trust_all, self._named = Path(os.path.realpath(root)), trust_all, named

    def checkout(self) -> tuple[Checkout, Path] | None:
        """The git checkout of the workspace, or else of a linked memory/, and that folder itself."""
        if checkout := checkout_of(self.root):
            return checkout, self.root
        memory = Path(os.path.realpath(self.root / "memory"))
        checkout = checkout_of(memory) if os.path.isdir(memory) and not self.blocked("memory") else None
        return (checkout, memory) if checkout else None

    def personal_folder(self) -> Path | None:
        """The folder that paths under `PERSONAL` stand for. A workspace without git has none."""
        found = self.checkout()
        return found[0].personal_folder(found[1]) if found else None

    def location(self, path: str | Path) -> Path:
        """Where a workspace's path is on the disk, whether or not it may be used."""
        folder = self.personal_folder() if is_personal(str(path)) else None
        return folder / Path(path).relative_to(PERSONAL) if folder else self.root / path

    def blocked(self, path: str | Path, *, listed: bool = False) -> str | None:
        """Return where `path` leads if that needs trust, or None if it may be read and written.

        `listed` says that a file of the workspace names the path, and not the user.
        """
        is_plain = os.name == "posix" and isinstance(path, str) and _PLAIN_NAME.fullmatch(path)
        if is_plain and not os.path.islink(f"{self.root}/{path}"):
            return None  # every search asks about several of these
        location = self.root / os.path.expanduser(path) if listed else self.location(path)
        target = Path(os.path.realpath(location))
        if target.is_relative_to(self.root) and ".git" not in target.relative_to(self.root).parts:
            return None
        if is_personal(str(path)) and not listed:
            found = self.checkout()
            is_own = found and found[0].is_genuine and target.is_relative_to(found[0].common / "memweave")
            return None if is_own else self.withheld(str(target))
        links = (link for link in _links_along(location, set()) if self._needs_trust(link, target))
        return self.withheld(str(target)) if listed or any(links) else None

    def withheld(self, request: str) -> str | None:
        """Return `request` unless it is trusted."""
        if self._trust_all:
            return None
        allowed = self.allowed()
        inside = os.path.isabs(request) and any(Path(request).is_relative_to(known) for known in allowed)
        return None if inside or request in allowed else request

    def checked(self, path: str | Path) -> Path:
        """Return the location of `path`, or raise UntrustedError."""
        if target := self.blocked(path):
            raise UntrustedError(f"{path} was left alone: {self.advice([target])}")
        return self.location(path)

    def contents(self, name: str) -> bytes | None:
        """Read a settings file of the workspace. One that is missing or blocked counts as absent."""
        usable = os.path.isfile(f"{self.root}/{name}") and not self.blocked(name)
        return (self.root / name).read_bytes() if usable else None

    def advice(self, requests: Iterable[str]) -> str:
        listed = sorted(requests)
        more = f" and {len(listed) - _MOST_NAMED:,} more" if len(listed) > _MOST_NAMED else ""
        return one_line(
            f"this workspace asks to use {', '.join(listed[:_MOST_NAMED])}{more}, outside its own "
            f"folder; to allow that, run `mem trust` in {self.root}"
        )

    def allowed(self) -> list[str]:
        """What the user has trusted. A damaged record trusts nothing."""
        listed = self._record().get("allowed")
        return [item for item in listed if item and isinstance(item, str)] if isinstance(listed, list) else []

    @property
    def is_trusted(self) -> bool:
        """Whether the user has run `mem trust` here, even if there was nothing to allow."""
        return "workspace" in self._record()

    def trust(self, requests: Iterable[str] | None) -> None:
        """Replace what the user has trusted with `requests`. None takes all trust back."""
        trusted = (
            None if requests is None else {"workspace": str(self.root), "allowed": sorted(set(requests))}
        )
        save_record_about(_RECORDS, self.root, trusted)

    def _record(self) -> dict[str, Any]:
        with contextlib.suppress(OSError, ValueError, TypeError):
            return dict(json.loads(record_about(_RECORDS, self.root).read_bytes()))
        return {}

    def _needs_trust(self, link: Path, target: Path) -> bool:
        if link.is_relative_to(self.root):
            return True
        if link in self._named_links:
            return False
        # A link within some other repository, such as the user's notes, is not this workspace's doing.
        home = checkout_of(link.parent)
        return not (home and target.is_relative_to(home.top) and not self.root.is_relative_to(home.top))

    @functools.cached_property
    def _named_links(self) -> set[Path]:
        places = (self.root / os.path.expanduser(path) for path in self._named)
        return {link for place in places for link in _links_along(place, set())}


def _links_along(location: Path, seen: set[Path]) -> Iterator[Path]:
    """Yield each link that the system follows to reach `location`."""
    current = Path(location.anchor)
    for name in location.parts[1:]:
        current = current.parent if name == ".." else current / name
        if os.path.islink(current):
            if current not in seen:
                seen.add(current)
                yield current
                yield from _links_along(current.parent / os.readlink(current), seen)
            current = Path(os.path.realpath(current))
