"""Metadata filters with operators, such as {"n": {"gte": 3}}."""

from __future__ import annotations

import json
import operator
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from memweave.core import validation
from memweave.exceptions import ConfigError

_ORDERINGS = {"gt": operator.gt, "gte": operator.ge, "lt": operator.lt, "lte": operator.le}
OPERATORS = ("eq", "ne", *_ORDERINGS, "in", "nin", "contains")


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
