"""LangGraph's long-term store, with each item a line of Markdown."""

from __future__ import annotations

import asyncio
import datetime as dt
import json
import operator
import threading
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from memweave.core.validation import MAX_QUERY_CHARS

try:
    from langgraph.store import base
except ImportError as error:
    raise ImportError(
        'this needs the langgraph extra: in memweave\'s folder, pip install ".[langgraph]"'
    ) from error

from memweave.api.sync import SyncMemWeave
from memweave.config import MemoryConfig
from memweave.core.filters import Filters, checked_name
from memweave.core.protocols import EmbeddingProvider
from memweave.core.validation import MAX_METADATA_CHARS, MAX_RESULTS
from memweave.exceptions import ConfigError
from memweave.types import Memory

Namespace = tuple[str, ...]

_TYPE = "item"
_QUERY_CHARS = 1000  # a query past the limit is a whole conversation, whose end says what is wanted now
_TEXT_FIELDS = ("text", "content", "memory", "data")
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "$eq": operator.eq,
    "$ne": operator.ne,
    "$gt": operator.gt,
    "$gte": operator.ge,
    "$lt": operator.lt,
    "$lte": operator.le,
}


class MemWeaveStore(base.BaseStore):
    """A LangGraph store backed by memweave. Reading an item does not refresh its time to live."""

    supports_ttl = True

    def __init__(
        self,
        config: MemoryConfig | None = None,
        *,
        user: str | None = None,
        agent: str | None = None,
        embedding_provider: EmbeddingProvider | None = None,
    ) -> None:
        self._memory = SyncMemWeave(config, embedding_provider=embedding_provider)
        self._caller = Filters(user=checked_name("user", user), agent=checked_name("agent", agent))
        self._scope: dict[str, Any] = {"user": user, "agent": agent, "type": _TYPE}
        self._putting = threading.Lock()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Release the index and the model. The next call opens them again."""
        self._memory.close()

    def batch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[base.Op]) -> list[base.Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _run(self, op: base.Op) -> base.Result:
        if isinstance(op, base.GetOp):
            found = self._stored(op.namespace, op.key)
            return base.Item(**_item(found[-1])) if found else None
        if isinstance(op, base.SearchOp):
            return self._search(op)
        if isinstance(op, base.ListNamespacesOp):
            return self._namespaces(op)
        with self._putting:
            self._put(op)
        return None

    def _under(self, prefix: Namespace, **more: str) -> list[Memory]:
        """List the items under a namespace prefix, the oldest first."""
        found = self._memory.list_memories(metadata={**_labels(prefix), **more}, **self._scope)
        return [m for m in found if {"key", "n0"} <= m.metadata.keys() and self._caller.owns(m)]

    def _stored(self, namespace: Namespace, key: str) -> list[Memory]:
        """Find a key's memories.

        There are several only after a merge, or if two processes added it at once.
        """
        return [memory for memory in self._under(namespace, key=key) if _namespace(memory) == namespace]

    def _put(self, op: base.PutOp) -> None:
        stored = self._stored(op.namespace, op.key)
        if op.value is not None:
            text, shape = _written(op.value)
            metadata = {"key": op.key, **_labels(op.namespace), "depth": len(op.namespace), **shape}
            metadata |= {"unsearched": True} if op.index is False else {}
            ttl = dt.timedelta(minutes=op.ttl) if op.ttl else None
            old = stored[-1] if stored else None
            # An update can set an expiry or a key, but not take one away.
            if old and (ttl or not old.expires) and old.metadata.keys() - {"updated"} <= metadata.keys():
                stored.pop()
                if ttl or text != old.text or any(old.metadata.get(k) != v for k, v in metadata.items()):
                    metadata["updated"] = dt.datetime.now(dt.UTC).isoformat(timespec="seconds")
                    self._memory.update(old.id, text, metadata=metadata, ttl=ttl, **self._scope)
            else:
                new = self._memory.remember_many([text], metadata=metadata, ttl=ttl, **self._scope)[0]
                stored = [memory for memory in stored if memory.id != new.id]
        for memory in stored:
            self._memory.forget(memory.id, **self._scope)

    def _search(self, op: base.SearchOp) -> list[base.SearchItem]:
        latest = {(_namespace(m), m.metadata["key"]): m for m in self._under(op.namespace_prefix)}
        passing = {m.id: m for m in latest.values() if _matches(_value(m), op.filter or {})}
        scores: dict[str, float | None] = dict.fromkeys(passing)
        if op.query and passing:
            passing = {id: memory for id, memory in passing.items() if "unsearched" not in memory.metadata}
            wanted = min(op.offset + op.limit + len(latest) - len(passing), MAX_RESULTS)
            labels = _labels(op.namespace_prefix)
            text = op.query[-_QUERY_CHARS:] if len(op.query) > MAX_QUERY_CHARS else op.query
            hits = self._memory.search(
                text, max_results=max(wanted, 1), min_score=0, metadata=labels, also=[], **self._scope
            )
            scores = {}
            for hit in hits:
                if hit.id in passing:
                    scores.setdefault(hit.id, hit.score)
        page = list(scores.items())[op.offset : op.offset + op.limit]
        return [base.SearchItem(**_item(passing[id]), score=score) for id, score in page]

    def _namespaces(self, op: base.ListNamespacesOp) -> list[Namespace]:
        def fits(namespace: Namespace, condition: base.MatchCondition) -> bool:
            size = len(condition.path)
            part = (
                namespace[:size] if condition.match_type == "prefix" else namespace[len(namespace) - size :]
            )
            return len(namespace) >= size and all(
                w in ("*", n) for w, n in zip(condition.path, part, strict=True)
            )

        every = map(_namespace, self._under(()))
        found = {n[: op.max_depth] for n in every if all(fits(n, c) for c in op.match_conditions or ())}
        return sorted(found)[op.offset : op.offset + op.limit]


def _labels(namespace: Namespace) -> dict[str, Any]:
    """Store a namespace's labels as metadata, so that the index can filter by a prefix."""
    return {f"n{depth}": label for depth, label in enumerate(namespace)}


