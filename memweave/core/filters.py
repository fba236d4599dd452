"""Scopes and filters: which memories a caller may see, and which it may change."""

from __future__ import annotations

import datetime as dt
import functools
import json
import operator
import unicodedata
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, TypedDict

from memweave.core import validation
from memweave.core.paths import is_chat_file
from memweave.core.validation import MAX_NAME_CHARS
from memweave.exceptions import ConfigError, UserRequiredError
from memweave.types import DEFAULT_TYPE, EPISODIC, Memory, SearchResult, Via

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
OPERATORS = ("eq", "ne", *_ORDERINGS, "in", "nin", "contains")

Pairs = tuple[tuple[str, str], ...]


class Condition(NamedTuple):
    key: str  # as `stored` gives it
    operator: str
    operand: str  # JSON


def stored(value: Any) -> str:
    """A key or a value as the index keeps it, in ASCII. The text "5" then equals the number 5."""
    return json.dumps(_as_text(value))[1:-1]


def split(metadata: Mapping[str, Any]) -> tuple[dict[str, Any], tuple[Condition, ...]]:
    """Separate the values that must be equal from the conditions, and check the latter."""
    equal, conditions = {}, []
    for key, wanted in metadata.items():
        if not _has_operator(wanted):
            equal[key] = wanted
            continue
        for name, operand in wanted.items():
            what = f"{name} in the metadata filter {key!r}"
            if name not in OPERATORS:
                raise ConfigError(f"{what} is no operator{_advice(name)}")
            if name in ("in", "nin"):
                validation.require(isinstance(operand, list), what, "a list", operand)
            elif name in _ORDERINGS:
                validation.require(type(operand) in (int, float, str), what, "a number or a text", operand)
            conditions.append(Condition(stored(key), name, json.dumps(operand)))
    return equal, tuple(conditions)


def from_texts(metadata: Mapping[str, str] | None) -> dict[str, Any] | None:
    """Read the conditions among a command line's values. Any other value is compared as it was typed."""
    parsed = {key: _parsed(text) for key, text in (metadata or {}).items()}
    return (
        {**metadata, **{key: value for key, value in parsed.items() if _has_operator(value)}}
        if metadata
        else None
    )


def doubts(metadata: Mapping[str, Any] | None) -> list[str]:
    """What to tell a caller who found nothing: a table that was compared as a value may be a typing slip."""
    values = {
        key: _parsed(_as_text(value)) for key, value in split(validation.as_metadata(metadata))[0].items()
    }
    tables = {key: value for key, value in values.items() if isinstance(value, dict)}
    return [
        f"nothing matches the metadata filter {key!r}, which was compared for equality: "
        f"{name!r} is no operator{_advice(name)}"
        for key, table in tables.items()
        for name in list(table)[:1]
    ]


def meets_all(conditions: Iterable[Condition], metadata: Mapping[str, str]) -> bool:
    """`metadata` has keys and values as `stored` gives them. A missing key meets only ne and nin."""
    return all(
        _meets(json.loads(f'"{metadata[key]}"'), name, json.loads(operand))
        if key in metadata
        else name in ("ne", "nin")
        for key, name, operand in conditions
    )


def _meets(text: str, name: str, operand: Any) -> bool:
    value = _parsed(text)
    if name in ("eq", "ne", "in", "nin"):
        is_among = any(_equal(text, item) for item in (operand if name.endswith("in") else [operand]))
        return is_among == (name in ("eq", "in"))
    if name == "contains":
        if isinstance(value, list):
            return any(_equal(_as_text(item), operand) for item in value)
        return not isinstance(value, dict) and _as_text(operand) in text
    bound = _parsed(operand) if isinstance(operand, str) else operand
    if _is_number(value) or _is_number(bound):
        return _is_number(value) and _is_number(bound) and bool(_ORDERINGS[name](value, bound))
    return isinstance(value, str) and bool(_ORDERINGS[name](text, operand))


def _equal(text: str, operand: Any) -> bool:
    return text == _as_text(operand) or (
        _is_number(operand) and _is_number(value := _parsed(text)) and value == operand
    )


def _as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True)


def _parsed(text: str) -> Any:
    try:
        return json.loads(text, parse_constant=str)
    except (ValueError, RecursionError):
        return text


def _has_operator(value: Any) -> bool:
    return isinstance(value, dict) and not value.keys().isdisjoint(OPERATORS)


def _is_number(value: Any) -> bool:
    return type(value) in (int, float)


def _advice(name: str) -> str:
    guess = validation.suggestion(name.lstrip("$").lower(), OPERATORS)
    return f"{guess}; the operators are {', '.join(OPERATORS)}"


class Project(str):
    """A namespace whose readers also see the memories that have none, which hold for every project."""


class ScopeArguments(TypedDict, total=False):
    user: str | None
    agent: str | None
    namespace: str | None
    type: str | None
    all_scopes: bool


@dataclass(frozen=True, slots=True)
class FilterAttributes:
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

    def admits(self, facet: FilterAttributes) -> bool:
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


def is_chat(line: FilterAttributes | Memory | SearchResult) -> bool:
    """Whether a line is a captured or imported turn: something once said, which nobody has reviewed."""
    return line.via in ("chat", "import") and line.type == EPISODIC


def is_recorded(memory: Memory) -> bool:
    """Whether a hook or an import stored it. One that an agent has corrected still stands in its chat."""
    return memory.via in ("chat", "import") or is_chat_file(memory.path)


def share_a_reader(one: FilterAttributes | Memory, other: FilterAttributes | Memory) -> bool:
    """Whether some caller sees both without `all_scopes`, in one namespace."""
    pairs = ((one.user, other.user), (one.agent, other.agent), (one.namespace, other.namespace))
    return all(None in pair or pair[0] == pair[1] for pair in pairs)


def facet_of(memory: Memory, source: str) -> FilterAttributes:
    expires = memory.expires.timestamp() if memory.expires else None
    scope = (memory.user, memory.agent, memory.namespace)
    pairs = metadata_pairs(memory.metadata) if memory.metadata else ()
    return _facet(source, memory.date, *scope, memory.type, expires, pairs, False, memory.via, memory.cite)


_facet = functools.lru_cache(maxsize=64)(FilterAttributes)  # most lines of a file have the same one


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
