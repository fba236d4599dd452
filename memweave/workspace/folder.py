"""The workspace: scan it, and read and parse its files."""

from __future__ import annotations

import functools
import hashlib
import json
import os
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

from memweave.config import STATE_FOLDER, MemoryConfig
from memweave.core.limits import MAX_FILE_BYTES
from memweave.exceptions import ConfigError, StorageError
from memweave.text.display import storable
from memweave.text.encoding import NotTextError, decode
from memweave.workspace.rules import IGNORE_FILE, is_markdown, membership, shown_path
from memweave.workspace.scan import FoundFile, Scan, scan
from memweave.workspace.state import make_state_folder

if TYPE_CHECKING:
    from memweave.markdown.note import Note

_NOTES_KEPT = 4  # a write reads its file before, after, and for the index


class Workspace:
    """Every method blocks on the disk; async callers run them in a thread."""

    def __init__(self, config: MemoryConfig) -> None:
        self.config = config
        self.root = Path(config.workspace_dir).absolute()
        # Beside the index and not in it, so that the list outlives a rebuild.
        self._added = Path(f"{config.resolved_db_path}.added")
        self._links: list[str] = []
        self._notes = functools.lru_cache(_NOTES_KEPT)(self._read_note)

    def create(self) -> None:
        if os.path.lexists(self.root) and not os.path.isdir(self.root):
            raise StorageError(f"the workspace {self.root} is not a folder")
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot create the workspace {self.root}: {error.strerror}") from error

    def state_folder(self) -> Path:
        return make_state_folder(self.root / STATE_FOLDER)

    def note(self, path: str, data: bytes) -> Note:
        """Parse a file. The result is cached, so callers must not change it."""
        return self._notes(path, data)

    def _read_note(self, path: str, data: bytes) -> Note:
        from memweave.markdown.note import read_note

        warnings: list[str] = []
        note = read_note(path, read_text(path, data, warnings.append), self.config.zone())
        note.warnings += warnings
        return note

    def writable_path(self, location: str | Path) -> str:
        """Validate a file that a caller wants to write to: it must be one that search would find."""
        if not isinstance(location, str | Path) or storable(str(location)) != str(location):
            raise ConfigError(f"file must be a path, not {location!r}")
        path = shown_path(self.root, location)
        real = Path(os.path.realpath(self.root / path))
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
        found = scan(self.config, self._added_paths())
        self._links = found.links
        return found

    def scan_unwatched(self) -> dict[str, FoundFile]:
        """The files that a watch of the main folder misses: those outside it, and those behind links."""
        return scan(self.config, [*self._links, *self._added_paths()], main_folder=False).files

    def include(self, location: str | Path) -> tuple[str, FoundFile]:
        """Make one file part of the memory, also where no scan would find it."""
        path = shown_path(self.root, location)
        if not os.path.exists(self.root / path):
            raise FileNotFoundError(f"{self.root / path}: no such file")
        if not os.path.isfile(self.root / path) or not is_markdown(path):
            raise ConfigError(
                f"{path} is not a Markdown file (.md or .markdown); list a folder in extra_paths"
            )
        if found := self._find(path, self.scan()):
            return found
        wider = scan(self.config, [*self._added_paths(), path])
        if not (found := self._find(path, wider)):
            raise ConfigError(
                wider.problems[-1] if wider.problems else f"{path} is excluded by {IGNORE_FILE}"
            )
        with self._added.open("a", encoding="utf-8") as added:
            added.write(json.dumps(path) + "\n")
        return found

    def read(self, location: str | Path) -> tuple[str, bytes] | None:
        """A memory file's path and bytes. No other file is ever read."""
        found = self._find(shown_path(self.root, location), self.scan())
        try:
            return (found[0], read_bytes(found[0], found[1].location)) if found else None
        except FileNotFoundError:
            return None

    def tracked_state(self) -> list[str]:
        """The files of the index that git tracks."""
        import subprocess

        command = ["git", "-c", "core.fsmonitor=false", "--literal-pathspecs", "ls-files", "-z", "--"]
        command += [STATE_FOLDER]
        if self.config.resolved_db_path.is_relative_to(self.root):
            command.append(str(self.config.resolved_db_path))
        try:
            listed = subprocess.run(command, cwd=self.root, stdin=subprocess.DEVNULL, capture_output=True)
        except OSError:
            return []
        return [os.fsdecode(name) for name in listed.stdout.split(b"\0") if name]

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

    def _added_paths(self) -> list[str]:
        try:
            lines = self._added.read_bytes().splitlines()
        except (FileNotFoundError, NotADirectoryError):
            return []
        paths = []
        for line in lines:
            try:
                paths.append(str(json.loads(line)))
            except ValueError:
                continue  # torn by a crash
        return paths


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