def _namespace(memory: Memory) -> Namespace:
    labels = (memory.metadata.get(f"n{depth}") for depth in range(len(memory.metadata)))
    return tuple(str(label) for label in labels if label is not None)


def _written(value: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """Split a value into a readable text, and the metadata that is needed to rebuild the value."""
    try:
        whole = json.dumps(dict(value), ensure_ascii=False, allow_nan=False)
    except (TypeError, ValueError) as error:
        raise ConfigError(f"a store's value must be a table that JSON can hold: {error}") from None
    for name in _TEXT_FIELDS:
        text, rest = value.get(name), {key: item for key, item in value.items() if key != name}
        is_plain = (
            isinstance(text, str) and text == text.strip() != "" and text.replace("\n", " ").isprintable()
        )
        if is_plain and len(json.dumps(rest)) < MAX_METADATA_CHARS // 2:
            return str(text), {"field": name, "rest": rest}
    return whole, {"field": "", "rest": {}}


def _value(memory: Memory) -> dict[str, Any]:
    field, rest = memory.metadata.get("field"), memory.metadata.get("rest")
    if field:
        return {str(field): memory.text, **(rest if isinstance(rest, dict) else {})}
    try:
        return dict(json.loads(memory.text))
    except (TypeError, ValueError):  # someone edited it into plain text
        return {"text": memory.text}


def _item(memory: Memory) -> dict[str, Any]:
    created = memory.at or dt.datetime.fromtimestamp(0, dt.UTC)
    return {
        "namespace": _namespace(memory),
        "key": str(memory.metadata["key"]),
        "value": _value(memory),
        "created_at": created,
        "updated_at": memory.metadata.get("updated") or created,
    }


def _matches(value: Any, wanted: Any) -> bool:
    if not isinstance(wanted, Mapping):
        return bool(value == (list(wanted) if isinstance(wanted, tuple) else wanted))
    return all(
        _compares(value, key, bound)
        if key.startswith("$")
        else isinstance(value, Mapping) and _matches(value.get(key), bound)
        for key, bound in wanted.items()
    )


def _compares(value: Any, name: str, bound: Any) -> bool:
    if name not in _ORDERINGS:
        raise ConfigError(f"the filter {name} is none of {', '.join(_ORDERINGS)}")
    try:
        return _ORDERINGS[name](value, bound)
    except TypeError:  # an item that lacks the field
        return False
