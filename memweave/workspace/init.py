"""Create the files that make a folder a workspace."""

from __future__ import annotations

import contextlib
import json
import os
import re
import shlex
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.core import paths
from memweave.exceptions import GitError, StorageError
from memweave.text.encoding import decode, split_lines
from memweave.workspace.atomic import Save, contents, save
from memweave.workspace.discovery import (
    EDITOR_FOLDERS,
    EXTERNAL,
    HIDDEN,
    LAYOUT_LINE,
    in_memory_layout,
    is_markdown,
    is_whole_tree,
    scan,
)
from memweave.workspace.git import Checkout, checkout_of
from memweave.workspace.splice import Lines
from memweave.workspace.workspace import Workspace

ATTRIBUTES_FILE, PRIVATE_RULES_FILE = "memory/.gitattributes", "memory/.gitignore"

_SETTINGS = """\
# Settings for memweave. Flags and MEMWEAVE_* variables override them.

# "memory": MEMORY.md and the memory/ folder. "tree": every Markdown file in this folder.
layout = "{layout}"
"""
_FIRST_NOTE = (
    b"# Memory\n\n<!-- Lasting facts go here, one to a bullet; daily logs go in memory/YYYY-MM-DD.md. -->\n"
)
_KEEP_BOTH = b"# Where two branches both added memories, keep both.\n"
MERGE_RULE, UNION_RULE = b"*.md merge=memweave", b"*.md merge=union"  # the second is 1.1's
# If the first command declines, or is gone, git merges as it would with no driver.
_DRIVER = (
    "{python} -P -m memweave.history.merge_driver %O %A %B %P"
    " || git merge-file --marker-size=%L -L ours -L base -L theirs %A %O %B"
)
_CHATS_RULE = b"""\
# Conversations that memweave recorded stay on this machine, and so do copies of them.
*.chat.*
*.chat *
.*.memweave-tmp
/.erased
"""
# What stands at the top of a project, and of a folder of notes.
_PROJECT_NOTE = re.compile(
    r"readme|change(log|s)|contributing|licen[cs]e|security|code_of_conduct|agents|claude|gemini"
)
_NOT_CODE = re.compile(
    r".*\.(md|markdown|txt|pdf|png|jpe?g|gif|svg|webp|canvas|csv|docx?|xlsx?|mp[34])|licen[cs]e"
)


def initialize(workspace: Workspace, *, union_merge: bool) -> list[str]:
    """Write the files that a new workspace lacks, and return their paths. Existing notes stay searchable."""
    root = workspace.root
    notes = [path for path, file in workspace.scan().files.items() if file.source != "external"]
    notes = [path for path in notes if not paths.is_personal(path)]
    is_project = workspace.config.layout == "auto" and _is_code_repository(root, notes)
    has_notes = any(not is_project or in_memory_layout(workspace.config, path) for path in notes)
    saves = [] if is_project else keep_whole_tree(workspace)
    layout = "tree" if workspace.config.layout == "tree" else "memory"
    wanted = {} if saves else {SETTINGS_FILE: _SETTINGS.format(layout=layout).encode()}
    if not has_notes:
        wanted["memory/MEMORY.md"] = _FIRST_NOTE
    if union_merge and not workspace.boundary.blocked("memory"):
        wanted[ATTRIBUTES_FILE] = _KEEP_BOTH + MERGE_RULE + b"\n"
        if UNION_RULE in (rules := merge_rules(workspace)):
            saves.append(
                Save(workspace.locate(ATTRIBUTES_FILE), rules, rules.replace(UNION_RULE, MERGE_RULE))
            )
    saves += [
        Save(workspace.locate(name), None, data)
        for name, data in wanted.items()
        if not os.path.lexists(root / name)
    ]
    save(saves)
    define_merge_driver(workspace)
    return [Path(item.location).relative_to(root).as_posix() for item in saves]


def merge_rules(workspace: Workspace) -> bytes:
    """The folder's .gitattributes. As in git, a link does not count."""
    file = workspace.root / ATTRIBUTES_FILE
    is_own = os.path.isfile(file) and not os.path.islink(file) and not workspace.boundary.blocked("memory")
    return (contents(file) or b"") if is_own else b""


def define_merge_driver(workspace: Workspace) -> None:
    """Tell git what the rule `merge=memweave` means, since a clone gets the rule but not its command.

    Without the command nothing is lost: git then reports a conflict where the driver would have settled it.
    """
    python = shlex.quote(Path(sys.executable or "python").as_posix()).replace("%", "%%")
    with contextlib.suppress(GitError, StorageError, OSError):
        checkout = checkout_of(memory := Path(os.path.realpath(workspace.config.memory_dir)))
        if not (checkout and checkout.is_genuine):
            return
        rules = merge_rules(workspace)
        if MERGE_RULE not in rules:  # else the clone's own rule stays, for branches that have the old one
            _set_own_rule(checkout, memory, is_wanted=_is_outdated(rules))
        if MERGE_RULE in rules or _is_outdated(rules):
            checkout.configure("merge.memweave.driver", _DRIVER.format(python=python))


