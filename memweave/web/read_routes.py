"""The routes that read: search, notes with their links, and the graph."""

from __future__ import annotations

import asyncio
import datetime as dt
import functools
import hashlib
import itertools
import json
import os
import posixpath
import re
from collections.abc import Awaitable, Callable, Collection, Sequence
from typing import Any, TypeVar
from urllib.parse import unquote

from memweave.api.lifecycle import Runtime, with_runtime, with_store
from memweave.api.memweave import MemWeave
from memweave.core import validation
from memweave.core.filters import Filters, is_recorded, make_filters
from memweave.core.protocols import IndexView
from memweave.core.records import ANY_STATUS, EDITABLE, Record, Selection
from memweave.exceptions import StorageError
from memweave.history.log import History
from memweave.history.review import with_git
from memweave.history.uncommitted import SETTINGS
from memweave.markdown.inline import without_bullet
from memweave.markdown.mark import read_value
from memweave.markdown.note import Note, Part
from memweave.markdown.wikilinks import links_in, name_key
from memweave.search.query import read_question
from memweave.search.searcher import pieces
from memweave.text.tokenizer import normalize
from memweave.types import Entity, Graph, Memory, Relation, SearchResult, to_json
from memweave.web import render
from memweave.web.render import snippet_html
from memweave.workspace.workspace import Workspace

_MOST_DRAWN = 120

_SUFFIX = re.compile(r"\.(?:md|markdown|mdx)$")

T = TypeVar("T")
View = dict[str, Any]

_HITS = 20
_SESSIONS = 50
_BLOCKS_A_PAGE = 400
_NOTES_A_PAGE = 20
_BLOCKS_A_DAY = 12


def drawing(graph: Graph, files: Sequence[Record], chosen: str, day: dt.date) -> dict[str, Any]:
    """`files` are the records of the entities' own files. The relations of `chosen` come first."""
    entities = {name_key(name): known for known in graph.entities for name in (*known.aliases, known.name)}
    kinds = {(name_key(r.link.source), _owner(r.memory)): r.link.relation for r in files if r.link}
    ends = ((name, link) for link in graph.relations for name in (link.source, link.target))
    present = dict.fromkeys([*((name_key(name), _owner(link)) for name, link in ends), *kinds])
    centre = entities.get(name_key(chosen))
    nodes: dict[str, dict[str, Any]] = {}

    def node(entity: Entity, owner: tuple[str | None, str | None]) -> str:
        key = name_key(entity.name)
        user, agent = owner = (None, None) if (key, (None, None)) in present else owner
        name = json.dumps([key, user, agent])
        about = {"id": name, "user": user, "agent": agent, "chosen": entity == centre}
        nodes.setdefault(name, to_json(entity) | about | {"kind": kinds.get((key, owner)) or entity.kind})
        return name

    relations = [
        to_json(link)
        | {"holds": link.holds_on(day)}
        | {
            end: node(entities[name_key(name)], _owner(link))
            for end, name in (("from", link.source), ("to", link.target))
        }
        for link in sorted(
            graph.relations, key=lambda r: not centre or centre.name not in (r.source, r.target)
        )
    ]
    for key, owner in kinds:
        if key in entities:
            node(entities[key], owner)
    drawn = dict(list(nodes.items())[:_MOST_DRAWN])
    return {
        "entities": list(drawn.values()),
        "relations": [link for link in relations if link["from"] in drawn and link["to"] in drawn],
        "total": len(nodes),
    }


def _owner(line: Memory | Relation) -> tuple[str | None, str | None]:
    """All of one user's agents mean the same person by a name."""
    return line.user, None if line.user else line.agent


async def target_of(view: IndexView, link: str, source: str, paths: Collection[str]) -> str | None:
    """The file that `link` in the note `source` means: by its path, else its name, else a title or alias."""
    beside = _key(posixpath.normpath(posixpath.join(posixpath.dirname(source), link)))
    wanted, keys = _key(link).lstrip("/"), {path: _key(path) for path in paths}
    found = [path for path, key in keys.items() if key == beside]
    found = found or [path for path, key in keys.items() if f"/{key}".endswith(f"/{wanted}")]
    if not found:
        named = await view.records(Selection(("name", "entity"), objects=(name_key(link),)))
        found = [record.memory.path for record in named]

    def distance(path: str) -> tuple[int, int, str]:
        return -posixpath.commonprefix([path, source]).count("/"), path.count("/"), path

    return min(found, key=distance, default=None)


