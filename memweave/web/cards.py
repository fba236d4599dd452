"""The cards of the lists under review.

A card has a `key` that stays while its memory changes, a `digest` of what it shows, and the `names` of the
memories or files that it is about, by which the page tells a person's own changes from an agent's.
"""

from __future__ import annotations

import datetime as dt
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from memweave.history.blame import Blame
from memweave.history.diff import Pair, describe, fingerprint, names_of, replacements
from memweave.history.log import History
from memweave.history.merges import unsettled
from memweave.history.uncommitted import FileChange, Uncommitted
from memweave.markdown.note import Note, Part, conflict_markers
from memweave.memories.approve import is_outdated, target_id
from memweave.memories.update import source_of
from memweave.types import Memory, to_json
from memweave.web.render import to_html

Card = dict[str, Any]

MOST_CARDS = 2000


def change_cards(history: History) -> tuple[list[Card], int]:
    """The first cards, and how many there are in all."""
    drafts = [Uncommitted(history, git) for git in history.repositories]
    notes = {path: note for draft in drafts for path, note in draft.notes.items()}
    files = [change for draft in drafts for change in draft.file_changes]
    changes = [change for draft in drafts for change in draft.changes]
    shown = {id(change) for change in changes[:MOST_CARDS]}
    partners = defaultdict(list)
    for one, other in replacements(changes):
        partners[id(one)].append(fingerprint(other))
        partners[id(other)].append(fingerprint(one))
        shown |= {id(other)} if id(one) in shown else set()
    cards = [_change(c, notes) | {"together": partners[id(c)]} for c in changes if id(c) in shown]
    return [*map(_file_change, files[:MOST_CARDS]), *cards], len(files) + len(changes)


def _change(pair: Pair, notes: Mapping[str, Note]) -> Card:
    change, (old, new) = describe(pair), pair
    part = new or old
    assert part
    return {
        **to_json(change),
        "key": f"{(old or part).memory.path} {(old or part).memory.id}",
        "digest": fingerprint(pair),
        "names": sorted(names_of(pair)),
        "html": to_html(change.text, change.path),
        "source": source_of(notes[change.path], new) if new else change.text,
        "under": " › ".join(part.block.headings),
        "comments": new.entry.comments
        if new and not (old and old.entry.comments == new.entry.comments)
        else (),
        "author": part.memory.author or part.memory.agent,
        "mentions": [*filter(None, [*part.pair, part.memory.replaced_by, target_id(part)])],
    }


def _file_change(change: FileChange) -> Card:
    def place(part: Part) -> str:
        return " › ".join([part.memory.path, *part.block.headings])

    return {
        "key": " ".join(change.paths),
        "digest": change.fingerprint,
        "names": [],
        "kind": change.kind,
        "path": change.paths[-1],
        "paths": change.paths,
        "text": change.diff,
        "moves": [(new.memory.text, place(old), place(new)) for old, new in change.moves],
        "together": [],
        "mentions": [],
    }


def proposal_card(part: Part, known: Mapping[str, Memory]) -> Card:
    memory, old = part.memory, known.get(target_id(part))
    is_stale = bool(target_id(part)) and (old is None or is_outdated(part, old))
    return {
        "key": memory.id,
        "digest": f"{fingerprint([part])} {is_stale} {old and old.text}",
        "names": [memory.id, target_id(part)],
        "memory": memory,
        "html": to_html(memory.text, memory.path),
        "operation": part.entry.fields.get("op", "add"),
        "old": old,
        "is_outdated": is_stale,
    }


def pair_card(blame: Blame, old: Memory, new: Memory) -> Card:
    """A memory's date is when it was stored. One that has none, or was revised, goes by its last change."""
    changed: list[dt.datetime | None] = [None, None]
    if any(memory.rev > 1 or memory.date is None for memory in (old, new)):
        changed = [_last_change(blame, memory) for memory in (old, new)]
    first, second = changed
    if first and second and first > second:
        old, new, changed = new, old, [second, first]
    key = " ".join(sorted((old.id, new.id)))
    digest = ascii([key, sorted((m.text, m.status, str(m.expires)) for m in (old, new))])
    return {
        "key": key,
        "digest": digest,
        "names": [old.id, new.id],
        "old": old,
        "new": new,
        "changed": changed,
    }


def _last_change(blame: Blame, memory: Memory) -> dt.datetime | None:
    if memory.at and memory.rev == 1:
        return memory.at
    change = blame.of(memory)
    return change.at.replace(second=0, microsecond=0) if change else None  # as exact as `at` is


def merge_cards(history: History, blame: Blame, notes: Sequence[Note]) -> Iterator[Card]:
    """One card for each choice between versions, and one for what else is left in each file."""
    found, by_path = unsettled(history, notes), {note.path: note for note in notes}

    def version(part: Part) -> Card:
        memory, change = part.memory, blame.of(part.memory)
        same_id = [p for note in notes for p in note.parts if p.memory.id == memory.id and not p.hidden]
        return {
            "memory": memory,
            "source": source_of(by_path[memory.path], part),
            "number": same_id.index(part) + 1,
            "author": change and change.author,
            "branch": blame.branch_of(memory),
        }

    for parts in found.conflicts[:MOST_CARDS]:
        names = sorted({part.memory.id for part in parts})
        card = {"key": f"versions {names}", "digest": fingerprint(parts), "names": names}
        yield card | {
            "versions": list(map(version, parts)),
            "is_memory": parts[0].kind in ("memory", "prose"),
        }
    for note in notes:
        leftovers = [part for part in found.leftovers if part.memory.path == note.path]
        markers = [lines[0] + 1 for lines in conflict_markers(note)]
        if leftovers or markers:
            waits = sum(any(p.memory.path == note.path for p in parts) for parts in found.conflicts)
            yield {
                "key": note.path,
                "digest": f"{fingerprint(leftovers)} {len(markers)} {waits}",
                "names": [note.path],
                "path": note.path,
                "markers": markers,
                "leftovers": [part.memory.text for part in leftovers],
                "shown": fingerprint(leftovers),
                "waits": waits,
            }
