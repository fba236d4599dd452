"""Export all that is held on one user as JSON Lines, and store such lines again."""

from __future__ import annotations

import asyncio
import functools
import json
import posixpath
from collections import defaultdict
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
from memweave.core.records import ANY_STATUS, BOOKKEEPING, EDITABLE, RecordKind, RememberArguments, Selection
from memweave.exceptions import ConfigError, ReadOnlyError
from memweave.markdown.chunker import property_parts
from memweave.markdown.entry import TYPE, Entry
from memweave.markdown.frontmatter import write_front_matter
from memweave.markdown.mark import ID, read_value, with_values, write_value
from memweave.markdown.note import Note, Owner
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
_CARRIED = ("rev", "by", "cite", "paths", "branch", "failed", *BOOKKEEPING)
_KINDS = (*EXPORTED_KINDS, "entity", "block")


async def export_user(store: Store, filters: Filters) -> str:
    if filters.user is None:
        raise ConfigError("export needs a user")
    try:
        await store.indexer.sync(always=True)
    except ReadOnlyError:
        await store.indexer.sync()  # this refuses a folder with other notes
        return await asyncio.to_thread(_as_lines, await _from_index(store, filters))
    paths, read = await store.catalog.paths_of(filters.user), store.workspace.readable_notes
    return await asyncio.to_thread(
        lambda: _as_lines(r for note in read(paths) for r in _records(note, filters))
    )


def _as_lines(records: Iterable[dict[str, Any]]) -> str:
    texts = ((record, json.dumps(record, ensure_ascii=False)) for record in records)
    # A character that some readers take for a line's end, or that a terminal acts on, is escaped.
    return "".join(
        (text if text.isprintable() and printable(text) == text else json.dumps(r)) + "\n"
        for r, text in texts
    )


def _is_held(memory: Memory, filters: Filters) -> bool:
    in_scope = memory.user == filters.user and filters.agent in (None, memory.agent)
    return in_scope and replace(filters, all_scopes=True, now=None).admits(facet_of(memory, ""))


def _records(note: Note, filters: Filters) -> Iterator[dict[str, Any]]:
    """One for each block of the filters' user, whatever its state, and for each of their entities."""
    about = {}
    if is_under(ENTITIES, note.path):
        about = _about(note.title, note.front.first("kind"), note.front.values.get("aliases", []))
        if _is_held(whole := Memory("", note.title, note.path, 1, 1, DEFAULT_TYPE, *note.owner), filters):
            yield _entity(whole) | about
    for part in (*property_parts(note), *note.parts):
        if part.counts and part.entry.text and _is_held(part.memory, filters):
            yield _record(part.kind, part.memory, part.entry.fields, " > ".join(part.block.headings)) | about


async def _from_index(store: Store, filters: Filters) -> list[dict[str, Any]]:
    """The same on a machine that has no files. Tables and code come in the pieces that search has."""
    async with store.index.view(Filters(user=filters.user, every_agent=True, replaced_too=True)) as view:
        records = await view.records(Selection((*EXPORTED_KINDS, "entity"), ANY_STATUS))
        chunks = await view.load(await view.newest(2**31))
    headings, names = {chunk.memory: chunk.heading for chunk in chunks}, defaultdict(list)
    for record in records:
        if record.kind == "entity" and record.link and is_under(ENTITIES, record.memory.path):
            names[record.memory.path].append(record.link)
    about = {
        path: _about(
            one.source, one.relation or None, [n.target for n in links[::-1] if n.target != one.source]
        )
        for path, links in names.items()
        for one in links[:1]
    }
    found = {
        (m.path, 0): (m, _entity(m)) for r in records if r.kind == "entity" and (m := r.memory).path in about
    }
    for record in (record for record in records if record.kind != "entity"):
        m = record.memory
        mark = with_values(record.mark, rev=m.rev, by=m.replaced_by, cite=m.cite, paths=m.paths)
        mark = with_values(mark, branch=m.branch, failed=m.failed)
        found[m.path, m.start_line] = m, _record(record.kind, m, mark, headings.get(m.id, ""))
    blocks = [
        (m, _record(None, m, {}, c.heading))
        for c in chunks
        if c.memory is None
        for x in [c.facet]
        for m in [Memory("", c.text, c.path, c.start_line, c.end_line, x.type, x.user, x.agent, x.namespace)]
    ]
    ordered = sorted([*found.values(), *blocks], key=lambda item: (item[0].path, item[0].start_line))
    return [line | about.get(memory.path, {}) for memory, line in ordered if _is_held(memory, filters)]


def _about(title: str, kind: str | None, aliases: list[str]) -> dict[str, Any]:
    return {"entity": {"title": title, "kind": kind, "aliases": aliases}}


def _entity(whole: Memory) -> dict[str, Any]:
    return {"kind": "entity", "text": whole.text, "user": whole.user, "agent": whole.agent}


def _record(kind: str | None, memory: Memory, fields: Mapping[str, str], heading: str) -> dict[str, Any]:
    values = to_json(memory)
    record = {"kind": kind or "block"} | {name: values[name] for name in (*_DESCRIBED, *_ARGUMENTS)}
    record |= {"heading": heading, "mark": {key: fields[key] for key in _CARRIED if key in fields}}
    if kind == "preference":
        record |= {"key": memory.type, "value": read_value(memory.text)}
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
