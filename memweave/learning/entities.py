"""Match names to entities, and write relations into the entities' files."""

from __future__ import annotations

import datetime as dt
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from memweave.core import paths
from memweave.core.records import Record
from memweave.embeddings.base import cosines
from memweave.embeddings.embedder import Embedder
from memweave.exceptions import EmbeddingError
from memweave.learning.extract import Triple
from memweave.markdown.entry import Entry
from memweave.markdown.frontmatter import write_front_matter
from memweave.markdown.mark import with_values
from memweave.markdown.note import Owner, short_id
from memweave.markdown.wikilinks import name_key, write_relation
from memweave.memories.graph import as_entities, settle
from memweave.search.retrieval import links
from memweave.text.fingerprint import fact_key
from memweave.types import Entity, Memory, Relation
from memweave.workspace.transaction import ChangeSet, FileEdit


class Names:
    """One scope's entities, including those that this run is about to add."""

    def __init__(
        self, records: Sequence[Record], owner: Owner, embedder: Embedder | None, threshold: float
    ) -> None:
        own = [record for record in records if (record.memory.user, record.memory.agent) == owner]
        self._entities = as_entities(links(own))
        self._files = {
            name_key(link.source): link.path
            for link in links(own)
            if paths.is_under(paths.ENTITIES, link.path)
        }
        self._owner, self._embedder, self._threshold = owner, embedder, threshold
        self._vectors: dict[str, bytes | None] = {}

    def file(self, entity: Entity) -> str:
        return self._files.get(name_key(entity.name)) or paths.entity_file(entity.name, *self._owner)

    def keys(self, entity: Entity) -> set[str]:
        return {name_key(name) for name in (entity.name, *entity.aliases)}

    async def resolved(self, triple: Triple) -> Triple | None:
        source, target = await self._resolve(triple.source), await self._resolve(triple.target)
        return replace(triple, source=source, target=target) if source.name != target.name else None

    async def _resolve(self, said: Entity) -> Entity:
        if (entity := self._entities.get(name_key(said.name))) is None:
            alike = await self._most_alike(said)
            entity = replace(alike, aliases=(*alike.aliases, said.name)) if alike else said
        entity = replace(entity, kind=entity.kind or said.kind)
        self._entities |= dict.fromkeys(self.keys(entity), entity)
        return entity

    async def _most_alike(self, said: Entity) -> Entity | None:
        """Find an entity with a similar name.

        Numbers must match exactly, since vectors confuse Room 4 and Room 5.
        """
        others = [
            entity
            for entity in dict.fromkeys(self._entities.values())
            if (None in (entity.kind, said.kind) or entity.kind == said.kind)
            and re.findall(r"[\d+♯]+", entity.name) == re.findall(r"[\d+♯]+", said.name)
        ]
        if not others or self._embedder is None:
            return None
        try:
            await self._embed(self._embedder, [said.name, *(entity.name for entity in others)])
            scale = await self._embedder.scale(await self._embedder.identify([]))
        except EmbeddingError:
            return None
        if (vector := self._vectors[said.name]) is None:
            return None
        found = zip(cosines(vector, [self._vectors[entity.name] for entity in others]), others, strict=True)
        cosine, best = max(found, key=lambda pair: pair[0] or 0)
        return best if scale.similarity(cosine or 0) >= self._threshold else None

    async def _embed(self, embedder: Embedder, names: list[str]) -> None:
        new = [name for name in names if name not in self._vectors]
        answers = await embedder.documents(new) if new else []
        # Small models give "Nguyễn Văn An" and "Nguyễn Văn Bình" nearly the same vector.
        ascii_only = embedder.kind == "onnx" or embedder.reads_only_english
        for name, answer in zip(new, answers, strict=True):
            self._vectors[name] = (
                answer if isinstance(answer, bytes) and (name.isascii() or not ascii_only) else None
            )


@dataclass(frozen=True, slots=True)
class Statement:
    """A triple with its files, ready to be written."""

    triple: Triple
    files: tuple[str, str]  # of its source and its target
    at: dt.datetime  # when it was said
    id: str

    @classmethod
    def of(cls, triple: Triple, names: Names, at: dt.datetime) -> Statement:
        files = names.file(triple.source), names.file(triple.target)
        return cls(triple, files, at, short_id(os.urandom(8)))


def state(edit: ChangeSet, statement: Statement, fact: Memory, *, pending: bool) -> list[Relation]:
    """Write a relation, and end those that it conflicts with. Returns the relations added or ended."""
    triple, owner, day = statement.triple, (fact.user, fact.agent), statement.at.date()
    draft = _entity_draft(edit, statement.files[0], triple.source, owner)
    _entity_draft(edit, statement.files[1], triple.target, owner)
    link = Relation(triple.source.name, triple.relation, triple.target.name, id=statement.id, path=draft.path)
    link = replace(link, until=triple.date or day) if triple.ended else replace(link, since=triple.date)
    changed: list[Relation] = []
    if not pending:
        targets = {name_key(name) for name in (triple.target.name, *triple.target.aliases)}
        changed, settled = settle(edit, link, fact, targets, day, exclusive=triple.exclusive)
        if settled is None:
            return changed
        link = settled
    scope = {"user": fact.user, "agent": fact.agent, "ns": fact.namespace}
    fields = with_values(
        {},
        id=link.id,
        at=None if triple.date or triple.ended else statement.at,
        expires=fact.expires,
        src=fact.id,
        pending=pending,
        exclusive=pending and triple.exclusive,
        of=fact_key(fact.text) if pending else None,
        **scope,
    )
    draft.add(Entry(write_relation(link), fields=fields), owner)
    return [*changed, link]


def _entity_draft(edit: ChangeSet, path: str, entity: Entity, owner: Owner) -> FileEdit:
    """Open an entity's file and update its front matter, unless a person has added keys of their own."""
    draft = edit.findable(edit.privacy.place(path, owner))
    old = draft.note.front
    aliases = list(dict.fromkeys([*old.values.get("aliases", ()), *entity.aliases]))
    kind = old.first("kind") or entity.kind
    is_news = (aliases, kind) != (old.values.get("aliases", []), old.first("kind"))
    if not draft.data or (is_news and not old.error and old.values.keys() <= paths.ENTITY_KEYS):
        user, agent = draft.note.owner if draft.data else owner
        title = old.first("title") or entity.name
        values = {"title": title, "kind": kind, "aliases": aliases, "user": user, "agent": agent}
        draft.front = write_front_matter({key: value for key, value in values.items() if value})
    return draft
