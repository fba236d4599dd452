"""Export all that is held on one user as JSON Lines, and store such lines again."""

from __future__ import annotations

import asyncio
import functools
import json
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, cast

from memweave.core import validation
from memweave.core.filters import Filters, facet_of
from memweave.core.paths import (
    CHAT_SUFFIX,
    CHATS,
    CONVERSATIONS,
    ENTITIES,
    entity_file,
    is_under,
    preferences_file,
    scope_folder,
    verdicts_file,
)
from memweave.core.records import EDITABLE, RecordKind, RememberArguments
from memweave.exceptions import ConfigError
from memweave.markdown.chunker import property_parts
from memweave.markdown.entry import TYPE, Entry
from memweave.markdown.frontmatter import write_front_matter
from memweave.markdown.mark import ID, read_value, write_value
from memweave.markdown.note import Note, Owner, Part
from memweave.memories.request import Exported, Request, make_request, scope_opening
from memweave.memories.store import Store
from memweave.text.display import printable
from memweave.text.redaction import SecretFilter
from memweave.types import DEFAULT_TYPE, Memory, to_json
from memweave.workspace.transaction import ChangeSet
from memweave.workspace.workspace import Workspace

EXPORTED_KINDS: tuple[RecordKind, ...] = (*EDITABLE, "preference", "summary")

_ARGUMENTS = (
    *("user", "agent", "namespace", "type", "at", "importance", "pinned", "expires"),
    *("metadata", "origin", "reason", "author", "via"),
)
_DESCRIBED = ("id", "text", "path", "date", "task", "status", "rev", "replaced_by")
# The fields of a mark for which `remember` has no argument, or one that would not give them back.
_CARRIED = (
    *("rev", "by", "cite", "paths", "branch", "failed"),
    *("op", "of", "pair", "exclusive", "distilled", "learned", "unsummarised"),
)
_KINDS = (*EXPORTED_KINDS, "entity", "block")


async def export_user(store: Store, filters: Filters) -> str:
    if filters.user is None:
        raise ConfigError("export needs a user")
    await store.indexer.sync(always=True)
    paths = await store.catalog.paths_of(filters.user)
    return await asyncio.to_thread(lambda: _export(store.workspace.readable_notes(paths), filters))


def _export(notes: Iterable[Note], filters: Filters) -> str:
    """One line for each block of the filters' user, whatever its state, and for each of their entities."""
    records = (record for note in notes for record in _records(note, filters))
    texts = ((record, json.dumps(record, ensure_ascii=False)) for record in records)
    # A character that some readers take for a line's end, or that a terminal acts on, is escaped.
    return "".join(
        (text if text.isprintable() and printable(text) == text else json.dumps(r)) + "\n"
        for r, text in texts
    )


def _records(note: Note, filters: Filters) -> Iterator[dict[str, Any]]:
    wanted = replace(filters, all_scopes=True, now=None)

    def is_held(memory: Memory) -> bool:
        in_scope = memory.user == filters.user and filters.agent in (None, memory.agent)
        return in_scope and wanted.admits(facet_of(memory, ""))

    entity = {
        "title": note.title,
        "kind": note.front.first("kind"),
        "aliases": note.front.values.get("aliases", []),
    }
    about = {"entity": entity} if is_under(ENTITIES, note.path) else {}
    if about and is_held(whole := Memory("", note.title, note.path, 1, 1, DEFAULT_TYPE, *note.owner)):
        yield {"kind": "entity", "text": note.title, "user": whole.user, "agent": whole.agent, **about}
    for part in (*property_parts(note), *note.parts):
        if not part.hidden and not part.outdated and part.entry.text and is_held(part.memory):
            yield _record(part) | about


def _record(part: Part) -> dict[str, Any]:
    values, fields = to_json(part.memory), part.entry.fields
    record = {"kind": part.kind or "block"} | {name: values[name] for name in (*_DESCRIBED, *_ARGUMENTS)}
    record |= {
        "heading": " > ".join(part.block.headings),
        "mark": {k: fields[k] for k in _CARRIED if k in fields},
    }
    if part.kind == "preference":
        record |= {"key": part.entry.type, "value": read_value(part.entry.text)}
    return {name: value for name, value in record.items() if value not in (None, "", {}) or name == "value"}


def is_exported(item: Mapping[str, Any]) -> bool:
    return "kind" in item


