"""Reports on a workspace: its files, its totals, and `doctor`'s checks."""

from __future__ import annotations

import asyncio
import shlex
import time
from collections.abc import AsyncIterator

from memweave.api.omissions import hidden_classes, unclear_day
from memweave.api.runtime import Runtime
from memweave.config import STATE_FOLDER
from memweave.core.places import original_of
from memweave.core.records import EDITABLE, Selection
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError, EmbeddingError
from memweave.indexer.choosing import foreign_share
from memweave.text.display import count
from memweave.types import FileInfo, Finding, StoreStatus


async def list_files(runtime: Runtime, source: str | None, refresh: bool) -> list[FileInfo]:
    if refresh:
        await runtime.indexer.catch_up()
    files = [file for file in await runtime.index.files() if source in (None, file.source)]
    return [FileInfo(f.path, f.size, f.hash, f.mtime, f.chunks, f.evergreen, f.source, f.date) for f in files]


async def status(runtime: Runtime) -> StoreStatus:
    pending = await runtime.indexer.pending()  # this also learns which model the index uses
    config, embedder = runtime.config, runtime.indexer.embedder
    totals, state = await runtime.index.totals(), await runtime.index.state()
    stale = not state.read_only and (await runtime.indexer.files.stale())[0]
    capacity, personal = (
        config.cache.capacity,
        await asyncio.to_thread(runtime.workspace.boundary.personal_folder),
    )
    return StoreStatus(
        files=totals.files,
        chunks=totals.chunks,
        dirty=bool(stale),
        workspace_dir=str(config.workspace_dir),
        db_path=runtime.index.location,
        search_mode="hybrid" if embedder else "fts-only",
        provider=embedder.kind if embedder else "none",
        model=embedder.name if embedder else None,
        fts_available=True,
        vector_available=embedder is not None,
        cache_entries=totals.vectors if capacity is None else min(totals.vectors, capacity),
        cache_max_entries=config.cache.max_entries,
        watcher_active=runtime.watching,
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
    from memweave.indexer.erasure import Erasure

    if reason := (await runtime.index.state()).read_only:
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
    catalog = (await runtime.operations()).catalog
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
        await models.require()
        embedder = models.current.embedder
        vector = await embedder.query("Is the model there?")
    except (ConfigError, EmbeddingError) as error:
        yield Finding("model", "error", str(error))
        return
    seconds = time.monotonic() - started
    yield Finding("model", "ok", f"{embedder.name} gave {len(vector) // 4} dimensions in {seconds:.1f} s")
    if pending := await runtime.indexer.pending():
        yield Finding("model", "warning", f"no vector yet for {count(pending, 'chunk')}; run `mem index`")
    if embedder.readable_share("") is not None and (share := await foreign_share(runtime.index)):
        step = "run `mem index`" if models.may_move else 'set embedding.model to "auto" and run `mem index`'
        fault = f"{share:.0%} of this memory is not in English, and is found by keyword only"
        yield Finding("language", "warning", f"{fault}; {step} to get the multilingual model")


async def _git(runtime: Runtime) -> AsyncIterator[Finding]:
    boundary = runtime.workspace.boundary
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
