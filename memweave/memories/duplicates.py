"""Decide whether a new memory repeats a stored one."""

from __future__ import annotations

from typing import Any

from memweave.core.records import PROPOSED
from memweave.core.scope import is_chat
from memweave.memories.request import Request
from memweave.types import EPISODIC, Memory

NOMINATING_COSINE = 0.98  # not enough alone: "100 a minute" and "200 a minute" are closer than this


def may_repeat(request: Request, memory: Memory, now: float) -> bool:
    """Check everything except the text: the same scope, still valid, the same day if an event, no
    conflicting metadata.
    """
    if (memory.user, memory.agent, memory.namespace) != (*request.owner, request.filters.namespace):
        return False
    if request.is_turn or is_chat(memory) or memory.status == "forgotten" or memory.task:
        return False
    if memory.expires and memory.expires.timestamp() <= now:
        return False
    if memory.status == "pending" and not request.values.get("pending"):
        return False
    if request.values.get("op") in PROPOSED:  # about one memory, whose words it may well repeat
        return False
    # The same words on another day tell of another event, and an event does not stand in for a fact.
    if memory.type == EPISODIC and (request.type != EPISODIC or memory.date != request.at.date()):
        return False
    if request.type == EPISODIC and memory.date != request.at.date():
        return False
    metadata = request.values.get("metadata", {})
    return all(memory.metadata.get(key, value) == value for key, value in metadata.items())


def additions(request: Request, memory: Memory) -> dict[str, Any]:
    """Return what a repeat adds to the stored memory, such as a pin, so that it is not lost."""
    asked = request.values
    added: dict[str, Any] = {}
    if asked.get("pending") and memory.status != "pending":  # nothing takes effect unapproved
        return added
    if request.filters.type not in (None, EPISODIC, memory.type):
        added["type"] = request.type
    if asked.get("pinned") and not memory.pinned:
        added["pinned"] = True
    if asked.get("importance", 0) > memory.importance:
        added["importance"] = asked["importance"]
    if asked.get("cite") and asked["cite"] != memory.cite:
        added["cite"] = asked["cite"]
    if memory.expires and (not asked.get("expires") or asked["expires"] > memory.expires):
        added["expires"] = asked.get("expires")
    if asked.get("metadata", {}).keys() - memory.metadata.keys():
        added["metadata"] = asked["metadata"]
    return added
