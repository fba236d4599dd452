"""The workspace: scan it, and read and parse its files."""

from __future__ import annotations

import contextlib
import datetime as dt
import functools
import hashlib
import json
import logging
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from memweave.config import STATE_FOLDER, MemoryConfig
from memweave.core.filters import Filters
from memweave.core.paths import MEMORY, PERSONAL, is_personal, usual_path
from memweave.core.request_context import absolute
from memweave.core.validation import MAX_FILE_BYTES, whole_number
from memweave.exceptions import ConfigError, GitError, StorageError
from memweave.text.display import storable
from memweave.text.encoding import NotTextError, decode, split_lines
from memweave.types import Excerpt
from memweave.workspace.atomic import make_private_folder
from memweave.workspace.discovery import (
    IGNORE_FILE,
    FoundFile,
    Scan,
    boundary_of,
    day_formats,
    is_markdown,
    is_whole_tree,
    membership,
    scan,
    shown_path,
)
from memweave.workspace.git import checkout_of, tracked
from memweave.workspace.state_dir import choose_state_folder, make_state_folder
from memweave.workspace.trust import record_about, save_record_about

if TYPE_CHECKING:
    from memweave.markdown.note import Note, Part
    from memweave.markdown.partial_parse import Folded

log = logging.getLogger(__name__)

_INDEX_SETTINGS = ("backend = ", "workspace_id = ")
_OWN_PATHS = "extra_paths"
_PERSONAL_NAME = "personal.name"
_NOTES_KEPT = 4  # a write reads its file before, after, and for the index


class FoldedEdit(NamedTuple):
    """A write to a long file, from which the index can tell what has changed without parsing the rest."""

    old_hash: str
    new_hash: str
    before: Folded
    data: bytes  # `before.data` after the edit