def override_outdated_rule(workspace: Workspace) -> None:
    """Merging by union revives old wordings in silence, so this cannot wait for a first write."""
    with contextlib.suppress(OSError):
        if _is_outdated(merge_rules(workspace)):
            define_merge_driver(workspace)


def _is_outdated(rules: bytes) -> bool:
    return rules.splitlines() == (_KEEP_BOTH + UNION_RULE).splitlines()


def _set_own_rule(checkout: Checkout, memory: Path, *, is_wanted: bool) -> None:
    """Override the rule of 1.1 in this clone alone, since a teammate on that version still needs it."""
    folders = (re.sub(r"[*?[\\]", r"\\\g<0>", name) for name in memory.relative_to(checkout.top).parts)
    pattern = json.dumps("/".join(["", *folders, "**", "*.md"]), ensure_ascii=False)
    rule, file = os.fsencode(f"{pattern} merge=memweave\n"), checkout.common / "info/attributes"
    if os.path.realpath(file) != str(file):  # a link may have come with an archive
        return
    present = (old := contents(file)) or b""
    if is_wanted != (rule in present):
        # It goes first, so that the user's own rules there win.
        save([Save(file, old, rule + present if is_wanted else present.replace(rule, b""))])


def _is_code_repository(root: Path, notes: list[str]) -> bool:
    """A project's Markdown is its documentation, which agents must not rewrite nor `commit` take."""
    return _has_code(root) or (
        _is_plain_repository(root) and all(_PROJECT_NOTE.fullmatch(Path(path).stem.lower()) for path in notes)
    )


def _is_plain_repository(root: Path) -> bool:
    return os.path.lexists(root / ".git") and not any(os.path.isdir(root / name) for name in EDITOR_FOLDERS)


def _has_code(root: Path) -> bool:
    return _is_plain_repository(root) and any(
        name != SETTINGS_FILE and not _NOT_CODE.fullmatch(name.lower()) for name in _file_names(root, 2)
    )


def _file_names(folder: str | Path, levels: int) -> Iterator[str]:
    """Links are not followed, since a clone's may lead anywhere."""
    with contextlib.suppress(OSError), os.scandir(folder) as entries:
        for entry in (entry for entry in entries if not entry.name.startswith(".")):
            if entry.is_file(follow_symlinks=False):
                yield entry.name
            elif levels > 1 and entry.is_dir(follow_symlinks=False):
                yield from _file_names(entry.path, levels - 1)


def hidden_by_layout(workspace: Workspace) -> list[str]:
    """The notes that are not read only because memory/ exists, where no setting says that this is meant."""
    config, root = workspace.config, workspace.root
    if (
        config.layout != "auto"
        or is_whole_tree(config)
        or not _has_more_than_memory(config)
        or _has_code(root)
    ):
        return []
    whole = scan(replace(config, layout="tree"), workspace.boundary).files
    left = (
        path for path, file in whole.items() if file.source != EXTERNAL and not in_memory_layout(config, path)
    )
    return sorted(path for path in left if not _PROJECT_NOTE.fullmatch(Path(path).stem.lower()))


def _has_more_than_memory(config: MemoryConfig) -> bool:
    """Most workspaces have not, and are spared a second scan."""
    root = config.workspace_dir
    names = (name for name in os.listdir(root) if name != "memory" and not name.startswith(HIDDEN))
    return any(
        os.path.isdir(os.path.join(root, name)) or (is_markdown(name) and not in_memory_layout(config, name))
        for name in names
    )


def prepare_for_chats(workspace: Workspace) -> None:
    """In git, create the personal folder. Elsewhere, write the rule that a later `git init` will need.

    It ignores only our own files, since a user may keep others in the same folder.
    """
    if workspace.personal_folder():
        return
    file = workspace.locate(paths.CHATS) / ".gitignore"
    if os.path.islink(file):
        raise StorageError(f"{file} is a link, which is not followed; nothing was recorded")
    if (old := contents(file)) is None:
        save([*keep_whole_tree(workspace), Save(file, None, _CHATS_RULE + b"/.gitignore\n")])
    elif _CHATS_RULE not in old:
        save([Save(file, old, old.removesuffix(b"\n") + b"\n" + _CHATS_RULE)])


def keep_whole_tree(workspace: Workspace) -> list[Save]:
    """Return the change that records `layout = "tree"`.

    Without it, creating memory/ would hide other notes.
    """
    config, location = workspace.config, workspace.root / SETTINGS_FILE
    if config.layout != "auto" or os.path.isdir(config.memory_dir):
        return []
    found = workspace.scan().files
    if all(file.source == "external" or in_memory_layout(config, path) for path, file in found.items()):
        return []
    old = contents(workspace.locate(SETTINGS_FILE))
    if old is None:
        return [Save(location, None, _SETTINGS.format(layout="tree").encode())]
    named = (n for n, line in enumerate(split_lines(decode(old).text)) if LAYOUT_LINE.match(line))
    line = next(named, None)
    # At the top, since a key below a table would belong to it.
    new = Lines(old).spliced({(0, 0) if line is None else (line, line + 1): ['layout = "tree"']})
    return [] if new == old else [Save(location, old, new)]
