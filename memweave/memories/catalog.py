"""Look up memories in the index, by id or as a list."""

from __future__ import annotations

import asyncio
import contextlib
import datetime as dt
import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from memweave.core import validation
from memweave.core.filters import Filters, require_user
from memweave.core.protocols import Index, IndexView
from memweave.core.records import ANY_STATUS, EDITABLE, FIRST_PAGE, PageKey, Record, Selection, page_key
from memweave.exceptions import (
    IndexUnavailableError,
    MemoryNotFoundError,
    OutdatedError,
    ScopeError,
    UserRequiredError,
)
from memweave.indexer.indexer import Indexer
from memweave.markdown.mark import ID
from memweave.search.ranking.boosts import importance_on
from memweave.types import Memory
from memweave.workspace.citations import is_stale

log = logging.getLogger(__name__)


class Catalog:
    def __init__(self, index: Index, indexer: Indexer, expected: Mapping[str, str] | None = None) -> None:
        """`expected` has, by id, the texts that the caller was shown."""
        self.view, self._index, self._indexer = index.view, index, indexer
        self._expected, self._has_warned = expected or {}, False

    def require_wording(self, name: str, versions: Sequence[Memory]) -> None:
        if name in self._expected and all(memory.text != self._expected[name] for memory in versions):
            raise OutdatedError(f"{name} has changed since it was shown; nothing was written")

    async def records(self, filters: Filters, selection: Selection) -> list[Record]:
        """Read records from the index as it is. The caller decides whether to index changed files first."""
        async with self.view(filters) as view:
            found = await view.records(selection)
        checked = await self.checked([record.memory for record in found])
        return [r if r.memory is m else replace(r, memory=m) for r, m in zip(found, checked, strict=True)]

    async def checked(self, memories: list[Memory]) -> list[Memory]:
        """Mark as stale those whose cited code has changed."""
        if not any(memory.cite for memory in memories):
            return memories
        root = self._indexer.workspace.root
        return await asyncio.to_thread(
            lambda: [replace(m, stale=True) if is_stale(root, m.cite) else m for m in memories]
        )

    async def listed(
        self, filters: Filters, selection: Selection, today: dt.date, after: str | None
    ) -> list[Memory]:
        """The oldest first. A limit keeps the newest, or with `after` those that follow that memory."""
        validation.require(isinstance(after, str | None), "after", 'an id, or "" for the first page', after)
        await self._indexer.sync()
        if after is None:
            memories = sorted(
                (record.memory for record in await self.records(filters, selection)), key=page_key
            )
        else:
            memories = await self.checked(await self._page(filters, selection, after.strip()))
        return [_as_of(memory, today) for memory in memories]

    async def shown(self, memory_id: str, filters: Filters, today: dt.date) -> Memory:
        await self._indexer.sync()
        copies = await self.copies(memory_id, filters)
        return _as_of(next((copy for copy in copies if copy.status == "forgotten"), copies[0]), today)

    async def users(self) -> list[str]:
        await self._indexer.sync()
        async with self.view(Filters(all_scopes=True)) as view:
            return sorted({user for user, _ in await view.owners() if user})

    async def check_no_user(self, filters: Filters, others: Collection[str | None] = ()) -> None:
        """Refuse a write that omits its user, where that could share one user's words with another.

        `others` are the users of the same write.
        """
        is_required = self._indexer.workspace.config.require_user
        if is_required is not None:
            require_user(is_required, filters)
            return
        users = set(filter(None, others))
        with contextlib.suppress(IndexUnavailableError):  # a write still reaches its file
            users.update(await self.users())
        advice = "pass user=NAME, or shared=True if it is for everyone; require_user = false ends this check"
        if len(users) > 1:
            raise UserRequiredError(f"this workspace has several users, and this write names none; {advice}")
        if users and not self._has_warned:
            self._has_warned = True
            log.warning("a write names no user, which is refused once there is a second user; %s", advice)

    async def paths_of(self, user: str | None) -> list[str]:
        """The files that hold shared lines or lines of `user`; with no user, all files."""
        if user is None:
            return sorted(await self._index.stamps())
        async with self.view(Filters(user=user, every_agent=True, replaced_too=True)) as view:
            return sorted(await view.paths())

    async def _page(self, filters: Filters, selection: Selection, after: str) -> list[Memory]:
        """An id that stands in several files is listed, and continued from, at its first place."""
        scope = Filters(user=filters.user, agent=filters.agent, all_scopes=filters.all_scopes)
        page: list[Memory] = []
        async with self.view(filters) as view:  # one snapshot, since a write may move every line of a file
            key = FIRST_PAGE
            if after:
                ids = [after] if ID.fullmatch(after) else []
                places = await _first_places(view, ids) or await _first_places(view.under(scope), ids)
                if after not in places:
                    raise not_found(after)
                key = places[after]
            while len(page) != selection.limit:
                rest = selection.limit and selection.limit - len(page)
                found = [r.memory for r in await view.records(replace(selection, after=key, limit=rest))]
                first = await _first_places(view, [memory.id for memory in found])
                page += [memory for memory in found if first[memory.id] == page_key(memory)]
                if len(found) != rest:
                    break
                key = page_key(found[-1])
        return page

    async def copies(self, memory_id: str, filters: Filters) -> list[Memory]:
        """The lines with this id that the caller may see, the latest revision first."""
        validation.nonempty_text("the id", memory_id)
        ids = (memory_id.strip(),) if ID.fullmatch(memory_id.strip()) else ()
        found = await self.records(filters, Selection(EDITABLE, ANY_STATUS, ids))
        self.require_wording(memory_id, [r.memory for r in found])  # an edit changes a typed line's id
        if not found:
            raise not_found(memory_id)
        return sorted((record.memory for record in found), key=lambda memory: -memory.rev)

    async def derived_from(self, memories: Sequence[Memory]) -> list[Record]:
        """Find the relations that were extracted from these memories, and so must end with them."""
        owners = {memory.id: (memory.user, memory.agent) for memory in memories}
        found = await self.records(
            Filters(all_scopes=True), Selection(("relation",), ("active", "pending"), origins=tuple(owners))
        )
        return [r for r in found if owners.get(r.memory.origin or "") == (r.memory.user, r.memory.agent)]

    async def own_copies(self, memory_id: str, filters: Filters) -> list[Memory]:
        """Like `copies`, but only those that the caller may change, including expired ones."""
        found = await self.copies(memory_id, replace(filters, now=None))
        if own := [memory for memory in found if filters.owns(memory)]:
            return own
        whose = "everyone" if not (found[0].user or found[0].agent) else "a wider scope"
        raise ScopeError(
            f"{found[0].id} is shared with {whose}; only a call in its own scope may change it, "
            "but any may propose a change by adding pending=true"
        )


async def _first_places(view: IndexView, ids: Sequence[str]) -> dict[str, PageKey]:
    found = (record.memory for record in await view.records(Selection(EDITABLE, ANY_STATUS, tuple(ids))))
    return {memory.id: page_key(memory) for memory in sorted(found, key=page_key, reverse=True)}


def _as_of(memory: Memory, today: dt.date) -> Memory:
    return replace(
        memory, effective_importance=importance_on(today, memory.importance, memory.type, memory.date)
    )


def not_found(memory_id: str) -> MemoryNotFoundError:
    return MemoryNotFoundError(
        f"no memory {memory_id[:70]!r} in this scope; `mem list` shows ids, and a private one needs "
        f"--user or --agent"
    )
