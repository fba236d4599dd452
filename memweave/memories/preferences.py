"""Preferences: exact values by key, in one file for each user."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from memweave.core import validation
from memweave.core.filters import checked_name, make_filters
from memweave.core.paths import is_personal, preferences_file
from memweave.core.records import Selection
from memweave.exceptions import ConfigError
from memweave.markdown.entry import TYPE, Entry
from memweave.markdown.mark import read_value, write_value
from memweave.memories.request import announce, scope_opening
from memweave.memories.store import Store, Transaction
from memweave.text.redaction import SecretFilter
from memweave.types import Memory
from memweave.workspace.transaction import ChangeSet

_UNSET = object()


async def read_preferences(store: Store, user: str | None) -> dict[str, Any]:
    """The user's values over the shared ones."""
    await store.indexer.sync()
    return {line.type: read_value(line.text) for line in await _lines(store, user)}


async def set_preferences(store: Store, user: str | None, values: Mapping[str, Any]) -> dict[str, Any]:
    validation.require(isinstance(values, Mapping), "the preferences", "a dict", values)
    secrets = SecretFilter(store.config.secrets)
    checked = await asyncio.to_thread(
        lambda: {
            _key(key): secrets.clean(validation.as_json(key, value), key) for key, value in values.items()
        }
    )
    announce(secrets)
    return await _write(store, user, checked)


async def unset_preference(store: Store, user: str | None, key: str) -> dict[str, Any]:
    return await _write(store, user, {_key(key): _UNSET})


async def _lines(store: Store, user: str | None) -> list[Memory]:
    """List the preference lines so that a later one overrides an earlier one."""
    records = await store.catalog.records(
        make_filters(store.config.now(), user=user), Selection(("preference",))
    )
    return sorted(
        (r.memory for r in records),
        key=lambda line: (bool(line.user), is_personal(line.path), line.path, line.start_line),
    )


async def _write(store: Store, user: str | None, values: Mapping[str, Any]) -> dict[str, Any]:
    user = checked_name("user", user)

    def change(edit: ChangeSet, paths: set[str]) -> None:
        home = edit.privacy.place(preferences_file(user), (user, None))
        for key, value in values.items():
            found = [
                (draft, part)
                for draft in map(edit.draft, sorted({home, *paths}))
                for part in draft.note.memories()
                if (part.kind, part.owner, part.entry.type, part.entry.struck)
                == ("preference", (user, None), key, False)
            ]
            for draft, part in found:
                draft.remove(part)
            if value is _UNSET:
                continue
            if found and edit.privacy.place(found[-1][0].path, (user, None)) == found[-1][0].path:
                draft, last = found[-1]
                draft.replace(last, replace(last.entry, text=write_value(value)))
            else:
                edit.findable(home, scope_opening((user, None))).add(
                    Entry(write_value(value), key), (user, None)
                )

    async def write(tx: Transaction) -> dict[str, Any]:
        await store.indexer.sync(always=True)
        paths = {line.path for line in await _lines(store, user)}
        await tx.apply(lambda edit: change(edit, paths))
        return {line.type: read_value(line.text) for line in await _lines(store, user)}

    return await store.transact(user, write)


def _key(key: Any) -> str:
    name = checked_name("the key", key)
    if not name or not TYPE.fullmatch(name) or name in ("x", "X"):
        raise ConfigError(f"the key must be a word such as currency or report_period, not {key!r}")
    return name