class Workspace:
    """Every method blocks on the disk; async callers run them in a thread."""

    def __init__(self, config: MemoryConfig) -> None:
        self.config = config
        self.root = Path(config.workspace_dir).absolute()
        self.boundary = boundary_of(config)
        self.state = choose_state_folder(self.root)
        self.index_file = absolute(config.db_path or self.state / config.resolved_db_path.name)
        self.last_scan: Scan | None = None
        self.last_edits: dict[str, FoldedEdit] = {}
        self.untrusted: set[str] = set()  # the requests that have been refused so far
        self.is_partial = False  # a sparse checkout left out notes at the last scan
        self.day_formats = day_formats(self.boundary)  # as of the last scan
        self._notes = functools.lru_cache(_NOTES_KEPT)(self._read_note)

    def create(self) -> None:
        if os.path.lexists(self.root) and not os.path.isdir(self.root):
            raise StorageError(f"the workspace {self.root} is not a folder")
        for folder in (self.root, self.index_file.parent.parent):
            try:
                folder.mkdir(parents=True, exist_ok=True)
            except OSError as error:
                raise StorageError(f"cannot create the workspace {folder}: {error.strerror}") from error
        with contextlib.suppress(OSError, StorageError):
            self._follow_rename()

    def _follow_rename(self) -> None:
        """A workspace in a subfolder of a repository has its personal folder by that subfolder's name."""
        name, found = os.fsdecode((self.state / _PERSONAL_NAME).read_bytes()), self.boundary.checkout()
        if found and not (folder := self.locate(PERSONAL)).exists():
            for orphan in (orphan for orphan in found[0].orphans() if orphan.name == name):
                orphan.rename(folder)
                (self.state / _PERSONAL_NAME).write_bytes(os.fsencode(folder.name))

    def state_folder(self) -> Path:
        if os.path.islink(self.state):
            raise StorageError(f"{self.state} has become a link, which is not followed; delete it")
        return make_state_folder(self.state)

    def personal_folder(self) -> Path | None:
        """Create the personal folder, if the workspace is in git. Raises StorageError if it cannot."""
        if (found := self.boundary.checkout()) is None:
            return None
        folder = self.locate(PERSONAL)
        try:
            make_private_folder(found[0].personal_folder(found[0].top))
            if found[1] != found[0].top and not folder.exists():
                (self.state_folder() / _PERSONAL_NAME).write_bytes(os.fsencode(folder.name))
            return make_private_folder(folder)
        except OSError as error:
            raise StorageError(f"cannot create {folder}: {error.strerror}; nothing was changed") from error

    def locate(self, path: str) -> Path:
        """Return where a memory file is. Raises StorageError if it may not be read or written."""
        # A path from a forged index ends here.
        if os.path.isabs(shown := shown_path(self.root, self.root / path)):
            listed = (*self.config.extra_paths, *self.config.bootstrap_files, *self._added_paths())
            if not any(Path(shown).is_relative_to(shown_path(self.root, base)) for base in listed):
                raise StorageError(f"{path} is outside the workspace {self.root}")
        location = self.boundary.checked(path)
        return location if is_personal(path) else self.root / path

    def read_file(self, path: str) -> bytes:
        """Read a file that a scan did not just find. Raises FileNotFoundError if there is none."""
        return read_bytes(path, str(self.locate(path)))

    def note(self, path: str, data: bytes) -> Note:
        """Parse a file. The result is cached, so callers must not change it."""
        return self._notes(path, data, self.day_formats)

    def readable_notes(self, paths: Iterable[str]) -> list[Note]:
        """Read and parse these files, leaving out those that are gone or cannot be read."""
        notes = []
        for path in paths:
            with contextlib.suppress(FileNotFoundError, StorageError):
                notes.append(self.note(path, self.read_file(path)))
        return notes

    def _read_note(self, path: str, data: bytes, formats: tuple[str, ...]) -> Note:
        return parse_file(path, data, self.config.zone(), formats)

    def writable_path(self, location: str | Path) -> str:
        """Validate a file that a caller wants to write to: it must be one that search would find."""
        if not isinstance(location, str | Path) or storable(str(location)) != str(location):
            raise ConfigError(f"file must be a path, not {location!r}")
        path = shown_path(self.root, location)
        real = Path(os.path.realpath(self.root / usual_path(path)))
        if not any(
            real.is_relative_to(os.path.realpath(base)) for base in (self.root, self.config.memory_dir)
        ):
            raise ConfigError(f"{location} is outside the workspace {self.root}")
        if not membership(self.config)(path):
            raise ConfigError(
                f"a search would not find {path}; name a .md file under memory/ that {IGNORE_FILE} does "
                f"not exclude"
            )
        return path

    def scan(self) -> Scan:
        """Find the memory files, and warn once about those that need trust."""
        found = self._scan()
        if found.untrusted - self.untrusted:
            log.warning("%s", self.boundary.advice(found.untrusted))
        with contextlib.suppress(GitError):
            was_partial, self.is_partial = self.is_partial, bool(self.left_out())
            if self.is_partial and not was_partial:
                log.warning("this sparse checkout leaves out notes, which are not searched")
        self.last_scan, self.untrusted = found, found.untrusted
        self.day_formats = day_formats(self.boundary)
        return found

    def requests(self) -> set[str]:
        """What this workspace asks to use outside its folder, and is not yet trusted with."""
        personal = self.boundary.blocked(PERSONAL) if self.boundary.personal_folder() else None
        return self._scan().untrusted | ({personal} if personal else set())

    def unseen(self) -> set[str]:
        """Those of the requests that hide a part of the workspace's own memory, and not a listed path."""
        settings = {request for request in self.config._withheld if request.startswith(_INDEX_SETTINGS)}
        return scan(self.config, self.boundary).untrusted | settings

    def ignored_files(self) -> list[str]:
        """The files that would be memory but for the ignore file."""
        every = self._scan(ignoring=False).files if self.boundary.contents(IGNORE_FILE) else {}
        return sorted(every.keys() - self._scan().files.keys()) if every else []

    def _scan(self, *, ignoring: bool = True) -> Scan:
        refused = set(self.config._withheld)
        found = scan(self.config, self.boundary, self._added_paths(refused), ignoring=ignoring)
        found.untrusted |= refused
        return found

    def scan_unwatched(self) -> dict[str, FoundFile]:
        """The files that a watch of the main folder misses: those outside it, and those behind links."""
        links = self.last_scan.links if self.last_scan else []
        return scan(self.config, self.boundary, [*links, *self._added_paths()], main_folder=False).files

    def read(self, location: str | Path) -> tuple[str, bytes] | None:
        """A memory file's path and bytes. No other file is ever read."""
        found = self._find(shown_path(self.root, location), self.scan())
        try:
            return (found[0], read_bytes(found[0], found[1].location)) if found else None
        except FileNotFoundError:
            return None

    def left_out(self) -> set[str]:
        """The memory files that git tracks, but a sparse checkout does not have on the disk."""
        found = self.boundary.checkout()
        if found is None or not found[0].is_sparse:
            return set()
        checkout, folder = found
        prefix = "" if folder == self.boundary.root else f"{MEMORY}/"
        narrowest = folder if prefix or is_whole_tree(self.config) else folder / MEMORY
        files = (file for file in checkout.skipped(narrowest) if is_markdown(file.name) and not file.exists())
        paths = (prefix + file.relative_to(folder).as_posix() for file in files)
        return set(filter(membership(self.config), paths))

    def last_arrival(self) -> str:
        """As for a `Checkout`. The folder memory/ may be in a repository of its own."""
        folders = (Path(os.path.realpath(folder)) for folder in (self.root, self.config.memory_dir))
        arrivals = "".join(found.last_arrival for found in dict.fromkeys(map(checkout_of, folders)) if found)
        return arrivals and file_hash(os.fsencode(arrivals))

    def tracked_state(self) -> list[str]:
        """The files of the index that git tracks."""
        places = {self.root / STATE_FOLDER, self.index_file}
        files = (file for place in places if place.is_relative_to(self.root) for file in tracked(place))
        return sorted({shown_path(self.root, file) for file in files})

    def _find(self, path: str, among: Scan) -> tuple[str, FoundFile] | None:
        if path in among.files:
            return path, among.files[path]
        try:
            inode = os.stat(self.root / path).st_ino
            twins = (item for item in among.files.items() if item[1].inode in (inode, 0))
            return next(
                (twin for twin in twins if os.path.samefile(twin[1].location, self.root / path)), None
            )
        except (OSError, ValueError):
            return None

    @functools.cached_property
    def _own_paths(self) -> list[str]:
        """The extra paths in the user's own configuration, to which version 1's list of added files moves."""
        file, stored = record_about(_OWN_PATHS, self.boundary.root), Path(f"{self.index_file}.added")
        paths: list[str] = []
        with contextlib.suppress(OSError, ValueError, TypeError):
            paths += map(str, json.loads(file.read_bytes()))
        with contextlib.suppress(OSError, StorageError):  # then it stays where it is
            for line in stored.read_bytes().splitlines():
                with contextlib.suppress(ValueError):  # torn by a crash
                    paths.append(str(json.loads(line)))
            save_record_about(_OWN_PATHS, self.boundary.root, sorted(set(paths)))
            stored.unlink()
            file = record_about(_OWN_PATHS, self.boundary.root)
            log.warning("the list of files that were given to `mem add` has moved to %s", file)
        return [path for path in paths if "\0" not in path]

    def _added_paths(self, refused: set[str] | None = None) -> list[str]:
        blocked = {path: self.boundary.blocked(path, listed=True) for path in self._own_paths}
        if refused is not None:
            refused.update(filter(None, blocked.values()))
        return [path for path, request in blocked.items() if not request]


