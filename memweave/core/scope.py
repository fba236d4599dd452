"""Scopes and filters: which memories a caller may see, and which it may change."""

from __future__ import annotations

import datetime as dt
import functools
import unicodedata
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypedDict

from memweave.core import validation
from memweave.core.conditions import Condition, meets_all, split, stored
from memweave.core.limits import MAX_NAME_CHARS
from memweave.core.places import is_chat_file
from memweave.exceptions import ConfigError, UserRequiredError
from memweave.types import DEFAULT_TYPE, EPISODIC, Memory, SearchResult, Via

Pairs = tuple[tuple[str, str], ...]


class Project(str):
    """A namespace whose readers also see the memories that have none, which hold for every project."""


class ScopeArguments(TypedDict, total=False):
    user: str | None
    agent: str | None
    namespace: str | None
    type: str | None
    all_scopes: bool


@dataclass(frozen=True, slots=True)
class Facet:
    """The properties of a line that filters test. Most lines of a file have the same ones."""

    source: str
    date: dt.date | None = None
    user: str | None = None
    agent: str | None = None
    namespace: str | None = None
    type: str = DEFAULT_TYPE
    expires: float | None = None  # seconds since 1970
    metadata: Pairs = ()
    replaced: bool = False  # struck in favour of another memory, and indexed only to lead to that one
    via: Via | None = None
    cite: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Filters:
    """What one call may see. The index applies these before it picks the best results."""

    source: str | None = None
    since: dt.date | None = None
    until: dt.date | None = None
    user: str | None = None
    agent: str | None = None
    namespace: str | None = None
    type: str | None = None
    metadata: Pairs = ()
    all_scopes: bool = False
    own_only: bool = False  # exactly this user, agent and namespace, with nothing shared
    replaced_too: bool = False
    common_too: bool = False  # with a namespace: also the memories that have none
    via: Via | None = None
    chats: bool = True  # whether captured and imported turns pass
    cited_only: bool = False
    now: float | None = None  # for expiry; None lets expired memories through
    every_agent: bool = False  # also what is private to any agent of this user
    conditions: tuple[Condition, ...] = ()  # on metadata
    facets: tuple[int, ...] | None = None  # set by the index: those that meet the conditions

    def sees(self, user: str | None, agent: str | None) -> bool:
        return self.all_scopes or (
            user in (None, self.user) and (self.every_agent or agent in (None, self.agent))
        )

    def owns(self, memory: Memory) -> bool:
        """Whether the caller may change a memory: it is in the caller's scope, or the caller shared it."""
        agent = memory.author if self.agent and not memory.agent else memory.agent
        return self.all_scopes or (memory.user, agent) == (self.user, self.agent)

    def between(self, since: dt.date, until: dt.date) -> Filters:
        return replace(self, since=max(since, self.since or since), until=min(until, self.until or until))

    def admits(self, facet: Facet) -> bool:
        """Apply the filters in Python, to rows that did not come from the index."""
        namespace = facet.namespace or (self.namespace if self.common_too else None)
        narrowing = (
            (self.source, facet.source),
            (self.namespace, namespace),
            (self.type, facet.type),
            (self.via, facet.via),
        )
        day, scope = facet.date, (facet.user, facet.agent, facet.namespace)
        return (
            ((self.since or day) <= day <= (self.until or day) if day else not (self.since or self.until))
            and self.sees(facet.user, facet.agent)
            and (self.replaced_too or not facet.replaced)
            and (self.chats or not is_chat(facet))
            and (bool(facet.cite) or not self.cited_only)
            and (not self.own_only or scope == (self.user, self.agent, self.namespace))
            and all(wanted in (None, value) for wanted, value in narrowing)
            and (self.now is None or facet.expires is None or facet.expires > self.now)
            and set(self.metadata) <= set(facet.metadata)
            and meets_all(self.conditions, dict(facet.metadata))
        )


