"""One search as the pipeline sees it: the parsed text, the options and the filters."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from memweave.config import MemoryConfig, QueryConfig
from memweave.core import validation
from memweave.core.limits import MAX_QUERY_CHARS
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError
from memweave.search.options import OPTIONS, SearchOptions
from memweave.search.question import Question, read_question
from memweave.text.display import storable


@dataclass(frozen=True, slots=True)
class Query:
    question: Question
    options: SearchOptions
    filters: Filters
    today: dt.date
    settings: QueryConfig
    extra: Mapping[str, Any]  # keywords that are no option; post-processors get them
    is_prompt: bool = False  # nobody asked for a search, so only what bears on it is wanted

    @property
    def text(self) -> str:
        return self.question.text

    @property
    def candidates(self) -> int:
        return self.options.max_results * self.settings.hybrid.candidate_multiplier

    @property
    def wants_history(self) -> bool:
        """Whether replaced facts and ended relations are returned."""
        return self.options.history or self.question.timing.earlier

    def as_prompt(self) -> Query:
        """Nearly every prompt is a request, so that is no reason to be content with weaker hits."""
        about = "" if self.question.about == "user" else self.question.about
        return replace(self, question=replace(self.question, about=about), is_prompt=True)


def make_query(
    text: str, keywords: Mapping[str, Any], config: MemoryConfig, filters: Filters | None = None
) -> Query:
    """`keywords` are those of `MemWeave.search`. `filters` replaces the ones that they describe."""
    validation.require(isinstance(text, str), "the query", "a text", text)
    if len(text) > MAX_QUERY_CHARS:
        raise ConfigError(f"the query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}")
    options, now = SearchOptions.from_keywords(keywords, config), config.now()
    today = options.as_of or now.date()
    extra = {name: value for name, value in keywords.items() if name not in OPTIONS}
    question = read_question(storable(text).strip(), today)
    return Query(question, options, filters or options.filters(now), today, config.query, extra)
