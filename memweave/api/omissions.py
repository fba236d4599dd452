"""Say which of a person's notes are not searched, and why one file is or is not."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from memweave.api.runtime import Runtime
from memweave.config import SETTINGS_FILE, MemoryConfig
from memweave.core.places import usual_path
from memweave.core.records import FileRecord, Selection
from memweave.core.scope import Filters
from memweave.exceptions import GitError, StorageError
from memweave.text.display import count
from memweave.types import Finding
from memweave.workspace import rules
from memweave.workspace.checkout import checkout_of
from memweave.workspace.folder import Workspace
from memweave.workspace.saving import contents
from memweave.workspace.settings import nearest_workspace

_WHOLE_TREE = f'set layout = "tree" in {SETTINGS_FILE}'


async def hidden_classes(runtime: Runtime) -> list[str]:
    """A sentence for each class of notes that a search with no scope leaves out.

    It quotes none of them. It is for the owner alone: a program's callers must not learn that they exist.
    """
    from memweave.workspace.layout import hidden_by_layout

    async with runtime.index.view(Filters(all_scopes=True)) as view:
        scoped = await view.records(Selection(("scoped",)))
    notices = []
    if scoped:
        notices.append(
            f"Not searched: {count(len(scoped), 'note')} with `user` or `agent` in the front matter, which "
            "makes a note private. --all-scopes includes such notes, and `mem doctor FILE` explains one."
        )
    if outside := await asyncio.to_thread(hidden_by_layout, runtime.workspace):
        notices.append(
            f"Not searched: {count(len(outside), 'note')} outside memory/, since that folder exists. "
            f'To search them, {_WHOLE_TREE}; layout = "memory" ends this notice.'
        )
    return notices


def worktree_notice(config: MemoryConfig, folder: Path) -> str | None:
    """Worktrees share the main one's memory, so what the one around `folder` changes is not in it."""
    checkout, own = checkout_of(folder), nearest_workspace(folder, own_checkout=True)
    if not (checkout and checkout.is_linked and own and own.is_relative_to(checkout.top)):
        return None
    root, is_memory = Path(config.workspace_dir), rules.membership(config)
    with contextlib.suppress(GitError, OSError):
        paths = (file.relative_to(own) for file in (checkout.changed(own) if own != root else ()))
        notes = [p for p in paths if is_memory(p.as_posix()) and contents(own / p) != contents(root / p)]
        if notes:
            return (
                f"left out: {count(len(notes), 'note')} that this worktree has changed, since the project's "
                f"memory is in {root}; `-w {own}` uses this worktree's files"
            )
    return None


def unclear_day(file: FileRecord) -> str | None:
    from memweave.markdown.dates import either_day

    days = [] if file.date else either_day(PurePosixPath(file.path).name)
    if len(days) < 2:
        return None
    advice = "set the daily-note format in Obsidian or Logseq, rename it to YYYY-MM-DD, or give it a `date`"
    return f"{file.path} is undated, since its name is ambiguous: {days[0]} or {days[1]}; {advice}"


async def diagnose_file(runtime: Runtime, location: str | Path) -> list[Finding]:
    workspace = runtime.workspace
    await runtime.indexer.catch_up(always=not (await runtime.index.state()).read_only)
    try:
        found = await asyncio.to_thread(workspace.read, location)
        if found is None:
            return [Finding("file", "error", await asyncio.to_thread(_why_not, workspace, location))]
        known = await runtime.index.files([found[0]])
        return await asyncio.to_thread(lambda: list(_described(workspace, *found, known)))
    except StorageError as error:
        return [Finding("file", "error", f"not indexed: {error}")]


def _described(workspace: Workspace, path: str, data: bytes, known: list[FileRecord]) -> Iterator[Finding]:
    note = workspace.note(path, data)
    if not known:
        yield Finding("file", "error", f"{path} is not indexed, since this checkout may only read the index")
        return
    file = known[0]
    yield Finding("file", "ok", f"{path} is indexed, with {count(file.chunks, 'chunk')}")
    if not file.chunks:
        cause = "it holds only comments, editor data, or lines that are struck, pending or hidden"
        yield Finding("file", "warning", f"search finds nothing in it: {cause}")
    days = sorted({part.memory.date for part in note.parts if part.memory.date})
    dated = (
        f"dated {file.date}" if file.date else f"lines dated {days[0]} to {days[-1]}" if days else "undated"
    )
    yield Finding("date", "ok", f"{dated}; {'evergreen' if file.evergreen else 'it fades with age'}")
    if doubt := unclear_day(file):
        yield Finding("date", "warning", doubt)
    named = [(key, name) for key, name in zip(("user", "agent"), note.owner, strict=True) if name]
    if named:
        flags = " ".join(f"--{key} {shlex.quote(name)}" for key, name in named)
        advice = f"search with {flags} or --all-scopes, or rename that key if it means something else"
        owner = " and ".join(f"{key} {name}" for key, name in named)
        yield Finding("scope", "warning", f"its front matter makes it private to {owner}; {advice}")
    elif not note.hidden:
        private = sum(any(part.owner) for part in note.parts)
        yield Finding(
            "scope", "ok", "shared" + (f", with {count(private, 'private line')}" if private else "")
        )
    yield from (Finding("file", "warning", warning) for warning in file.warnings)


def _why_not(workspace: Workspace, location: str | Path) -> str:
    path = rules.shown_path(workspace.root, location)
    file, names = workspace.boundary.location(path), usual_path(path).split("/")
    skipped = next((n for n in names if n.startswith(rules.HIDDEN) or n in rules.VENDORED), None)
    named = "name it in the setting extra_paths"
    if request := workspace.boundary.blocked(path):
        cause = workspace.boundary.advice({request})
    elif not os.path.isfile(file):
        cause = "it is a folder; name one file" if os.path.isdir(file) else "there is no such file"
    elif not rules.is_markdown(path):
        cause = (
            named if rules.is_markdown(path, named=True) else "only .md, .markdown and .mdx files are read"
        )
    elif os.path.isabs(path):
        cause = f"it is outside the workspace {workspace.root}; {named}, or run `mem add` on it"
    elif rules.ignore_test(rules.ignore_patterns(workspace.boundary))(path):
        cause = f"a pattern in {rules.IGNORE_FILE} excludes it; remove that pattern"
    elif rules.is_backup(path):
        cause = "it is one of Logseq's backups; move it out of that folder"
    elif skipped:
        cause = f"{skipped} is a hidden or vendor name; move the file, or {named}"
    elif not rules.is_whole_tree(workspace.config) and not rules.in_memory_layout(workspace.config, path):
        cause = f"only memory/ and MEMORY.md are read here; {_WHOLE_TREE}, or {named}"
    else:
        problems = (
            problem for problem in workspace.scan().problems if path.startswith(problem.partition(":")[0])
        )
        cause = next(problems, f"its folder is a Python environment; move the file, or {named}")
    return f"{path} is not indexed: {cause}"
