"""The routes that list what waits for review: changes, proposals, conflicts and history."""

from __future__ import annotations

import asyncio
import contextlib
import hashlib
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from memweave.core import validation
from memweave.core.paths import PREFERENCES, is_under
from memweave.exceptions import GitError
from memweave.history.diff import fingerprint
from memweave.markdown.note import Note
from memweave.memories.update import parts_by_id, source_of
from memweave.types import Change, to_json
from memweave.web.read_routes import ReadingViews, View
from memweave.web.render import to_html
from memweave.workspace.workspace import file_hash

_CONFLICTS = 50
_MOST_LISTED = 500


def digest(changes: Sequence[Change]) -> str:
    return hashlib.sha256(" ".join(map(fingerprint, changes)).encode()).hexdigest()


def group_of(change: Change, by: str) -> str:
    memory = change.after or change.before
    assert memory
    return (memory.author or memory.agent or "No author") if by == "author" else change.path


def matching(changes: Sequence[Change], words: str, by: str) -> list[Change]:
    def matches(change: Change) -> bool:
        about = " ".join([change.kind, change.id, change.path, group_of(change, "author"), change.text])
        return all(word in about.casefold() for word in words.casefold().split())

    return sorted(filter(matches, changes), key=lambda change: group_of(change, by))


def cards(
    shown: Sequence[Change],
    every: Sequence[Change],
    notes: Sequence[Note],
    hashes: Mapping[str, str],
    by: str,
) -> list[dict[str, Any]]:
    sources = {
        (note.path, name): source_of(note, part) for note in notes for name, part in parts_by_id(note).items()
    }
    replacing = Counter(change.after.replaced_by for change in every if change.after)
    return [
        {
            **to_json(change),
            "html": to_html(change.text, change.path),
            "hash": hashes.get(change.path, file_hash(b"")),
            "digest": fingerprint(change),
            "group": group_of(change, by),
            "source": sources.get((change.path, change.id), change.text),
            "replaces": replacing[change.id],
        }
        for change in shown
    ]


class Views(ReadingViews):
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
        paths = [path for path in hashes if is_under(PREFERENCES, path)]
        users: dict[str | None, dict[str, View]] = {}
        for note in await self._notes(paths):
            for part in note.memories():
                if part.kind == "preference" and not part.entry.struck:
                    line = {"key": part.entry.type, "value": part.entry.text, "path": note.path}
                    users.setdefault(part.memory.user, {})[part.entry.type] = line | {
                        "id": part.memory.id,
                        "hash": hashes[note.path],
                    }
        return {"users": [{"user": user, "values": list(values.values())} for user, values in users.items()]}

    async def _log(self) -> list[View]:
        commits = await self._memory.log(5)
        return [{"rev": c.rev, "at": c.at, "subject": c.message.partition("\n")[0]} for c in commits]


def _page_start(wanted: int, size: int, total: int) -> int:
    """A page that has emptied gives way to the last one."""
    validation.whole_number("limit", size, 1, _MOST_LISTED)
    return min(wanted, max(total - 1, 0) // size * size)
