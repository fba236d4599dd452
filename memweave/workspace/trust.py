"""The trust boundary: the one place that decides whether a path outside the workspace may be used.

A workspace may arrive with `git clone`. Its tracked links and settings lead outside only once the user has
allowed that with `mem trust`. Links and settings that the user made are followed as they are,
except by hooks: those run unasked, and a folder can also arrive without git.
"""

from __future__ import annotations

import contextlib
import hashlib
import json
import os
from collections.abc import Iterable, Iterator
from pathlib import Path

from memweave.exceptions import StorageError, UntrustedError
from memweave.text.display import one_line
from memweave.workspace.tracking import came_with_clone, repository_of

_MOST_NAMED = 5


class Boundary:
    """A request is an outside path with its links resolved, or a setting written as `name = value`."""

    def __init__(self, root: str | Path, *, trust_all: bool = False, strict: bool = False) -> None:
        self.root, self._trust_all, self.strict = Path(os.path.realpath(root)), trust_all, strict
        self._verdicts: dict[tuple[Path, int], bool] = {}

    def blocked(self, path: str | Path, named_in: Path | None = None) -> str | None:
        """Return where `path` leads if that needs trust, or None if it may be read and written.

        `named_in` is the file that lists the path, if the user did not name it directly.
        """
        location = self.root / os.path.expanduser(path) if named_in else self.root / path
        target = Path(os.path.realpath(location))
        if target.is_relative_to(self.root) and ".git" not in target.relative_to(self.root).parts:
            return None
        causes = [link for link in _links_along(location, set()) if not self._stays_home(link, target)]
        causes += [named_in, Path(os.path.realpath(named_in))] if named_in else []
        return self.withheld(str(target), *causes)

    def withheld(self, request: str, *causes: Path) -> str | None:
        """Return `request` if one of the files that cause it came with a clone, and it is not trusted."""
        if self._trust_all or not any(map(self.needs_trust, causes)):
            return None
        allowed = self.allowed()
        inside = os.path.isabs(request) and any(Path(request).is_relative_to(known) for known in allowed)
        return None if inside or request in allowed else request

    def checked(self, path: str | Path) -> Path:
        """Return the location of `path`, or raise UntrustedError."""
        if target := self.blocked(path):
            raise UntrustedError(f"{path} was left alone: {self.advice([target])}")
        return self.root / path

    def contents(self, name: str) -> bytes | None:
        """Read a settings file of the workspace. One that is missing or blocked counts as absent."""
        usable = os.path.isfile(self.root / name) and not self.blocked(name)
        return (self.root / name).read_bytes() if usable else None

    def needs_trust(self, file: Path) -> bool:
        """Whether this link or settings file may lead outside only after `mem trust`."""
        return self.strict or self.is_foreign(file)

    def is_foreign(self, file: Path) -> bool:
        """Whether this file came with a clone. For a link, that is about the link and not its target."""
        try:
            place = Path(os.path.realpath(file.parent), file.name)
            version = place, place.lstat().st_ctime_ns  # a `git pull` may replace the file
        except OSError:
            return False
        if version not in self._verdicts:
            self._verdicts[version] = came_with_clone(place)
        return self._verdicts[version]

    def advice(self, requests: Iterable[str]) -> str:
        listed = sorted(requests)
        more = f" and {len(listed) - _MOST_NAMED:,} more" if len(listed) > _MOST_NAMED else ""
        kind = "workspace" if self.strict else "cloned workspace"
        return one_line(
            f"this {kind} asks to use {', '.join(listed[:_MOST_NAMED])}{more}, outside its own "
            f"folder; to allow that, run `mem trust` in {self.root}"
        )

    def allowed(self) -> list[str]:
        """What the user has trusted. A damaged record trusts nothing."""
        with contextlib.suppress(OSError, ValueError, LookupError, TypeError):
            return [request for request in json.loads(self._record().read_bytes())["allowed"] if request]
        return []

    @property
    def is_trusted(self) -> bool:
        """Whether the user has run `mem trust` here, even if there was nothing to allow."""
        return self._record().is_file()

    def allow(self, requests: Iterable[str] | None) -> None:
        """Replace what the user has trusted with `requests`. None takes all trust back."""
        trusted = (
            None if requests is None else {"workspace": str(self.root), "allowed": sorted(set(requests))}
        )
        save_record(self._record(), trusted)

    def _record(self) -> Path:
        return user_record("trusted", self.root)

    def _stays_home(self, link: Path, target: Path) -> bool:
        """A link within some other repository, such as the user's notes, is not this workspace's doing."""
        home = repository_of(link)
        return bool(home and target.is_relative_to(home) and not self.root.is_relative_to(home))


def user_record(kind: str, about: Path | str) -> Path:
    """A file in the user's own configuration folder, where no clone can put one."""
    from platformdirs import user_config_path

    name = hashlib.sha256(os.fsencode(about)).hexdigest()[:32]
    return user_config_path("memweave", appauthor=False) / kind / f"{name}.json"


def save_record(file: Path, value: object) -> None:
    """Write a record as JSON, or delete it if `value` is None."""
    from memweave.workspace.saving import Save, contents, save

    try:
        old = contents(file)
    except OSError as error:
        raise StorageError(f"cannot read {file}: {error.strerror}") from error
    if old != (new := None if value is None else json.dumps(value, indent=2).encode()):
        save([Save(file, old, new)])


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
