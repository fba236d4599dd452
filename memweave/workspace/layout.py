"""Create the files that make a folder a workspace."""

from __future__ import annotations

import os
from pathlib import Path

from memweave.config import SETTINGS_FILE
from memweave.text.encoding import decode, split_lines
from memweave.workspace.folder import Workspace
from memweave.workspace.lines import Lines
from memweave.workspace.rules import LAYOUT_LINE, in_memory_layout
from memweave.workspace.saving import Save, contents, save

_SETTINGS = """\
# Settings for memweave. Flags and MEMWEAVE_* variables override them.

# "memory": MEMORY.md and the memory/ folder. "tree": every Markdown file in this folder.
layout = "{layout}"
"""
_FIRST_NOTE = (
    b"# Memory\n\n<!-- Lasting facts go here, one to a bullet; daily logs go in memory/YYYY-MM-DD.md. -->\n"
)
_UNION_MERGE = b"# Where two branches both added memories, keep both.\n*.md merge=union\n"


def initialize(workspace: Workspace, *, union_merge: bool) -> list[str]:
    """Write the files that a new workspace lacks, and return their paths. Existing notes stay searchable."""
    root = workspace.root
    has_notes = any(file.source != "external" for file in workspace.scan().files.values())
    saves = keep_whole_tree(workspace)
    layout = "tree" if workspace.config.layout == "tree" else "memory"
    wanted = {} if saves else {SETTINGS_FILE: _SETTINGS.format(layout=layout).encode()}
    if not has_notes:
        wanted["memory/MEMORY.md"] = _FIRST_NOTE
    if union_merge and not workspace.boundary.blocked("memory"):
        wanted["memory/.gitattributes"] = _UNION_MERGE
    saves += [
        Save(workspace.locate(name), None, data)
        for name, data in wanted.items()
        if not os.path.lexists(root / name)
    ]
    save(saves)
    return [Path(item.location).relative_to(root).as_posix() for item in saves]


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
