"""Reports on a workspace: its totals, `doctor`'s checks, and which notes a search leaves out."""

from __future__ import annotations

import asyncio
import contextlib
import os
import shlex
import time
from collections.abc import AsyncIterator, Iterator
from pathlib import Path, PurePosixPath

from memweave.api.lifecycle import Runtime
from memweave.config import SETTINGS_FILE, STATE_FOLDER, MemoryConfig
from memweave.core.filters import Filters
from memweave.core.paths import original_of, usual_path
from memweave.core.records import EDITABLE, FileRecord, Selection
from memweave.exceptions import ConfigError, EmbeddingError, GitError, ReadOnlyError, StorageError
from memweave.text.display import count
from memweave.types import FileInfo, Finding, StoreStatus
from memweave.workspace import discovery
from memweave.workspace.atomic import contents
from memweave.workspace.git import checkout_of
from memweave.workspace.settings import nearest_workspace
from memweave.workspace.workspace import Workspace

_WHOLE_TREE = f'set layout = "tree" in {SETTINGS_FILE}'


async def hidden_classes(runtime: Runtime) -> list[str]:
    """A sentence for each class of notes that a search with no scope leaves out.

    It quotes none of them. It is for the owner alone: a program's callers must not learn that they exist.
    """
    from memweave.workspace.init import hidden_by_layout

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
    root, is_memory = Path(config.workspace_dir), discovery.membership(config)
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
    await runtime.indexer.sync(always=not (await runtime.index.state()).read_only)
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
    path = discovery.shown_path(workspace.root, location)
    file, names = workspace.boundary.location(path), usual_path(path).split("/")
    skipped = next((n for n in names if n.startswith(discovery.HIDDEN) or n in discovery.VENDORED), None)
    named = "name it in the setting extra_paths"
    if request := workspace.boundary.blocked(path):
        cause = workspace.boundary.advice({request})
    elif not os.path.isfile(file):
        cause = "it is a folder; name one file" if os.path.isdir(file) else "there is no such file"
    elif not discovery.is_markdown(path):
        cause = (
            named
            if discovery.is_markdown(path, named=True)
            else "only .md, .markdown and .mdx files are read"
        )
    elif os.path.isabs(path):
        cause = f"it is outside the workspace {workspace.root}; {named}"
    elif discovery.ignore_test(discovery.ignore_patterns(workspace.boundary))(path):
        cause = f"a pattern in {discovery.IGNORE_FILE} excludes it; remove that pattern"
    elif discovery.is_backup(path):
        cause = "it is one of Logseq's backups or OpenClaw's dream reports; move it out of that folder"
    elif skipped:
        cause = f"{skipped} is a hidden or vendor name; move the file, or {named}"
    elif not discovery.is_whole_tree(workspace.config) and not discovery.in_memory_layout(
        workspace.config, path
    ):
        cause = f"only memory/ and MEMORY.md are read here; {_WHOLE_TREE}, or {named}"
    else:
        problems = (
            problem for problem in workspace.scan().problems if path.startswith(problem.partition(":")[0])
        )
        cause = next(problems, f"its folder is a Python environment; move the file, or {named}")
    return f"{path} is not indexed: {cause}"


async def list_files(runtime: Runtime, source: str | None, refresh: bool) -> list[FileInfo]:
    if refresh:
        await runtime.indexer.sync()
    files = [file for file in await runtime.index.files() if source in (None, file.source)]
    return [FileInfo(f.path, f.size, f.hash, f.mtime, f.chunks, f.evergreen, f.source, f.date) for f in files]


async def status(runtime: Runtime) -> StoreStatus:
    pending = await runtime.indexer.pending()  # this also learns which model the index uses
    config, embedder = runtime.config, runtime.indexer.embedder
    totals, state = await runtime.index.totals(), await runtime.index.state()
    stale = not state.read_only and (await runtime.indexer.files.stale())[0]
    personal = await asyncio.to_thread(runtime.workspace.boundary.personal_folder)
    return StoreStatus(
        files=totals.files,
        chunks=totals.chunks,
        dirty=bool(stale),
        workspace_dir=str(config.workspace_dir),
        db_path=runtime.index.location,
        search_mode="hybrid" if embedder else "fts-only",
        provider=embedder.kind if embedder else "none",
        model=embedder.name if embedder else None,
        vector_available=embedder is not None,
        cache_entries=totals.vectors,
        watcher_active=runtime.watcher.active,
        embeddings_pending=pending,
        tokens_used=totals.tokens_used,
        index_bytes=totals.size,
        personal_dir=str(personal) if personal else None,
    )


async def diagnose(runtime: Runtime) -> list[Finding]:
    if faults := await runtime.index.check():
        return [Finding("index", "error", f"damaged ({faults[0]}); run `mem rebuild-index`")]
    return [finding for check in (_files, _citations, _model, _git) async for finding in check(runtime)]


