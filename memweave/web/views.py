"""The data for each view of the page. It includes all scopes."""

from __future__ import annotations

import asyncio
import contextlib
import datetime as dt
import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memweave.api.store import MemWeave
from memweave.core import places, validation
from memweave.exceptions import GitError, StorageError
from memweave.history.changes import fingerprint
from memweave.markdown.note import Note
from memweave.markdown.plain import without_bullet
from memweave.search.question import read_question
from memweave.search.snippets import pieces
from memweave.types import SearchResult, to_json
from memweave.web.rendering import blocks, to_html
from memweave.web.reviewing import cards, digest, group_of, matching
from memweave.workspace.folder import Workspace

View = dict[str, Any]

_HITS = 20
_CONFLICTS = 50
_BLOCKS_A_PAGE = 400
_DAYS_A_PAGE = 14
_BLOCKS_A_DAY = 12
_MOST_LISTED = 500
_MOST_DRAWN = 120


class Views:
    """Hashes are read before texts, so that an edit is refused if its file changed in between."""

    def __init__(self, memory: MemWeave) -> None:
        self._memory = memory

    async def overview(self) -> View:
        files = await self._memory.files(refresh=True)
        changes = None
        with contextlib.suppress(GitError):
            changes = len(await self._memory.diff())
        return {
            "name": Path(self._memory.config.workspace_dir).name,
            "files": len(files),
            "chunks": sum(file.chunks for file in files),
            "changes": changes,
            "pending": len(await self._memory.list_memories(status="pending", all_scopes=True)),
        }

    async def search(self, q: str) -> View:
        hits = await self._memory.search(q, max_results=_HITS, all_scopes=True, explain=True, also=[])
        question = read_question(q, dt.date.today())

        def shown(hit: SearchResult) -> View:
            marked = pieces(without_bullet(hit.snippet), question)
            return {**to_json(hit), "pieces": marked, "later": list(map(shown, hit.later))}

        return {
            "hits": list(map(shown, hits)),
            "best_score": hits.best_score,
            "min_score": hits.min_score,
        }

    async def files(self) -> View:
        files = await self._memory.files(refresh=True)
        latest = sorted(files, key=lambda file: -file.mtime)[:_MOST_LISTED]
        return {"total": len(files), "files": sorted(latest, key=lambda file: file.path)}

    async def file(self, path: str, line: int = 1) -> View:
        hashes = await self._hashes()
        if path not in hashes:  # `get` resolves another name for a memory file, and refuses any other file
            path = (await self._memory.get(path, all_scopes=True)).path
        if not (notes := await self._notes([path])):
            raise StorageError(f"{path} cannot be read")
        [note] = notes
        at = sum(part.block.end < line for part in note.parts)
        start = min(at, max(len(note.parts) - 1, 0)) // _BLOCKS_A_PAGE * _BLOCKS_A_PAGE
        end = start + _BLOCKS_A_PAGE
        return await self._shown(note, hashes, start, end) | {
            "earlier": note.parts[start - _BLOCKS_A_PAGE].block.start + 1 if start else None,
            "later": note.parts[end].block.start + 1 if end < len(note.parts) else None,
        }

    async def timeline(self, before: str = "9999") -> View:
        files = await self._memory.files(refresh=True)
        hashes = {file.path: file.hash for file in files}
        dated = sorted(
            ((str(f.date), f.path) for f in files if f.date and str(f.date) < before), reverse=True
        )
        days = [(day, [path for _, path in group]) for day, group in itertools.groupby(dated, lambda d: d[0])]
        shown = []
        for day, paths in days[:_DAYS_A_PAGE]:
            notes = [
                await self._shown(n, hashes, 0, _BLOCKS_A_DAY)
                for n in await self._notes(paths[:_DAYS_A_PAGE])
            ]
            shown.append({"date": day, "files": notes})
        return {"days": shown, "more": len(days) > _DAYS_A_PAGE}

    async def changes(self, q: str = "", by: str = "file", start: int = 0, limit: int = _MOST_LISTED) -> View:
        hashes = await self._hashes()
        try:
            found = await self._memory.diff()
        except GitError as error:
            return {"unavailable": str(error)}
        listed = matching(found, q, by)
        start = _page_start(start, limit, len(listed))
        page = listed[start : start + limit]
        notes = await self._notes(sorted({change.path for change in page if change.path in hashes}))
        return {
            "changes": await asyncio.to_thread(cards, page, found, notes, hashes, by),
            "start": start,
            "total": len(found),
            "digest": digest(found),
            "digests": list(map(fingerprint, found)),
            "matching": [(fingerprint(change), group_of(change, by)) for change in listed],
            "log": await self._log(),
        }

    async def pending(self, start: int = 0, limit: int = _MOST_LISTED) -> View:
        hashes = await self._hashes()
        every = await self._memory.list_memories(status="pending", all_scopes=True)
        start = _page_start(start, limit, len(every))
        waiting = every[start : start + limit]
        notes = await self._notes(sorted({memory.path for memory in waiting}))
        parts = {part.memory.id: part for note in notes for part in note.memories()}
        proposals = []
        for part in filter(None, (parts.get(memory.id) for memory in waiting)):
            memory = part.memory
            old = "" if part.kind == "verdict" else part.entry.fields.get("of", "").partition(".")[0]
            proposals.append(
                {
                    "memory": memory,
                    "html": to_html(memory.text, memory.path),
                    "hash": hashes.get(memory.path),
                    "operation": part.entry.fields.get("op", "add"),
                    "old": parts[old].memory.text if old in parts else old,
                }
            )
        return {"proposals": proposals, "start": start, "total": len(every)}

    async def conflicts(self) -> View:
        repeated = dict.fromkeys(fault.id for fault in await self._memory.check() if fault.id)
        return {
            "conflicts": await self._memory.conflicts(_CONFLICTS, all_scopes=True),
            "merges": [
                await self._memory.versions(name, all_scopes=True) for name in [*repeated][:_CONFLICTS]
            ],
        }

    async def history(self, id: str) -> View:
        return {"commits": await self._memory.history(id, all_scopes=True)}

    async def preferences(self) -> View:
        hashes = await self._hashes()
        paths = [path for path in hashes if path.startswith(f"{places.PREFERENCES}/")]
        users: dict[str | None, dict[str, View]] = {}
        for note in await self._notes(paths[:_MOST_LISTED]):
            for part in note.memories():
                if part.kind == "preference" and not part.entry.struck:
                    line = {"key": part.entry.type, "value": part.entry.text, "path": note.path}
                    users.setdefault(part.memory.user, {})[part.entry.type] = line | {
                        "id": part.memory.id,
                        "hash": hashes[note.path],
                    }
        return {"users": [{"user": user, "values": list(values.values())} for user, values in users.items()]}

    async def graph(self, entity: str = "", ended: int = 0) -> View:
        found = await self._memory.graph(
            entity or None, depth=2 if entity else 1, history=bool(ended), all_scopes=True
        )
        drawn = {known.name: known for known in found.entities[:_MOST_DRAWN]}
        today = self._memory.config.now().date()
        relations = [
            to_json(link) | {"holds": link.holds_on(today)}
            for link in found.relations
            if link.source in drawn and link.target in drawn
        ]
        return {"entities": list(drawn.values()), "relations": relations, "total": len(found.entities)}

    async def _log(self) -> list[View]:
        commits = await self._memory.log(5)
        return [{"rev": c.rev, "at": c.at, "subject": c.message.partition("\n")[0]} for c in commits]

    async def _hashes(self) -> dict[str, str]:
        return {file.path: file.hash for file in await self._memory.files(refresh=True)}

    async def _notes(self, paths: Sequence[str]) -> list[Note]:
        """Read files that `_hashes` has just listed, with no further scan of the workspace."""
        return await asyncio.to_thread(lambda: Workspace(self._memory.config).readable_notes(paths))

    async def _shown(self, note: Note, hashes: dict[str, str], start: int, end: int) -> View:
        return {
            "path": note.path,
            "hash": hashes.get(note.path),
            "date": note.date,
            "user": note.owner[0],
            "agent": note.owner[1],
            "warnings": note.warnings[:5],
            "blocks": await asyncio.to_thread(list, blocks(note, note.parts[start:end])),
            "rest": max(len(note.parts) - end, 0),
            "total": len(note.parts),
        }


def _page_start(wanted: int, size: int, total: int) -> int:
    """A page that has emptied gives way to the last one."""
    validation.whole_number("limit", size, 1, _MOST_LISTED)
    return min(wanted, max(total - 1, 0) // size * size)
