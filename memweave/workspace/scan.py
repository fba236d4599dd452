"""Finding the memory files."""

from __future__ import annotations

import os
import re
import stat
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.exceptions import ConfigError, StorageError
from memweave.text.display import storable
from memweave.text.encoding import decode

IGNORE_FILE = ".memweaveignore"
EXTERNAL = "external"
# A second edit within one tick of the disk's clock leaves the timestamps alone. FAT's tick is 2 s.
CLOCK_TICK_NS = 2_100_000_000
LAYOUT_LINE = re.compile(r"""^[ \t]*["']?layout["']?[ \t]*=[ \t]*["'](\w+)""", re.MULTILINE)

_HIDDEN = (".", "~$")  # also editors' lock files
_SUFFIXES = (".md", ".markdown")
_ROOT_NOTES = ("MEMORY.md", "memory.md")
_MEMSEARCH = ".memsearch/memory"
_NEVER_NOTES = frozenset({"node_modules", "__pycache__", "site-packages"})
# In memory/ these may well be topics, so they are left out of a whole tree only.
_VENDORED = _NEVER_NOTES | {"vendor", "third_party", "bower_components", "venv"}


class FoundFile(NamedTuple):
    location: str
    source: str
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int


@dataclass(slots=True)
class Scan:
    files: dict[str, FoundFile] = field(default_factory=dict)  # by the path that results show
    problems: list[str] = field(default_factory=list)
    links: list[str] = field(default_factory=list)


def found_at(location: str, source: str, status: os.stat_result | None = None) -> FoundFile:
    status = status or os.stat(location)
    return FoundFile(location, source, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)


def is_markdown(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES)


def is_whole_tree(config: MemoryConfig) -> bool:
    if config.layout != "auto":
        return config.layout == "tree"
    if not os.path.isdir(config.memory_dir):
        return True
    # The first write into a tree records this, perhaps after the settings were loaded.
    try:
        recorded = LAYOUT_LINE.search(decode(Path(config.workspace_dir, SETTINGS_FILE).read_bytes()).text)
    except (OSError, ValueError):
        return False
    return bool(recorded and recorded[1] == "tree")


def in_memory_layout(config: MemoryConfig, path: str) -> bool:
    named = (*_ROOT_NOTES, *(shown_path(Path(config.workspace_dir), name) for name in config.bootstrap_files))
    return path in named or path.startswith(("memory/", f"{_MEMSEARCH}/"))


def membership(config: MemoryConfig) -> Callable[[str], bool]:
    """A test of whether a scan would find a file at a path in the workspace, were it there."""
    root, whole_tree = Path(config.workspace_dir), is_whole_tree(config)
    ignored = _read_ignore_file(root)
    extras = [shown_path(root, extra) for extra in config.extra_paths]

    def is_memory(path: str) -> bool:
        own = in_memory_layout(config, path)
        listed = any(extra in (".", path) or path.startswith(f"{extra}/") for extra in extras)
        names = path.removeprefix(f"{_MEMSEARCH}/").split("/")
        skipped = any(
            name.startswith(_HIDDEN) or name in (_NEVER_NOTES if own else _VENDORED) for name in names
        )
        inside = not os.path.isabs(path) and (own or listed or whole_tree)
        return inside and is_markdown(path) and not skipped and not ignored(path)

    return is_memory


def shown_path(root: Path, location: str | Path) -> str:
    """Relative to the workspace where the file is inside it, else absolute."""
    path = Path(os.path.abspath(root / os.path.expanduser(location)))
    real = Path(os.path.realpath(path.parent)) / path.name
    for base, candidate in ((root, path), (Path(os.path.realpath(root)), real)):
        if candidate.is_relative_to(base):
            return candidate.relative_to(base).as_posix()
    return path.as_posix()


def scan(config: MemoryConfig, added: Iterable[str] = (), *, main_folder: bool = True) -> Scan:
    root = Path(config.workspace_dir)
    walk = _Walk(root)
    if main_folder and os.path.isdir(config.memory_dir):
        walk.visit("memory", None, _NEVER_NOTES)
    for extra in config.extra_paths:
        path = shown_path(root, extra)
        if os.path.lexists(root / path):
            walk.visit(path, EXTERNAL, _VENDORED)
        else:
            walk.result.problems.append(f"{extra}: listed in extra_paths, but does not exist")
    for name in (*_root_notes(root), *config.bootstrap_files, _MEMSEARCH):
        walk.visit(shown_path(root, name), "memory", _NEVER_NOTES)
    if main_folder and is_whole_tree(config):
        walk.visit(".", None, _VENDORED)
    walk.follow_links()
    for path in added:
        walk.visit(path, EXTERNAL, _VENDORED)
    walk.follow_links()
    return walk.result


