"""Rules for which files count as memory."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from pathlib import Path

from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.core.places import usual_path
from memweave.exceptions import ConfigError, StorageError
from memweave.text.encoding import decode_settings
from memweave.workspace.state import workspace_gone
from memweave.workspace.trust import Boundary

IGNORE_FILE = ".memweaveignore"
EXTERNAL = "external"
LAYOUT_LINE = re.compile(r"""^[ \t]*["']?layout["']?[ \t]*=[ \t]*["'](\w+)""", re.MULTILINE)

HIDDEN = (".", "~$")  # also editors' lock files
_SUFFIXES = (".md", ".markdown", ".mdx")
_NAMED_SUFFIXES = (*_SUFFIXES, ".mdc")  # Cursor's rules are memory only where a setting names them
_BACKUPS = re.compile(r"(?:^|/)logseq/(?:bak|version-files)/")
_ROOT_NOTES = ("MEMORY.md", "memory.md")
MEMSEARCH = ".memsearch/memory"
NEVER_NOTES = frozenset({"node_modules", "__pycache__", "site-packages"})
# In memory/ these may well be topics, so they are left out of a whole tree only.
VENDORED = NEVER_NOTES | {"vendor", "third_party", "bower_components", "venv"}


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
