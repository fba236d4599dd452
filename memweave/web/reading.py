"""The data for the views that read: search, context, notes, the timeline and the graph."""

from __future__ import annotations

import asyncio
import datetime as dt
import functools
import hashlib
import itertools
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, TypeVar

from memweave.api.calls import within
from memweave.api.runtime import Runtime
from memweave.api.store import MemWeave
from memweave.core import validation
from memweave.core.protocols import IndexView
from memweave.core.records import ANY_STATUS, EDITABLE, Selection
from memweave.core.scope import Filters, make_filters
from memweave.exceptions import StorageError
from memweave.markdown.fields import read_value
from memweave.markdown.note import Note, Part
from memweave.markdown.plain import without_bullet
from memweave.search.question import read_question
from memweave.search.snippets import pieces
from memweave.types import SearchResult, to_json
from memweave.web import graphing, linking, sheets
from memweave.web.rendering import snippet_html
from memweave.workspace.folder import Workspace

T = TypeVar("T")
View = dict[str, Any]

_HITS = 20
_BLOCKS_A_PAGE = 400
_NOTES_A_PAGE = 20
_BLOCKS_A_DAY = 12


class ReadingViews:
    """Hashes are read before texts, so that an edit is refused if its file changed in between.

    A `scope` is a JSON list of a user and an agent, whose view it gives. Without one, a view has all scopes.
    """

    def __init__(self, memory: MemWeave) -> None:
        self._memory = memory
        self._version: tuple[int | None, str] = None, ""

    async def version(self) -> View:
        """A text that changes whenever a file does."""

        async def current(runtime: Runtime) -> str:
            await runtime.indexer.catch_up()
            if (generation := (await runtime.index.state()).generation) != self._version[0]:
                files = [(file.path, file.hash) for file in await runtime.index.files()]
                self._version = generation, hashlib.sha256(ascii(files).encode()).hexdigest()
            return self._version[1]

        return {"version": await within(self._memory, Runtime.itself, current)}

    async def scopes(self) -> View:
        owners = await self._in_view(lambda view: view.owners())
        wider = {pair for user, agent in owners for pair in ((user, agent), (user, None), (None, agent))}
        return {"scopes": sorted(wider - {(None, None)}, key=lambda s: (not s[0], s[0] or "", s[1] or ""))}

    async def search(self, q: str, scope: str = "", limit: int = _HITS) -> View:
        hits = await self._memory.search(q, max_results=limit, explain=True, also=[], **_caller(scope))
        cut = functools.partial(pieces, question=read_question(q, dt.date.today()))
        lines = Selection(EDITABLE, ANY_STATUS, tuple(hit.id for hit in hits if hit.id))
        authors = {
            r.memory.id: r.memory.author for r in await self._in_view(lambda view: view.records(lines))
        }

        def shown(hit: SearchResult) -> View:
            text = without_bullet(hit.snippet)
            return {
                **to_json(hit),
                "pieces": cut(text),
                "html": snippet_html(text.removeprefix(f"[{hit.type}] "), cut),
                "author": authors.get(hit.id or ""),
                "later": list(map(shown, hit.later)),
            }

        return {
            "hits": await asyncio.to_thread(list, map(shown, hits)),
            "best_score": hits.best_score,
            "min_score": hits.min_score,
        }

    async def context(self, q: str = "", scope: str = "") -> View:
        return {"context": await self._memory.context(q or None, also=[], **_caller(scope))}

    async def files(self) -> View:
        files = await self._memory.files(refresh=True)
        return {"total": len(files), "files": files}

    async def file(self, path: str, line: int = 1, link: str = "", at: str = "") -> View:
        """With a `link`, the note that it leads to from `path`. `at` is a heading, a ^block or a footnote."""
        hashes = await self._hashes()
        if link:
            target = await self._in_view(
                functools.partial(linking.target_of, link=link, source=path, paths=hashes)
            )
            if target is None:
                return {"missing": link}
            path = target
        if path not in hashes:  # `get` resolves another name for a memory file, and refuses any other file
            path = (await self._memory.get(path, all_scopes=True)).path
        if not (notes := await self._notes([path])):
            raise StorageError(f"{path} cannot be read")
        [note] = notes
        found = await asyncio.to_thread(sheets.line_of, note, at) if at else None
        before = sum(part.block.end < (found or line) for part in note.parts)
        start = min(before, max(len(note.parts) - 1, 0)) // _BLOCKS_A_PAGE * _BLOCKS_A_PAGE
        end = start + _BLOCKS_A_PAGE
        linked = [record.memory for record in await self._in_view(lambda view: linking.backlinks(view, note))]
        return await self._shown(note, hashes, note.parts[start:], _BLOCKS_A_PAGE) | {
            "line": found,
            "properties": [] if start else sheets.properties(note),
            "earlier": note.parts[start - _BLOCKS_A_PAGE].block.start + 1 if start else None,
            "later": note.parts[end].block.start + 1 if end < len(note.parts) else None,
            "backlinks": await asyncio.to_thread(
                lambda: [to_json(m) | {"html": snippet_html(m.text, lambda text: [text])} for m in linked]
            ),
        }

    async def timeline(self, before: str = "9999", start: int = 0) -> View:
        files = await self._memory.files(refresh=True)
        hashes = {file.path: file.hash for file in files}
        journals = await self._notes([file.path for file in files if not (file.date or file.is_evergreen)])
        dated = {(str(file.date), file.path) for file in files if file.date}
        dated |= {(str(p.memory.date), note.path) for note in journals for p in note.parts if p.memory.date}
        listed = sorted((item for item in dated if item[0] < before), reverse=True)
        page = listed[start : start + _NOTES_A_PAGE]
        notes = {note.path: note for note in await self._notes(sorted({path for _, path in page}))}
        days = []
        for day, group in itertools.groupby(page, lambda item: item[0]):
            shown = []
            for note in filter(None, (notes.get(path) for _, path in group)):
                parts = [part for part in note.parts if note.date or str(part.memory.date) == day]
                shown.append(await self._shown(note, hashes, parts, _BLOCKS_A_DAY))
            days.append({"date": day, "files": shown})
        return {
            "days": days,
            "more": start + len(page) < len(listed),
            "size": _NOTES_A_PAGE,
            "total": len(listed),
        }

    async def graph(self, entity: str = "", ended: int = 0, day: str = "", scope: str = "") -> View:
        on, caller = validation.as_day("day", day or None), _caller(scope)
        find = functools.partial(
            self._memory.graph, entity or None, depth=2 if entity else 1, as_of=on, **caller
        )
        found = await find(history=bool(ended))
        if only_history := bool(entity and not ended and not found.relations):
            found = await find(history=True)
        entities = Selection(("entity",))
        files = await self._in_view(lambda view: view.records(entities), make_filters(None, **caller))
        drawn = graphing.drawing(found, files, entity, on or self._memory.config.now().date())
        return drawn | {"only_history": only_history and bool(found.relations)}

    async def _in_view(self, read: Callable[[IndexView], Awaitable[T]], filters: Filters | None = None) -> T:
        async def viewed(runtime: Runtime) -> T:
            await runtime.indexer.catch_up()
            async with runtime.index.view(filters or Filters(all_scopes=True)) as view:
                return await read(view)

        return await within(self._memory, Runtime.itself, viewed)

    async def _hashes(self) -> dict[str, str]:
        return {file.path: file.hash for file in await self._memory.files(refresh=True)}

    async def _notes(self, paths: Sequence[str]) -> list[Note]:
        """Read files that `_hashes` has just listed, with no further scan of the workspace."""
        return await asyncio.to_thread(lambda: Workspace(self._memory.config).readable_notes(paths))

    async def _shown(self, note: Note, hashes: dict[str, str], parts: list[Part], most: int) -> View:
        return {
            "path": note.path,
            "hash": hashes.get(note.path),
            "date": note.date,
            "user": note.owner[0],
            "agent": note.owner[1],
            "warnings": note.warnings[:5],
            "blocks": await asyncio.to_thread(sheets.rows, note, parts[:most]),
            "rest": max(len(parts) - most, 0),
            "total": len(note.parts),
        }


def _caller(scope: str) -> dict[str, Any]:
    if not scope:
        return {"all_scopes": True}
    named = read_value(scope)
    validation.require(isinstance(named, list) and len(named) == 2, "scope", "[user, agent] in JSON", scope)
    return dict(zip(("user", "agent"), named, strict=True))
