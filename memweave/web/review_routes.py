"""The routes that list what waits for review: changes, proposals, conflicts and history."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Iterable
from pathlib import Path

from memweave.api.lifecycle import with_store
from memweave.core.filters import make_filters
from memweave.core.paths import PREFERENCES, is_personal, is_under
from memweave.core.records import ANY_STATUS, EDITABLE, Selection
from memweave.exceptions import GitError
from memweave.history.blame import Blame
from memweave.history.log import History
from memweave.history.review import with_git
from memweave.history.uncommitted import Uncommitted
from memweave.memories.approve import target_id
from memweave.memories.conflicts import find_conflicts
from memweave.types import Memory
from memweave.web.cards import MOST_CARDS, change_cards, merge_cards, pair_card, proposal_card
from memweave.web.read_routes import ReadingViews, View

_PAIRS = 100
_COMMITS = 5


class Views(ReadingViews):
    """A list also gives the memories that its cards mention, which the page names by their words."""

    async def overview(self) -> View:
        def count_changes(history: History) -> int | None:
            drafts = [Uncommitted(history, git) for git in history.repositories]
            return sum(len(draft.changes) + len(draft.file_changes) for draft in drafts) if drafts else None

        files, changes = await self._memory.files(refresh=True), None
        with contextlib.suppress(GitError):
            changes = await self._with_git(count_changes)
        return {
            "name": Path(self._memory.config.workspace_dir).name,
            "files": len(files),
            "chunks": sum(file.chunks for file in files),
            "changes": changes,
            "pending": len(await self._memory.list_memories(status="pending", all_scopes=True)),
        }

    async def changes(self) -> View:
        try:
            cards, total = await with_store(self._memory, with_git, change_cards)
        except GitError as error:
            return {"unavailable": str(error)}
        mentioned = await self._memories(name for card in cards for name in card["mentions"])
        log = [
            {"rev": c.rev, "at": c.at, "subject": c.message.partition("\n")[0]}
            for c in await self._memory.log(_COMMITS)
        ]
        return {"cards": cards, "total": total, "mentioned": mentioned, "log": log}

    async def pending(self) -> View:
        every = await self._memory.list_memories(status="pending", all_scopes=True)
        notes = await self._notes(sorted({memory.path for memory in every[:MOST_CARDS]}))
        lines = {part.memory.id: part for note in notes for part in note.memories()}
        parts = [lines[memory.id] for memory in every[:MOST_CARDS] if memory.id in lines]
        known = await self._memories(name for part in parts for name in (target_id(part), *part.pair))
        cards = await asyncio.to_thread(lambda: [proposal_card(part, known) for part in parts])
        return {"cards": cards, "total": len(every), "mentioned": known}

    async def conflicts(self) -> View:
        filters = make_filters(self._memory.config.now(), all_scopes=True)
        pairs, total = await with_store(self._memory, find_conflicts, filters, _PAIRS)
        notes = await self._notes(sorted(path for path in await self._paths() if not is_personal(path)))

        def cards(history: History) -> View:
            blame = Blame(history)
            merges = list(merge_cards(history, blame, notes))
            disputed = {name for card in merges for name in card["names"]}
            others = [pair for pair in pairs if disputed.isdisjoint((pair.old.id, pair.new.id))]
            return {
                "cards": [*merges, *(pair_card(blame, pair.old, pair.new) for pair in others)],
                "total": total - len(pairs) + len(others) + len(merges),
            }

        return await self._with_git(cards)

    async def pair(self, one: str, other: str) -> View:
        both = [await self._memory.show(name, all_scopes=True) for name in (one, other)]
        old, new = sorted(both, key=lambda memory: (str(memory.date or ""), memory.start_line))
        return {
            "cards": [await self._with_git(lambda history: pair_card(Blame(history), old, new))],
            "total": 1,
        }

    async def decided(self) -> View:
        cards = []
        for done in await self._memory.resolutions(MOST_CARDS, all_scopes=True):
            names = [done.old.id, done.new.id]
            digest = ascii([names, done.replace, done.old.text, done.new.text])
            cards.append({"key": " ".join(names), "digest": digest, "names": names, "decision": done})
        return {"cards": cards, "total": len(cards)}

    async def forgotten(self) -> View:
        every = (await self._memory.list_memories(status="forgotten", all_scopes=True))[::-1]
        cards = [
            {"key": m.id, "digest": f"{m.id} {m.text}", "names": [m.id], "memory": m}
            for m in every[:MOST_CARDS]
        ]
        mentioned = await self._memories(memory.replaced_by or "" for memory in every[:MOST_CARDS])
        return {"cards": cards, "total": len(every), "mentioned": mentioned}

    async def history(self, id: str) -> View:
        commits = await self._memory.history(id, all_scopes=True)
        versions = (change.after for commit in commits for change in commit.changes if change.after)
        return {"commits": commits, "mentioned": await self._memories(m.replaced_by or "" for m in versions)}

    async def preferences(self) -> View:
        users: dict[str | None, dict[str, View]] = {}
        for note in await self._notes([path for path in await self._paths() if is_under(PREFERENCES, path)]):
            for part in note.memories():
                if part.kind == "preference" and not part.entry.struck:
                    line = {"key": part.entry.type, "text": part.entry.text, "path": note.path}
                    users.setdefault(part.memory.user, {})[part.entry.type] = line | {"id": part.memory.id}
        return {"users": [{"user": user, "values": list(values.values())} for user, values in users.items()]}

    async def _memories(self, ids: Iterable[str]) -> dict[str, Memory]:
        wanted = Selection(EDITABLE, ANY_STATUS, tuple(sorted(set(ids) - {""})))
        return {r.memory.id: r.memory for r in await self._in_view(lambda view: view.records(wanted))}