async def _files(runtime: Runtime) -> AsyncIterator[Finding]:
    from memweave.indexer.indexer import Erasure

    if reason := (await runtime.index.state()).read_only:
        try:
            await runtime.indexer.sync()
        except ReadOnlyError as error:
            yield Finding("index", "error", str(error))
            return
        files_there = count((await runtime.index.totals()).files, "file")
        yield Finding("index", "ok", f"{runtime.index.location} has {files_there}; {reason}")
        return
    await runtime.indexer.files.refresh()
    files, (_, problems) = await runtime.index.files(), await runtime.indexer.files.stale()
    chunks = sum(file.chunks for file in files)
    if Erasure(runtime.index, runtime.indexer).is_pending:
        yield Finding("index", "warning", "a purge was interrupted; any write, or `mem purge`, completes it")
    for file in files:
        if (original := original_of(file.path)) != file.path:
            advice = "move any line that you still need into that file, and delete the copy"
            yield Finding("files", "warning", f"{file.path} is a conflicted copy of {original}; {advice}")
    if untrusted := runtime.workspace.untrusted:
        yield Finding("trust", "warning", runtime.workspace.boundary.advice(untrusted))
    yield Finding("index", "ok", f"{runtime.index.location} is sound and up to date")
    if files:
        yield Finding("files", "ok", f"{count(len(files), 'file')} with {count(chunks, 'chunk')}")
    else:
        yield Finding(
            "files", "warning", f"no Markdown in {runtime.workspace.root}; `mem init` starts a memory"
        )
    for problem in (*problems, *(warning for file in files for warning in file.warnings)):
        yield Finding("files", "warning", problem)
    if doubts := list(filter(None, map(unclear_day, files))):
        others = f" ({count(len(doubts) - 1, 'other file')} too)" if doubts[1:] else ""
        yield Finding("date", "warning", doubts[0] + others)
    for notice in await hidden_classes(runtime):
        yield Finding("files", "warning", notice)
    for memory_id, paths in (await runtime.index.repeated_ids()).items():
        if len(set(map(original_of, paths))) == 1:
            continue  # named above
        advice = f"`mem resolve {memory_id}` shows both"
        yield Finding("files", "warning", f"the id {memory_id} is used in {' and '.join(paths)}; {advice}")


async def _citations(runtime: Runtime) -> AsyncIterator[Finding]:
    catalog = (await runtime.store()).catalog
    cited = await catalog.records(Filters(all_scopes=True, cited_only=True), Selection(EDITABLE))
    for memory in (record.memory for record in cited if record.memory.stale):
        places = ", ".join(citation.rpartition("@")[0] or citation for citation in memory.cite)
        advice = f"check it, then forget it or run `mem update {memory.id} --cite PATH:FIRST-LAST`"
        where = f"{memory.id} ({memory.path}:{memory.start_line})"
        yield Finding("stale", "warning", f"{where} cites {places}, which has changed or gone; {advice}")


async def _model(runtime: Runtime) -> AsyncIterator[Finding]:
    if (models := runtime.indexer.models) is None:
        yield Finding("model", "ok", "none: search uses keywords only")
        return
    started = time.monotonic()
    try:
        await models.follow()
        embedder = models.current.embedder
        vector = await embedder.query("Is the model there?")
    except (ConfigError, EmbeddingError) as error:
        yield Finding("model", "error", str(error))
        return
    seconds = time.monotonic() - started
    yield Finding("model", "ok", f"{embedder.name} gave {len(vector) // 4} dimensions in {seconds:.1f} s")
    if pending := await runtime.indexer.pending():
        yield Finding("model", "warning", f"no vector yet for {count(pending, 'chunk')}; run `mem index`")
    if models.notice:
        yield Finding("model", "warning", models.notice)


async def _git(runtime: Runtime) -> AsyncIterator[Finding]:
    from memweave.workspace.init import ATTRIBUTES_FILE, UNION_RULE, merge_rules

    boundary = runtime.workspace.boundary
    if UNION_RULE in await asyncio.to_thread(merge_rules, runtime.workspace):
        cause = "merge=union, with which a rebase or a squash can bring back a line's old wording"
        yield Finding("git", "warning", f"{ATTRIBUTES_FILE} has {cause}; run `mem init`, and commit the file")
    for orphan in await asyncio.to_thread(
        lambda: found[0].orphans() if (found := boundary.checkout()) else []
    ):
        advice = f"if this is that workspace, move its files into {boundary.personal_folder()}"
        yield Finding(
            "git", "warning", f"{orphan} belongs to a workspace that was moved or deleted; {advice}"
        )
    if tracked := await asyncio.to_thread(runtime.workspace.tracked_state):
        target = STATE_FOLDER if tracked[0].startswith(f"{STATE_FOLDER}/") else shlex.quote(tracked[0])
        advice = f"run `git rm -r --cached {target}`"
        yield Finding("git", "warning", f"git tracks {tracked[0]}, which is a cache; {advice}")
    else:
        yield Finding("git", "ok", "git does not track the index")
