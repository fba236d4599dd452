"""Find the files that count as memory. Every search does this, so it is kept as cheap as possible."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import json
import marshal
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.core.paths import PERSONAL, is_personal, usual_path
from memweave.exceptions import ConfigError, StorageError
from memweave.text.display import storable
from memweave.text.encoding import decode_settings
from memweave.workspace.atomic import is_temporary
from memweave.workspace.state_dir import workspace_gone
from memweave.workspace.trust import Boundary

IGNORE_FILE = ".memweaveignore"
EXTERNAL = "external"
LAYOUT_LINE = re.compile(r"""^[ \t]*["']?layout["']?[ \t]*=[ \t]*["'](\w+)""", re.MULTILINE)

HIDDEN = (".", "~$")  # also editors' lock files
_SUFFIXES = (".md", ".markdown", ".mdx")
_NAMED_SUFFIXES = (*_SUFFIXES, ".mdc")  # Cursor's rules are memory only where a setting names them
_BACKUPS = re.compile(r"(?:^|/)logseq/(?:bak|version-files)/|^memory/dreaming/(?:light|rem|deep)/")
_ROOT_NOTES = ("MEMORY.md", "memory.md")
MEMSEARCH = ".memsearch/memory"
NEVER_NOTES = frozenset({"node_modules", "__pycache__", "site-packages"})
# In memory/ these may well be topics, so they are left out of a whole tree only.
VENDORED = NEVER_NOTES | {"vendor", "third_party", "bower_components", "venv"}

EDITOR_FOLDERS = (".obsidian", "logseq")

_DAILY_NOTES = ".obsidian/daily-notes.json"
_PERIODIC_NOTES = ".obsidian/plugins/periodic-notes/data.json"
_LOGSEQ = "logseq/config.edn"
_LOGSEQ_FORMAT = re.compile(r'^[^;\n]*:journal/(?:file-name|page-title)-format\s+"([^"]+)"', re.MULTILINE)
_LONGEST_FORMAT = 80

# A second edit within one tick of the disk's clock leaves the timestamps alone. FAT's tick is 2 s.
_CLOCK_TICK_NS = 2_100_000_000

_Sighting = tuple[str, int, int, int, int]  # name, size, mtime, ctime, inode
_Listing = tuple[str, str, int, list[_Sighting]]  # path prefix, source, device, files


def boundary_of(config: MemoryConfig) -> Boundary:
    named = (*config.extra_paths, *config.bootstrap_files, *config.also)
    return Boundary(config.workspace_dir, trust_all=config.trust, named=named)


def is_markdown(name: str, *, named: bool = False) -> bool:
    return name.lower().endswith(_NAMED_SUFFIXES if named else _SUFFIXES)


def is_backup(path: str) -> bool:
    return _BACKUPS.search(path) is not None


def is_whole_tree(config: MemoryConfig) -> bool:
    if config.layout != "auto":
        return config.layout == "tree"
    if not os.path.isdir(config.memory_dir):
        return True
    # The first write into a tree records this, perhaps after the settings were loaded.
    try:
        recorded = LAYOUT_LINE.search(
            decode_settings(boundary_of(config).contents(SETTINGS_FILE) or b"").text
        )
    except (OSError, ValueError):
        return False
    return bool(recorded and recorded[1] == "tree")


def in_memory_layout(config: MemoryConfig, path: str) -> bool:
    named = (*_ROOT_NOTES, *(shown_path(Path(config.workspace_dir), name) for name in config.bootstrap_files))
    return path in named or usual_path(path).startswith(("memory/", f"{MEMSEARCH}/"))


def membership(config: MemoryConfig) -> Callable[[str], bool]:
    """Return a test of whether a file at a given path would be memory. The file need not exist."""
    root, whole_tree = Path(config.workspace_dir), is_whole_tree(config)
    ignored = ignore_test(ignore_patterns(boundary_of(config)))
    extras = [shown_path(root, extra) for extra in config.extra_paths]

    def is_memory(path: str) -> bool:
        path = usual_path(path)
        own = in_memory_layout(config, path)
        listed = any(extra in (".", path) or path.startswith(f"{extra}/") for extra in extras)
        names = path.removeprefix(f"{MEMSEARCH}/").split("/")
        skipped = any(name.startswith(HIDDEN) or name in (NEVER_NOTES if own else VENDORED) for name in names)
        inside = not os.path.isabs(path) and (own or listed or whole_tree)
        return (
            inside
            and is_markdown(path, named=listed)
            and not (skipped or is_backup(path))
            and not ignored(path)
        )

    return is_memory


def shown_path(root: Path, location: str | Path) -> str:
    """Return a path as results show it: relative if it is inside the workspace, otherwise absolute."""
    path = Path(os.path.abspath(root / os.path.expanduser(location)))
    real = Path(os.path.realpath(path.parent)) / path.name
    for base, candidate in ((root, path), (Path(os.path.realpath(root)), real)):
        if candidate.is_relative_to(base):
            return candidate.relative_to(base).as_posix()
    return path.as_posix()


def root_notes(root: Path) -> list[str]:
    """List MEMORY.md and memory.md by their real names, since a disk that ignores case would report both."""
    try:
        return sorted(set(_ROOT_NOTES).intersection(os.listdir(root)))
    except FileNotFoundError:
        raise workspace_gone(root) from None
    except OSError as error:
        raise StorageError(f"cannot list the workspace {root}: {error.strerror}") from error


def ignore_patterns(boundary: Boundary) -> str:
    try:
        return decode_settings(boundary.contents(IGNORE_FILE) or b"").text
    except (OSError, ValueError) as error:  # guessing could index what the user meant to keep out
        raise ConfigError(f"{boundary.root / IGNORE_FILE} cannot be used: {error}") from error


def ignore_test(patterns: str) -> Callable[[str], bool]:
    if not patterns:
        return lambda path: False
    from pathspec import GitIgnoreSpec

    try:
        spec = GitIgnoreSpec.from_lines(patterns.splitlines())
    except ValueError as error:
        raise ConfigError(f"{IGNORE_FILE} cannot be used: {error}") from error
    return lambda path: not os.path.isabs(path) and spec.match_file(usual_path(path))


def day_formats(boundary: Boundary) -> tuple[str, ...]:
    """The formats in which this vault names its daily notes. Settings that cannot be read name none."""
    formats = []
    for name in (_DAILY_NOTES, _PERIODIC_NOTES, _LOGSEQ):
        with contextlib.suppress(OSError, ValueError, AttributeError, RecursionError):
            if (data := boundary.contents(name)) and name == _LOGSEQ:
                formats += _LOGSEQ_FORMAT.findall(data.decode(errors="replace"))
            elif data:
                settings = json.loads(data)
                formats.append(settings.get("daily", settings).get("format"))
    return tuple(f for f in formats if isinstance(f, str) and 0 < len(f) <= _LONGEST_FORMAT)


class FoundFile(NamedTuple):
    location: str
    source: str
    size: int
    mtime_ns: int
    ctime_ns: int
    inode: int

    def is_young(self, now_ns: int) -> bool:
        """Whether it could change again with no change of its timestamps."""
        return min(abs(now_ns - self.mtime_ns), abs(now_ns - self.ctime_ns)) < _CLOCK_TICK_NS


class Scan:
    def __init__(self, root: Path, personal: Path | None, patterns: str) -> None:
        self._base, self.personal = os.path.join(root, ""), personal
        self._patterns, self.ignored = patterns, ignore_test(patterns)
        self.untrusted: set[str] = set()  # the outside paths that were not followed
        self.listings: list[_Listing] = []
        self.problems: list[str] = []
        self.links: list[str] = []
        self.folders: dict[str, str] = {}  # the source of each folder that was listed, by its prefix
        self.singles: list[str] = []  # the files that were found in another way
        self.temporaries: set[str] = set()  # what a killed write may have left

    def location(self, path: str) -> str:
        if self.personal and is_personal(path):
            return f"{self.personal}{path.removeprefix(PERSONAL)}"
        return path if os.path.isabs(path) else self._base + path

    def fingerprint(self) -> str:
        """Return a hash that is equal for two scans that found the same files in the same state."""
        # Version 2 is the last whose bytes depend on the values alone.
        return hashlib.sha256(marshal.dumps((self._patterns, self.listings), 2)).hexdigest()

    def look_again(self, paths: Iterable[str]) -> dict[str, FoundFile | None] | None:
        """What a new scan would find at these paths, with None for a file that is not there.

        The answer as a whole is None if only a scan can tell, as for a link or a file in a new folder.
        """
        found: dict[str, FoundFile | None] = {}
        for path in paths:
            folder, slash, name = path.rpartition("/")
            location, source = self.location(path), self.folders.get(folder + slash)
            if is_temporary(name):
                (self.temporaries.add if os.path.lexists(location) else self.temporaries.discard)(path)
            elif source is None or path in self.links or not (name.endswith(".md") and name.isprintable()):
                return None
            elif not name.startswith(HIDDEN) and not self.ignored(path):
                try:
                    status = os.lstat(location)
                except FileNotFoundError:
                    found[path] = None
                    continue
                except OSError:
                    return None
                if not stat.S_ISREG(status.st_mode) or status.st_nlink > 1:
                    return None
                found[path] = FoundFile(location, source, *_sighting("", status)[1:])
        return found

    @functools.cached_property
    def files(self) -> dict[str, FoundFile]:
        """The files by the path that results show.

        One that is reached by two paths is listed under the first.
        """
        files, seen = {}, set()
        for prefix, source, device, sightings in self.listings:
            for name, size, mtime, ctime, inode in sorted(sightings):
                path = prefix + name
                location = self.location(path)
                identity = _identity(device, inode, location)
                if identity not in seen and not self.ignored(path):
                    seen.add(identity)
                    files[path] = FoundFile(location, source, size, mtime, ctime, inode)
        return files


def scan(
    config: MemoryConfig,
    boundary: Boundary,
    added: Iterable[str] = (),
    *,
    main_folder: bool = True,
    ignoring: bool = True,
) -> Scan:
    """Find the memory files. Without `ignoring`, also find those that the ignore file leaves out."""
    root, personal = Path(config.workspace_dir), boundary.personal_folder()
    walk = _Walk(Scan(root, personal, ignore_patterns(boundary) if ignoring else ""), boundary)
    walk.result.untrusted.update(filter(None, [boundary.blocked(IGNORE_FILE)]))
    if main_folder:
        walk.visit("memory", None, NEVER_NOTES)
    if personal and os.path.lexists(personal):
        walk.visit(PERSONAL, None, NEVER_NOTES)
    for extra in config.extra_paths:
        path = shown_path(root, extra)
        if os.path.lexists(root / path):
            walk.visit(path, EXTERNAL, VENDORED)
        else:
            walk.result.problems.append(f"{extra}: listed in extra_paths, but does not exist")
    for name in (*root_notes(root), *config.bootstrap_files, MEMSEARCH):
        if os.path.lexists(os.path.join(root, os.path.expanduser(name))):
            walk.visit(shown_path(root, name), "memory", NEVER_NOTES, named=True)
    if main_folder and is_whole_tree(config):
        walk.visit(".", None, VENDORED)
    walk.follow_links()
    for path in added:
        walk.visit(path, EXTERNAL, VENDORED)
    walk.follow_links()
    return walk.result


class _Walk:
    def __init__(self, result: Scan, boundary: Boundary) -> None:
        self.result, self._boundary = result, boundary
        self._folders: set[tuple[int, int]] = set()
        # Links wait until the end, so that a file reached twice goes by its real path.
        self._links: list[tuple[str, str | None, frozenset[str]]] = []

    def follow_links(self) -> None:
        while self._links:
            self.visit(*self._links.pop(0))

    def visit(self, path: str, source: str | None, skipped: frozenset[str], *, named: bool = False) -> None:
        """Add a file or a folder. With no `source`, each subfolder becomes a source of its own."""
        location = self.result.location(path)
        is_note = is_markdown(path, named=named or source == EXTERNAL)
        if os.path.isfile(location) and not is_note:
            return
        if outside := self._boundary.blocked(path):
            self.result.untrusted.update([] if self.result.ignored(path) else [outside])
        elif os.path.isdir(location):
            folders = [(path, source)]
            while folders:
                folders += reversed(self._folder(*folders.pop(), skipped))
        elif is_note and os.path.lexists(location):
            self._file(path, source or "memory")

    def _folder(self, path: str, source: str | None, skipped: frozenset[str]) -> list[tuple[str, str | None]]:
        location, prefix = self.result.location(path), "" if path == "." else f"{path}/"
        try:
            status = os.stat(location)
            identity = _identity(status.st_dev, status.st_ino, location)
            if identity in self._folders or (prefix and (self.result.ignored(prefix) or is_backup(prefix))):
                return []
            self._folders.add(identity)
            files, others = _listed(location, plain=path.isascii() or storable(path) == path)
        except FileNotFoundError:
            return []
        except OSError as error:
            self.result.problems.append(f"{path}: cannot list the folder ({error.strerror}); skipped")
            return []
        if prefix and "pyvenv.cfg" in others:
            return []
        self.result.listings.append((prefix, source or "memory", status.st_dev, files))
        self.result.folders[prefix] = source or "memory"
        self.result.temporaries.update(prefix + name for name in others if is_temporary(name))
        subfolders: list[tuple[str, str | None]] = []
        for name, kind in sorted(others.items()):
            if name.startswith(HIDDEN) or name in skipped:
                continue
            if kind == "link":
                named = source or (name if os.path.isdir(os.path.join(location, name)) else None)
                self._links.append((prefix + name, named, skipped))
                self.result.links.append(prefix + name)
            elif kind == "folder":
                subfolders.append((prefix + name, source or name))
            elif is_markdown(name, named=source == EXTERNAL):
                self._file(prefix + name, source or "memory")
        return subfolders

    def _file(self, path: str, source: str) -> None:
        """Add a file that `_listed` could not handle, such as a link or one with an unusual name."""
        if self.result.ignored(path):
            return
        location = self.result.location(path)
        try:
            status = os.stat(location)
        except OSError as error:
            if os.path.lexists(location):
                self.result.problems.append(f"{path}: cannot be read ({error.strerror}); skipped")
            return
        if not stat.S_ISREG(status.st_mode):
            self.result.problems.append(f"{path}: not a regular file; skipped")
        elif storable(path) != path:
            self.result.problems.append(f"{storable(path)}: its name is not UTF-8; rename it")
        else:
            self.result.singles.append(path)
            self.result.listings.append(("", source, status.st_dev, [_sighting(path, status)]))


def _listed(location: str, *, plain: bool) -> tuple[list[_Sighting], dict[str, str]]:
    """A folder's ordinary notes, and the kind of each other entry."""
    files, others = [], {}
    with _entries(location) as entries:
        for entry in entries:
            name = entry.name
            if (
                plain
                and name[-3:] == ".md"
                and name[0] not in ".~"
                and name.isprintable()
                and entry.is_file(follow_symlinks=False)
            ):
                try:
                    s = entry.stat()
                    files.append((name, s.st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino))
                    continue
                except OSError:
                    pass
            others[name] = "link" if entry.is_symlink() else "folder" if entry.is_dir() else "file"
    return files, others


@contextlib.contextmanager
def _entries(location: str) -> Iterator[Iterator[os.DirEntry[str]]]:
    """List a folder through a descriptor if the system allows it, which makes each `stat` faster."""
    with contextlib.ExitStack() as stack:
        folder: int | str = location
        if os.scandir in os.supports_fd:
            folder = os.open(location, os.O_RDONLY)
            stack.callback(os.close, folder)
        yield stack.enter_context(os.scandir(folder))


def _sighting(name: str, status: os.stat_result) -> _Sighting:
    return name, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def _identity(device: int, inode: int, location: str) -> tuple[int, int]:
    # Some file systems give every file the inode 0.
    return device, inode or hash(os.path.realpath(location))
