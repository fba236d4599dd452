"""The options of a search, each declared once.

The API checks its keywords against these declarations, and the command line and the agents' tools build
their flags and schemas from them.
"""

import datetime as dt
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_args, get_origin

from memweave.config import MemoryConfig
from memweave.core import validation
from memweave.core.limits import MAX_RESULTS
from memweave.core.scope import Filters, make_filters
from memweave.exceptions import ConfigError

STRATEGIES = ("hybrid", "keyword", "vector")


class Option(NamedTuple):
    help: str
    metavar: str | None = None
    setting: str | None = None  # the attribute of `QueryConfig` that gives its default
    bounds: tuple[float, float] | None = None  # inclusive; without them a number must be above 0
    flags: str | None = None  # on the command line, where they are not the option's name
    choices: Sequence[str] = ()  # that the command line accepts
    tool: bool = False  # whether memory_search offers it to a model


@dataclass(frozen=True, slots=True)
class SearchOptions:
    """One search's options, checked, with the settings in place of those that the caller left out."""

    max_results: Annotated[
        int,
        Option(
            "How many results. Default: 6.",
            "N",
            "max_results",
            (1, MAX_RESULTS),
            "-n --max-results",
            tool=True,
        ),
    ]
    min_score: Annotated[
        float, Option("Leave out lower scores. Default: 0.35.", "X", "min_score", (0, 1), tool=True)
    ]
    strategy: Annotated[str, Option("Default: hybrid, which is both.", None, "strategy", choices=STRATEGIES)]
    source_filter: Annotated[str | None, Option("Only files of this source; `mem files` shows them.", "NAME")]
    user: Annotated[str | None, Option("Act as this user, with their private memories.", "NAME", tool=True)]
    agent: Annotated[str | None, Option("Act as this agent, with its private memories.", "NAME", tool=True)]
    namespace: Annotated[str | None, Option("The project or topic to work in.", "NAME", tool=True)]
    type: Annotated[
        str | None, Option("The type of memory, such as decision or episodic.", "TYPE", tool=True)
    ]
    all_scopes: Annotated[bool, Option("Include the private memories of every user and agent.")]
    metadata: Annotated[dict[str, Any] | None, Option("Metadata.", "KEY=VALUE", flags="--meta", tool=True)]
    also: Annotated[list[str | Path] | None, Option("Search this workspace too.", "DIR")]
    since: Annotated[dt.date | None, Option("Only notes dated this day (YYYY-MM-DD) or later.", tool=True)]
    until: Annotated[dt.date | None, Option("Only notes dated this day (YYYY-MM-DD) or earlier.", tool=True)]
    as_of: Annotated[dt.date | None, Option("Treat this day as today, for ages and expiry.")]
    decay: Annotated[
        bool, Option("Ignore the age of notes.", None, "temporal_decay.enabled", flags="--no-decay")
    ]
    decay_half_life_days: Annotated[
        float | None,
        Option("Halve a dated note's score every DAYS days.", "DAYS", "temporal_decay.half_life_days"),
    ]
    mmr_lambda: Annotated[
        float | None, Option("Rank by relevance (1), variety (0) or a mix.", "X", "mmr.active_lambda", (0, 1))
    ]
    rerank: Annotated[
        bool,
        Option(
            "Reorder the best with a cross-encoder.", None, "rerank.enabled", flags="--rerank/--no-rerank"
        ),
    ]
    explain: Annotated[bool, Option("Show the parts of each score.")]
    history: Annotated[bool, Option("Also return facts that were replaced, marked as such.", tool=True)]

    @classmethod
    def from_keywords(cls, keywords: Mapping[str, Any], config: MemoryConfig) -> Self:
        """None stands for an option that was left out. Keywords that are no option are ignored."""
        given = {name: _checked(name, keywords[name]) for name in OPTIONS if keywords.get(name) is not None}
        if "decay_half_life_days" in given and given.setdefault("decay", True) is False:
            raise ConfigError("a half-life cannot be given while decay is turned off")
        given["strategy"] = given.get("strategy") or config.query.strategy
        for name, (kind, option) in OPTIONS.items():
            unset = False if kind is bool else None
            given.setdefault(name, attrgetter(option.setting)(config.query) if option.setting else unset)
        return cls(**given)

    def filters(self, now: dt.datetime) -> Filters:
        names = ("as_of", "since", "until", "user", "agent", "namespace", "type", "metadata", "all_scopes")
        return make_filters(now, source=self.source_filter, **{name: getattr(self, name) for name in names})


def _declared(annotation: Any) -> tuple[type, Option]:
    hint, option = get_args(annotation)
    kind = next(iter(get_args(hint)), hint)
    return get_origin(kind) or kind, option


OPTIONS = {name: _declared(annotation) for name, annotation in SearchOptions.__annotations__.items()}


def _checked(name: str, value: Any) -> Any:
    kind, option = OPTIONS[name]
    if kind is dt.date:
        return validation.as_day(name, value)
    if kind is list:
        validation.require(isinstance(value, list | tuple), name, "a list", value)
    elif option.bounds:
        (validation.whole_number if kind is int else validation.between)(name, value, *option.bounds)
    elif kind in (int, float):
        validation.positive(name, value)
    return value