async def backlinks(view: IndexView, note: Note, paths: Collection[str]) -> list[Record]:
    """The lines of other notes that link to this one, the newest first."""
    names = (_key(note.path).rpartition("/")[2], note.title, *note.front.values.get("aliases", ()))
    linking = Selection(("mention", "relation", "memory"), objects=tuple(map(name_key, names)))
    found = {(r.memory.path, r.memory.start_line): r for r in await view.records(linking)}
    has_namesake = sum(_key(path).rpartition("/")[2] == names[0] for path in paths) > 1

    async def leads_here(line: Memory) -> bool:
        links = [link for link in links_in(line.text) if _key(link).rpartition("/")[2] == names[0]]
        return not links or note.path in [await target_of(view, link, line.path, paths) for link in links]

    others = [record for record in found.values() if record.memory.path != note.path]
    return [record for record in others if not has_namesake or await leads_here(record.memory)]


def _key(path: str) -> str:
    # Logseq stores the page a/b as a___b.md, or earlier as a%2Fb.md.
    return _SUFFIX.sub("", normalize(unquote(path)).casefold()).replace("___", "/")


class ReadingViews:
    """A `scope` is a JSON list of a user and an agent, whose view it gives. Without one, a view has all."""

    def __init__(self, memory: MemWeave) -> None:
        self._memory = memory
        self._version: tuple[int | None, str] = None, ""

    async def version(self) -> View:
        """A text that changes whenever a file does, or the commit that the files are compared with."""

        async def current(runtime: Runtime) -> str:
            await runtime.indexer.sync()
            if (generation := (await runtime.index.state()).generation) != self._version[0]:
                files = [(file.path, file.hash) for file in await runtime.index.files()]
                self._version = generation, hashlib.sha256(ascii(files).encode()).hexdigest()
            return self._version[1]

        def in_git(history: History) -> list[object]:
            settings = [history.on_disk(path) for path in SETTINGS]
            return [settings, *((git.folder, git.head()) for git in history.repositories)]

        state = [await with_runtime(self._memory, current), await self._with_git(in_git)]
        return {"version": hashlib.sha256(ascii(state).encode()).hexdigest()}

    async def scopes(self) -> View:
        owners = await self._in_view(lambda view: view.owners())
        wider = {pair for user, agent in owners for pair in ((user, agent), (user, None), (None, agent))}
        return {"scopes": sorted(wider - {(None, None)}, key=lambda s: (not s[0], s[0] or "", s[1] or ""))}

    async def search(self, q: str, scope: str = "", limit: int = _HITS) -> View:
        hits = await self._memory.search(q, max_results=limit, explain=True, **_caller(scope))
        cut = functools.partial(pieces, question=read_question(q, dt.date.today()))
        ids = tuple(found.id for hit in hits for found in (hit, *hit.later) if found.id)
        lines = await self._in_view(lambda view: view.records(Selection(EDITABLE, ANY_STATUS, ids)))
        memories = {record.memory.id: record.memory for record in lines}
        root = await asyncio.to_thread(os.path.realpath, self._memory.config.workspace_dir)

        def shown(hit: SearchResult) -> View:
            text, is_own = without_bullet(hit.snippet), os.path.realpath(hit.workspace or root) == root
            memory = memories.get(hit.id or "") if is_own else None
            return {
                **to_json(hit),
                "pieces": cut(text),
                "html": snippet_html(text.removeprefix(f"[{hit.type}] "), cut),
                "elsewhere": None if is_own else hit.workspace,
                "memory": memory,
                "author": memory and memory.author,
                "is_turn": bool(memory and is_recorded(memory) and memory.origin),
                "later": list(map(shown, hit.later)),
            }

        return {
            "hits": await asyncio.to_thread(list, map(shown, hits)),
            "best_score": hits.best_score,
            "min_score": hits.min_score,
        }

    async def context(self, q: str = "", scope: str = "") -> View:
        return {"context": await self._memory.context(q or None, **_caller(scope))}

    async def files(self) -> View:
        files = await self._memory.files(refresh=True)
        return {"total": len(files), "files": files}

    async def file(self, path: str, line: int = 1, link: str = "", at: str = "") -> View:
        """With a `link`, the note that it leads to from `path`. `at` is a heading, a ^block or a footnote."""
        paths = await self._paths()
        if link:
            target = await self._in_view(functools.partial(target_of, link=link, source=path, paths=paths))
            if target is None:
                return {"missing": link}
            path = target
        if path not in paths:  # `get` resolves another name for a memory file, and refuses any other file
            path = (await self._memory.get(path, all_scopes=True)).path
        if not (notes := await self._notes([path])):
            raise StorageError(f"{path} cannot be read")
        [note] = notes
        found = await asyncio.to_thread(render.line_of, note, at) if at else None
        before = sum(part.block.end < (found or line) for part in note.parts)
        start = min(before, max(len(note.parts) - 1, 0)) // _BLOCKS_A_PAGE * _BLOCKS_A_PAGE
        end = start + _BLOCKS_A_PAGE
        linked = [record.memory for record in await self._in_view(lambda view: backlinks(view, note, paths))]
        return await self._shown(note, note.parts[start:], _BLOCKS_A_PAGE) | {
            "line": found,
            "properties": [] if start else render.properties(note),
            "earlier": note.parts[start - _BLOCKS_A_PAGE].block.start + 1 if start else None,
            "later": note.parts[end].block.start + 1 if end < len(note.parts) else None,
            "backlinks": await asyncio.to_thread(
                lambda: [to_json(m) | {"html": snippet_html(m.text, lambda text: [text])} for m in linked]
            ),
        }

    async def timeline(self, before: str = "9999", start: int = 0) -> View:
        files = await self._memory.files(refresh=True)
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
                shown.append(await self._shown(note, parts, _BLOCKS_A_DAY))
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
        drawn = drawing(found, files, entity, on or self._memory.config.now().date())
        return drawn | {"only_history": only_history and bool(found.relations)}

    async def sessions(self, start: int = 0) -> View:
        found = await self._memory.sessions(all_scopes=True)
        return {"sessions": found[start : start + _SESSIONS], "size": _SESSIONS, "total": len(found)}

    async def session(self, id: str) -> View:
        [found] = await self._memory.sessions(id, all_scopes=True)
        said = [text for exchange in found.exchanges for text in (exchange.prompt, exchange.answer)]
        html = await asyncio.to_thread(lambda: [render.to_html(text, "") for text in said])
        return {"session": found, "prompts": html[::2], "answers": html[1::2]}

    async def _with_git(self, work: Callable[[History], T]) -> T:
        """Outside git, the history has no repository."""
        return await with_store(self._memory, with_git, work, is_optional=True)

    async def _in_view(self, read: Callable[[IndexView], Awaitable[T]], filters: Filters | None = None) -> T:
        async def viewed(runtime: Runtime) -> T:
            await runtime.indexer.sync()
            async with runtime.index.view(filters or Filters(all_scopes=True)) as view:
                return await read(view)

        return await with_runtime(self._memory, viewed)

    async def _paths(self) -> list[str]:
        return [file.path for file in await self._memory.files(refresh=True)]

    async def _notes(self, paths: Sequence[str]) -> list[Note]:
        """Read files that `_paths` has just listed, with no further scan of the workspace."""
        return await asyncio.to_thread(lambda: Workspace(self._memory.config).readable_notes(paths))

    async def _shown(self, note: Note, parts: list[Part], most: int) -> View:
        return {
            "path": note.path,
            "date": note.date,
            "session": next(
                (p.memory.id for p in note.parts if is_recorded(p.memory) and p.memory.origin), None
            ),
            "user": note.owner[0],
            "agent": note.owner[1],
            "warnings": note.warnings[:5],
            "blocks": await asyncio.to_thread(render.rows, note, parts[:most]),
            "rest": max(len(parts) - most, 0),
            "total": len(note.parts),
        }


def _caller(scope: str) -> dict[str, Any]:
    if not scope:
        return {"all_scopes": True}
    named = read_value(scope)
    validation.require(isinstance(named, list) and len(named) == 2, "scope", "[user, agent] in JSON", scope)
    return dict(zip(("user", "agent"), named, strict=True))
