"""Record a decision on two memories: the later replaces the earlier, or both hold.

A replacement strikes the old line. That both hold is a verdict: a line of its own, so that it survives a
merge with any edit of the two memories. A decision that waits for approval is a pending verdict.
"""

from __future__ import annotations

import asyncio
import os
from collections.abc import Mapping
from dataclasses import replace

from memweave.core import places, validation
from memweave.core.records import Selection, pair_key
from memweave.core.scope import Filters, share_a_reader
from memweave.exceptions import ConfigError, OutdatedError
from memweave.indexer import Indexer
from memweave.markdown.entries import Entry
from memweave.markdown.fields import with_values
from memweave.markdown.note import Owner, Part, short_id
from memweave.memories import lines
from memweave.memories.catalog import Catalog
from memweave.memories.request import changed_values, scope_opening
from memweave.memories.writer import Writer
from memweave.text.facts import fact_key
from memweave.text.redaction import SecretFilter
from memweave.types import Conflict, Memory, Resolution
from memweave.workspace.edit import Edit

_QUOTED_CHARS = 200


class Resolver:
    def __init__(self, writer: Writer, catalog: Catalog, indexer: Indexer) -> None:
        self._writer, self._catalog, self._indexer = writer, catalog, indexer
        self._config = indexer.workspace.config

    async def resolve(
        self,
        old_id: str,
        new_id: str,
        replaces: bool,
        filters: Filters,
        reason: str | None,
        *,
        pending: bool = False,
    ) -> Resolution:
        validation.boolean("replace", replaces)
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            why = self._cleaned(reason)
            olds, news = await self._pair(old_id, new_id, replaces, filters)
            if pending:
                return await self._propose(olds[0], news[0], replaces, filters, why)
            return await self._decide(olds, news, replaces, filters, why)

    async def settle(
        self, seen: Conflict, replaces: bool, filters: Filters, reason: str | None, *, pending: bool
    ) -> Resolution:
        """Record a model's decision, unless either memory has changed since the model saw it."""
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            olds, news = await self._pair(seen.old.id, seen.new.id, replaces, filters)
            old, new = olds[0], news[0]
            if _wording(old, new) != _wording(seen.old, seen.new):
                raise OutdatedError(f"{seen.old.id} or {new.id} changed while the model was deciding")
            why = self._cleaned(reason)
            if pending:
                return await self._propose(old, new, replaces, filters, why)
            return await self._decide(olds, news, replaces, filters, why)

    async def _propose(
        self, old: Memory, new: Memory, replaces: bool, filters: Filters, why: str | None
    ) -> Resolution:
        first, second = (f"“{' '.join(memory.text.split())[:_QUOTED_CHARS]}”" for memory in (old, new))
        text = f"{first} is replaced by {second}" if replaces else f"{first} and {second} both hold"
        values = {
            "pending": True,
            "op": "replace" if replaces else "both",
            "of": _wording(old, new),
            "why": why,
        }
        written = await self._writer.apply(lambda edit: self._add(edit, text, old, new, filters, values))
        return Resolution(old, new, replaces, why, written.value)

    async def approve(self, proposal: Part, filters: Filters) -> Memory:
        """Carry out a pending verdict, and return the later memory. The caller holds the write lock."""
        fields, verdict = proposal.entry.fields, proposal.memory
        replaces = fields.get("op") == "replace"
        olds, news = await self._pair(*proposal.pair, replaces, filters)
        if _wording(olds[0], news[0]) != fields.get("of"):
            raise ConfigError(
                f"{olds[0].id} or {news[0].id} has changed since {verdict.id} was proposed; forget it"
            )
        return (await self._decide(olds, news, replaces, filters, verdict.reason)).new

    async def _decide(
        self, olds: list[Memory], news: list[Memory], replaces: bool, filters: Filters, why: str | None
    ) -> Resolution:
        old, new = olds[0], news[0]
        day = new.date or self._config.now().date()
        if old.status == "forgotten":  # it was decided the same way before
            return Resolution(old, new, True, old.reason)
        relations = await self._catalog.derived_from([old]) if replaces else []
        earlier = Selection(("verdict",), ("active", "pending"), facts=(pair_key(old.id, new.id),))
        verdicts = [
            record.memory for record in await self._catalog.records(replace(filters, type=None), earlier)
        ]

        def change(edit: Edit) -> None:
            for verdict in verdicts:
                if verdict.status == "pending" or replaces:
                    for part in edit.draft(verdict.path).find(verdict.id):
                        edit.draft(verdict.path).remove(part)
            if replaces:
                lines.revise(edit, olds, struck=True, by=new.id, why=why)
                lines.end_relations(edit, relations, day)
                # A typed line's id must be written down, or an edit would break the chain.
                if filters.owns(new):
                    lines.revise(edit, news, id=new.id, pinned=old.pinned or new.pinned)
            elif not any(verdict.status == "active" for verdict in verdicts):
                self._add(edit, f"{old.id} and {new.id} both hold.", old, new, filters, {"why": why})

        edit = (await self._writer.apply(change)).edit
        old, new = await asyncio.to_thread(
            lambda: [lines.as_written(edit, [c.path for c in found], found[0].id) for found in (olds, news)]
        )
        return Resolution(old, new, replaces, why)

    async def _pair(
        self, old_id: str, new_id: str, replaces: bool, filters: Filters
    ) -> tuple[list[Memory], list[Memory]]:
        """The copies of the old memory and of the new one, if this decision can be made on them."""
        olds = await (self._catalog.own_copies if replaces else self._catalog.copies)(old_id, filters)
        news = await self._catalog.copies(new_id, filters)
        old, new = olds[0], news[0]
        if old.id == new.id:
            raise ConfigError(f"a conflict is between two memories, but {old.id} was named twice")
        for memory in (new,) if replaces and old.replaced_by == new.id else (old, new):
            if memory.status != "active":
                state = (
                    f"was replaced by {memory.replaced_by}" if memory.replaced_by else f"is {memory.status}"
                )
                raise ConfigError(f"{memory.id} {state}, so there is nothing to resolve")
        if not share_a_reader(replace(old, namespace=None), new):
            raise ConfigError(
                f"{old.id} and {new.id} are private to different scopes, so they cannot conflict"
            )
        if replaces and not Filters(user=old.user, agent=old.agent).sees(new.user, new.agent):
            raise ConfigError(
                f"{new.id} is more private than {old.id}, whose other readers would lose the fact"
            )
        return olds, news

    def _add(
        self, edit: Edit, text: str, old: Memory, new: Memory, filters: Filters, values: Mapping[str, object]
    ) -> str:
        # It binds only its caller, and is no more public than the memories that it names.
        owner: Owner = (filters.user or old.user or new.user, filters.agent or old.agent or new.agent)
        verdict_id = short_id(os.urandom(8))
        scope = {"user": owner[0], "agent": owner[1], "ns": old.namespace or new.namespace}
        fields = with_values(
            {}, id=verdict_id, at=self._config.now(), pair=f"{old.id},{new.id}", **scope, **values
        )
        path = edit.privacy.place(places.verdicts_file(*owner), owner)
        edit.appendable(path, scope_opening(owner)).add(Entry(text, "verdict", fields=fields), owner)
        return verdict_id

    def _cleaned(self, reason: str | None) -> str | None:
        return changed_values({"reason": reason}, self._config, SecretFilter(self._config.secrets)).get("why")


def _wording(old: Memory, new: Memory) -> str:
    return fact_key(f"{old.text}\n{new.text}")
