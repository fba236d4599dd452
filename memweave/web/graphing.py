"""The graph as the page draws it. Private entities of one name are different nodes."""

from __future__ import annotations

import datetime as dt
import json
from collections.abc import Sequence
from typing import Any

from memweave.core.records import Record
from memweave.markdown.links import name_key
from memweave.types import Entity, Graph, Memory, Relation, to_json

_MOST_DRAWN = 120


def drawing(graph: Graph, files: Sequence[Record], chosen: str, day: dt.date) -> dict[str, Any]:
    """`files` are the records of the entities' own files. The relations of `chosen` come first."""
    entities = {name_key(name): known for known in graph.entities for name in (*known.aliases, known.name)}
    kinds = {(name_key(r.link.source), _owner(r.memory)): r.link.relation for r in files if r.link}
    ends = ((name, link) for link in graph.relations for name in (link.source, link.target))
    present = dict.fromkeys([*((name_key(name), _owner(link)) for name, link in ends), *kinds])
    centre = entities.get(name_key(chosen))
    nodes: dict[str, dict[str, Any]] = {}

    def node(entity: Entity, owner: tuple[str | None, str | None]) -> str:
        key = name_key(entity.name)
        user, agent = owner = (None, None) if (key, (None, None)) in present else owner
        name = json.dumps([key, user, agent])
        about = {"id": name, "user": user, "agent": agent, "chosen": entity == centre}
        nodes.setdefault(name, to_json(entity) | about | {"kind": kinds.get((key, owner)) or entity.kind})
        return name

    relations = [
        to_json(link)
        | {"holds": link.holds_on(day)}
        | {
            end: node(entities[name_key(name)], _owner(link))
            for end, name in (("from", link.source), ("to", link.target))
        }
        for link in sorted(
            graph.relations, key=lambda r: not centre or centre.name not in (r.source, r.target)
        )
    ]
    for key, owner in kinds:
        if key in entities:
            node(entities[key], owner)
    drawn = dict(list(nodes.items())[:_MOST_DRAWN])
    return {
        "entities": list(drawn.values()),
        "relations": [link for link in relations if link["from"] in drawn and link["to"] in drawn],
        "total": len(nodes),
    }


def _owner(line: Memory | Relation) -> tuple[str | None, str | None]:
    """All of one user's agents mean the same person by a name."""
    return line.user, None if line.user else line.agent