def require_user(is_required: bool | None, filters: Filters) -> Filters:
    """Apply the setting of that name, and return `filters`."""
    if is_required and not (filters.user or filters.all_scopes):
        raise UserRequiredError(
            "require_user is set, so this call needs user=NAME (--user), or all_scopes=True (--all-scopes)"
        )
    return filters


def omits_user(filters: Filters, shared: bool, is_required: bool | None) -> bool:
    """Whether a write names no user, and does not say that none is meant.

    Beside an agent, `shared` is about that agent, so it is not enough where `require_user` is set.
    """
    return not (filters.user or filters.all_scopes or (shared and not (is_required and filters.agent)))


def is_chat(line: Facet | Memory | SearchResult) -> bool:
    """Whether a line is a captured or imported turn: something once said, which nobody has reviewed."""
    return line.via in ("chat", "import") and line.type == EPISODIC


def is_recorded(memory: Memory) -> bool:
    """Whether a hook or an import stored it. One that an agent has corrected still stands in its chat."""
    return memory.via in ("chat", "import") or is_chat_file(memory.path)


def share_a_reader(one: Facet | Memory, other: Facet | Memory) -> bool:
    """Whether some caller sees both without `all_scopes`, in one namespace."""
    pairs = ((one.user, other.user), (one.agent, other.agent), (one.namespace, other.namespace))
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def facet_of(memory: Memory, source: str) -> Facet:
    expires = memory.expires.timestamp() if memory.expires else None
    scope = (memory.user, memory.agent, memory.namespace)
    pairs = metadata_pairs(memory.metadata) if memory.metadata else ()
    return _facet(source, memory.date, *scope, memory.type, expires, pairs, False, memory.via, memory.cite)


_facet = functools.lru_cache(maxsize=64)(Facet)  # most lines of a file have the same one


def make_filters(
    now: dt.datetime | None,
    *,
    as_of: dt.date | str | None = None,
    source: str | None = None,
    since: dt.date | str | None = None,
    until: dt.date | str | None = None,
    user: str | None = None,
    agent: str | None = None,
    namespace: str | None = None,
    type: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    all_scopes: bool = False,
) -> Filters:
    first, last = validation.as_day("since", since), validation.as_day("until", until)
    if first and last and first > last:
        raise ConfigError(f"since ({first}) is after until ({last})")
    validation.boolean("all_scopes", all_scopes)
    day = validation.as_day("as_of", as_of)
    equal, conditions = split(validation.as_metadata(metadata))
    return Filters(
        source=checked_name("source_filter", source or None),
        since=first,
        until=last,
        user=checked_name("user", user),
        agent=checked_name("agent", agent),
        namespace=checked_name("namespace", namespace),
        type=checked_name("type", type.lower() if isinstance(type, str) else type),
        metadata=metadata_pairs(equal),
        conditions=conditions,
        all_scopes=all_scopes,
        common_too=isinstance(namespace, Project),
        now=now.timestamp() + ((day or now.date()) - now.date()).total_seconds() if now else None,
    )


def checked_name(what: str, name: Any) -> str | None:
    """Validate and normalise a name.

    An empty one is refused: it is usually an unset variable, and would silently mean "shared".
    """
    if name is None:
        return None
    expected = f"a text of 1 to {MAX_NAME_CHARS} characters with no control character"
    validation.require(isinstance(name, str) and is_name(name), what, expected, name)
    return canonical_name(name)


def is_name(name: str) -> bool:
    return 0 < len(name.strip()) <= MAX_NAME_CHARS and not any(
        unicodedata.category(c) in ("Cc", "Cs") for c in name
    )


def canonical_name(name: str) -> str:
    return unicodedata.normalize("NFC", str(name)).strip()


def metadata_pairs(metadata: Mapping[str, Any]) -> Pairs:
    return tuple(sorted((stored(key), stored(value)) for key, value in metadata.items())) if metadata else ()