def restored(workspace: Workspace, record: Mapping[str, Any]) -> Request:
    """Check a line of an export as `remember` checks its arguments. Its path only suggests a file's name."""
    kind, mark, name = record["kind"], record.get("mark", {}), record.get("id")
    validation.require(kind in _KINDS, "kind", " or ".join(_KINDS), kind)
    is_mark = isinstance(mark, dict) and all(
        key in _CARRIED and isinstance(v, str) for key, v in mark.items()
    )
    validation.require(is_mark, "mark", "a table of texts, as `mem export` writes it", mark)
    validation.require(
        name is None or bool(ID.fullmatch(str(name))), "id", "made of letters and digits", name
    )
    secrets, text, label = SecretFilter(workspace.config.secrets), record.get("text"), ""
    arguments = {key: record[key] for key in (*_ARGUMENTS, "all_scopes") if record.get(key) is not None}
    arguments |= {"at": record.get("at") or record.get("date"), "pending": record.get("status") == "pending"}
    if kind == "preference":
        label, arguments["type"] = str(record.get("key")), None
        validation.require(
            bool(TYPE.fullmatch(label)), "the key", "a word such as currency", record.get("key")
        )
        text = write_value(secrets.clean(validation.as_json(label, record.get("value")), label))
    request = make_request(workspace, cast(str, text), cast(RememberArguments, arguments))
    request = replace(request, id=str(name or request.id))
    file, opening = _place(request, record, secrets)
    written = request.entry()
    fields = {key: v for key, v in written.fields.items() if key != "at" or arguments["at"]} | secrets.clean(
        mark
    )
    entry = replace(
        written,
        type=label or written.type,
        box={"open": " ", "done": "x"}.get(str(record.get("task")), ""),
        struck=record.get("status") == "forgotten",
        fields=fields,
    )
    exported = Exported(kind, entry.with_task_word(), opening)
    return replace(request, file=file and workspace.writable_path(file), exported=exported)


def _place(
    request: Request, record: Mapping[str, Any], secrets: SecretFilter
) -> tuple[str | None, list[str]]:
    kind, owner, entity = record["kind"], request.owner, record.get("entity")
    name, scope = posixpath.basename(str(record.get("path", ""))), scope_folder(*owner)
    if entity is not None:
        known = secrets.clean(validation.as_json("entity", entity))
        validation.require(
            isinstance(known, dict) and isinstance(known.get("title"), str),
            "entity",
            "a table with a title",
            entity,
        )
        values = {key: known.get(key) for key in ("title", "kind", "aliases")} | {
            "user": owner[0],
            "agent": owner[1],
        }
        return entity_file(known["title"], *owner), write_front_matter({k: v for k, v in values.items() if v})
    if kind == "preference":
        return preferences_file(owner[0]), scope_opening((owner[0], None))
    if kind == "verdict":
        return verdicts_file(*owner), scope_opening(owner)
    if kind == "summary" or name.endswith(CHAT_SUFFIX):
        folder = CONVERSATIONS if kind == "summary" else CHATS
        return posixpath.join(folder, scope, name), scope_opening(owner)
    return request.file, scope_opening(owner) if request.file else []


class Restorer:
    """Adds exported lines to their files. One whose id its scope has already is left as it is."""

    def __init__(self, edit: ChangeSet, paths: Sequence[str]) -> None:
        self._edit, self._paths = edit, paths

    @functools.cached_property
    def _known(self) -> dict[tuple[Owner, str], Memory]:
        parts = (
            part for path in dict.fromkeys(self._paths) for part in self._edit.draft(path).note.memories()
        )
        return {(part.owner, _identity(part.kind, part.entry, part.memory.id)): part.memory for part in parts}

    def __call__(self, request: Request) -> Memory:
        assert request.exported
        kind, entry, draft = request.exported.kind, request.exported.entry, request.draft_in(self._edit)
        key = (request.owner, _identity(kind, entry, request.id))
        if key in self._known:
            return replace(self._known[key], duplicate=True)
        memory = self._known[key] = Memory(
            request.id, entry.text, draft.path, 1, 1, request.type, *request.owner
        )
        if kind == "entity":
            draft.front = () if draft.data else request.exported.opening
            return replace(memory, duplicate=bool(draft.data))
        draft.add(entry, request.owner)
        return memory


def _identity(kind: str | None, entry: Entry, memory_id: str) -> str:
    return f"[{entry.type}]" if kind == "preference" else memory_id
