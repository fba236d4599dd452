"""The workspace as the rest of memweave uses it."""

from __future__ import annotations

import json
import os
from pathlib import Path

from memweave.config import SETTINGS_FILE, STATE_FOLDER, MemoryConfig
from memweave.exceptions import ConfigError, StorageError
from memweave.limits import MAX_FILE_BYTES
from memweave.text.encoding import Decoded, NotTextError, decode, split_lines
from memweave.types import Excerpt
from memweave.validation import whole_number
from memweave.workspace.scan import IGNORE_FILE, FoundFile, Scan, is_markdown, is_whole_tree, scan, shown_path

_STARTER_SETTINGS = """\
# Settings for memweave. Flags and MEMWEAVE_* variables override them.

# "memory": MEMORY.md and the memory/ folder. "tree": every Markdown file in this folder.
layout = "{layout}"
"""
_STARTER_NOTE = (
    "# Memory\n\n<!-- Lasting facts go here, one to a bullet; daily logs go in memory/YYYY-MM-DD.md. -->\n"
)


class Workspace:
    """Every method blocks on the disk; async callers run them in a thread."""

    def __init__(self, config: MemoryConfig) -> None:
        self.config = config
        self.root = Path(config.workspace_dir).absolute()
        # Beside the index and not in it, so that the list outlives a rebuild.
        self._added = Path(f"{config.resolved_db_path}.added")

    def create(self) -> None:
        if os.path.lexists(self.root) and not os.path.isdir(self.root):
            raise StorageError(f"the workspace {self.root} is not a folder")
        try:
            self.root.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise StorageError(f"cannot create the workspace {self.root}: {error.strerror}") from error

    def initialize(self) -> list[str]:
        """Write what a new workspace lacks and return those paths. What is found stays the same."""
        has_notes = any(file.source != "external" for file in self.scan().files.values())
        layout = "tree" if is_whole_tree(self.config) and has_notes else "memory"
        wanted = {SETTINGS_FILE: _STARTER_SETTINGS.format(layout=layout)}
        if not has_notes:
            wanted["memory/MEMORY.md"] = _STARTER_NOTE
        created = [name for name in wanted if not os.path.lexists(self.root / name)]
        try:
            for name in created:
                (self.root / name).parent.mkdir(exist_ok=True)
                (self.root / name).write_text(wanted[name], encoding="utf-8")
        except OSError as error:
            raise StorageError(f"cannot write {error.filename}: {error.strerror}") from error
        return created

    def scan(self) -> Scan:
        return scan(self.config, self._added_paths())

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

    def excerpt(self, location: str | Path, first: int | None, last: int | None) -> Excerpt:
        found = self._find(shown_path(self.root, location), self.scan())
        if not found:
            raise StorageError(f"{location} is not a memory file of {self.root}; `mem files` lists them")
        path, file = found
        try:
            lines = split_lines(read_text(path, read_bytes(path, file.location)).text)
        except FileNotFoundError as error:
            raise StorageError(f"{path}: no such file") from error
        if first is not None:
            whole_number("the first line", first, 1)
            if first > len(lines):
                raise ConfigError(f"{path} has no line {first}; its last is {len(lines)}")
        first = first or 1
        if last is not None:
            whole_number("the last line", last, first)
        last = min(last or len(lines), len(lines))
        return Excerpt(path, first, last, "\n".join(lines[first - 1 : last]))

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
            twins = (item for item in among.files.items() if item[1].inode == inode)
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


def read_text(path: str, data: bytes) -> Decoded:
    try:
        return decode(data)
    except NotTextError as error:
        raise StorageError(f"{path}: {error}") from error