def parse_file(path: str, data: bytes, zone: dt.tzinfo | None, formats: tuple[str, ...]) -> Note:
    from memweave.markdown.note import read_note

    warnings: list[str] = []
    note = read_note(path, read_text(path, data, warnings.append), zone, formats)
    note.warnings += warnings
    return note


def read_bytes(path: str, location: str) -> bytes:
    """Raises FileNotFoundError for a file that has just gone, and StorageError for any other fault."""
    try:
        with open(location, "rb") as file:
            if os.fstat(file.fileno()).st_size > MAX_FILE_BYTES:
                raise StorageError(f"{path}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB")
            return file.read()
    except FileNotFoundError:
        raise
    except OSError as error:
        raise StorageError(f"{path}: cannot be read ({error.strerror})") from error


def read_text(path: str, data: bytes, warn: Callable[[str], object] = lambda warning: None) -> str:
    """Decode a file. If it is not Unicode, `warn` is told which encoding was taken."""
    try:
        decoded = decode(data)
    except NotTextError as error:
        raise StorageError(f"{path}: {error}") from error
    if decoded.warning:
        warn(f"{path}: {decoded.warning}")
    return decoded.text


def file_hash(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def excerpt(
    workspace: Workspace, location: str | Path, first: int | None, last: int | None, filters: Filters
) -> Excerpt:
    # A private file gets the same answer as a missing one.
    absent = StorageError(f"{location} is not a memory file of {workspace.root} that this scope may read")
    if (found := workspace.read(location)) is None:
        raise absent
    path, data = found
    lines = split_lines(read_text(path, data))
    shown = _visible(workspace.note(path, data), len(lines), filters)
    if lines and not any(shown):
        raise absent
    if first is not None:
        whole_number("the first line", first, 1)
        if first > len(lines):
            raise ConfigError(f"{path} has no line {first}; its last is {len(lines)}")
    first = first or 1
    if last is not None:
        whole_number("the last line", last, first)
    wanted = range(first - 1, min(last or len(lines), len(lines)))
    text = "\n".join(lines[number] if shown[number] else "" for number in wanted)
    return Excerpt(path, first, wanted.stop, text, sum(not shown[number] for number in wanted))


def _visible(note: Note, length: int, filters: Filters) -> list[bool]:
    if filters.all_scopes:
        return [True] * length
    if note.parts and all(_is_another_projects(part, filters) for part in note.parts):
        return [False] * length
    shown = [not note.hidden and filters.sees(*note.owner)] * length
    for part in note.parts:
        shown[part.block.start : part.block.end] = [_may_read(part, filters)] * (
            part.block.end - part.block.start
        )
    return shown


def _may_read(part: Part, filters: Filters) -> bool:
    """Whether to show a line. A forgotten one is shown, since its strike-through is visible."""
    memory = part.memory
    expired = memory.expires and filters.now is not None and memory.expires.timestamp() <= filters.now
    is_seen = filters.sees(*part.owner) and not _is_another_projects(part, filters)
    return part.counts and is_seen and not expired and memory.status != "pending"


def _is_another_projects(part: Part, filters: Filters) -> bool:
    return filters.common_too and part.memory.namespace not in (None, filters.namespace)
