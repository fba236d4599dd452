"""Update or forget a memory."""

from __future__ import annotations

import asyncio
import contextlib
from dataclasses import replace
from typing import Any

from memweave.core import validation
from memweave.core.arguments import Changes
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError, StorageError
from memweave.indexer import Indexer
from memweave.memories import lines
from memweave.memories.catalog import Catalog
from memweave.memories.request import announce, changed_values, check_author, checked_text
from memweave.memories.writer import Writer
from memweave.text.redaction import SecretFilter
from memweave.types import Memory
from memweave.workspace.edit import Edit


class Reviser:
    def __init__(self, writer: Writer, catalog: Catalog, indexer: Indexer) -> None:
        self._writer, self._catalog, self._indexer = writer, catalog, indexer
        self._config = indexer.workspace.config

    async def update(self, memory_id: str, text: str | None, filters: Filters, changes: Changes) -> Memory:
        validation.known_names("update", changes, Changes.__annotations__)
        secrets = SecretFilter(self._config.secrets)
        if text is not None:
            text = await asyncio.to_thread(checked_text, text, secrets)
        values = await asyncio.to_thread(changed_values, changes, self._config, secrets)
        check_author(values, filters)
        if text is None and not values:
            raise ConfigError("update needs a new text or another value to change")
        memory = await self._revise(memory_id, filters, text=text, **values)
        with contextlib.suppress(StorageError):  # the next search embeds it
            await self._indexer.embed_new()
        return replace(memory, redacted=announce(secrets))

    async def forget(self, memory_id: str, filters: Filters, reason: str | None) -> Memory:
        secrets = SecretFilter(self._config.secrets)
        values = await asyncio.to_thread(changed_values, {"reason": reason}, self._config, secrets)
        memory = await self._revise(memory_id, filters, struck=True, pending=None, **values)
        return replace(memory, redacted=announce(secrets))

    async def _revise(self, memory_id: str, filters: Filters, **revision: Any) -> Memory:
        async with self._writer.locked():
            await self._indexer.catch_up(always=True)
            copies = await self._catalog.own_copies(memory_id, filters)
            latest = copies[0]
            if all(copy.status == "forgotten" for copy in copies if copy.rev == latest.rev):
                if revision.get("struck"):
                    return latest
                successor = (
                    f"; {latest.replaced_by} replaced it"
                    if latest.replaced_by
                    else "; remember it again to bring it back"
                )
                raise ConfigError(f"{latest.id} was forgotten{successor}")
            derived = await self._catalog.derived_from([latest]) if revision.get("struck") else []

            def change(edit: Edit) -> None:
                lines.revise(edit, copies, **revision)
                for record in derived:
                    lines.revise(edit, [record.memory], struck=True, pending=None)

            written = await self._writer.apply(change)
        memory = await asyncio.to_thread(
            lines.as_written, written.edit, [copy.path for copy in copies], latest.id
        )
        return replace((await self._catalog.checked([memory]))[0], indexed=written.indexed)