def _root_notes(root: Path) -> list[str]:
    """By their real names: on a disk that ignores case, each would answer for the other."""
    try:
        return sorted(set(_ROOT_NOTES).intersection(os.listdir(root)))
    except OSError as error:
        raise StorageError(f"cannot list the workspace {root}: {error.strerror}") from error


class _Walk:
    def __init__(self, root: Path) -> None:
        self.result = Scan()
        self._root = root
        self._seen: set[tuple[int, int]] = set()
        # Links wait until the end, so that a file reached twice goes by its real path.
        self._links: list[tuple[str, str | None, frozenset[str]]] = []
        self._ignored = _read_ignore_file(root)

    def follow_links(self) -> None:
        while self._links:
            self.visit(*self._links.pop(0))

    def visit(self, path: str, source: str | None, skipped: frozenset[str]) -> None:
        """Take in a file or a folder. With no `source`, each subfolder is one."""
        location = os.path.join(self._root, path)
        if os.path.isdir(location):
            folders = [(path, source)]
            while folders:
                folders += reversed(self._folder(*folders.pop(), skipped))
        elif is_markdown(path) and os.path.lexists(location):
            self._file(path, location, source or "memory")

    def _folder(self, path: str, source: str | None, skipped: frozenset[str]) -> list[tuple[str, str | None]]:
        location, prefix = os.path.join(self._root, path), "" if path == "." else f"{path}/"
        subfolders: list[tuple[str, str | None]] = []
        try:
            if (prefix and self._ignored(prefix)) or not self._is_new(os.stat(location), location):
                return []
            with os.scandir(location) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except FileNotFoundError:
            return []
        except OSError as error:
            self.result.problems.append(f"{path}: cannot list the folder ({error.strerror}); skipped")
            return []
        if prefix and any(entry.name == "pyvenv.cfg" for entry in entries):
            return []
        for entry in entries:
            name = entry.name
            if name.startswith(_HIDDEN) or name in skipped:
                continue
            if entry.is_symlink():
                named = source or (name if os.path.isdir(entry.path) else None)
                self._links.append((prefix + name, named, skipped))
                self.result.links.append(prefix + name)
            elif entry.is_dir():
                subfolders.append((prefix + name, source or name))
            elif is_markdown(name):
                self._file(prefix + name, entry.path, source or "memory")
        return subfolders

    def _file(self, path: str, location: str, source: str) -> None:
        if self._ignored(path):
            return
        try:
            status = os.stat(location)
        except OSError as error:
            if os.path.lexists(location):
                self.result.problems.append(f"{path}: cannot be read ({error.strerror}); skipped")
            return
        if not stat.S_ISREG(status.st_mode):
            self.result.problems.append(f"{path}: not a regular file; skipped")
        elif not path.isascii() and storable(path) != path:
            self.result.problems.append(f"{storable(path)}: its name is not UTF-8; rename it")
        elif self._is_new(status, location):
            self.result.files[path] = found_at(location, source, status)

    def _is_new(self, status: os.stat_result, location: str) -> bool:
        # Some network file systems give every file the inode 0.
        identity = (status.st_dev, status.st_ino or hash(os.path.realpath(location)))
        known = identity in self._seen
        self._seen.add(identity)
        return not known


def _read_ignore_file(root: Path) -> Callable[[str], bool]:
    if not os.path.isfile(root / IGNORE_FILE):
        return lambda path: False
    from pathspec import GitIgnoreSpec

    # Guessing here could index what the user meant to keep out, so it stops the scan.
    try:
        spec = GitIgnoreSpec.from_lines(decode((root / IGNORE_FILE).read_bytes()).text.splitlines())
    except (OSError, ValueError) as error:
        raise ConfigError(f"{root / IGNORE_FILE} cannot be used: {error}") from error
    return lambda path: not os.path.isabs(path) and spec.match_file(path)
