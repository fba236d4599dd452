"""One search's arguments, checked and merged with the settings."""

from __future__ import annotations

import datetime as dt
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from memweave.config import MemoryConfig
from memweave.core import validation
from memweave.core.limits import MAX_QUERY_CHARS, MAX_RESULTS
from memweave.core.scope import Filters
from memweave.exceptions import ConfigError
from memweave.search.question import Question, read_question
from memweave.text.display import storable

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    question: Question
    filters: Filters
    as_of: dt.date
    strategy: str
    max_results: int
    candidates: int
    min_score: float
    vector_share: float
    decay: bool
    half_life_days: float | None
    mmr_lambda: float | None
    rerank: bool
    snippet_chars: int
    explain: bool
    extra: Mapping[str, Any]  # for the user's post-processors


def make_query(
    text: str,
    filters: Filters,
    config: MemoryConfig,
    *,
    max_results: int | None = None,
    min_score: float | None = None,
    strategy: str | None = None,
    mmr_lambda: float | None = None,
    decay: bool | None = None,
    decay_half_life_days: float | None = None,
    as_of: dt.date | str | None = None,
    rerank: bool | None = None,
    explain: bool = False,
    extra: Mapping[str, Any] | None = None,
) -> Query:
    defaults = config.query
    validation.require(isinstance(text, str), "the query", "a text", text)
    if len(text) > MAX_QUERY_CHARS:
        raise ConfigError(f"the query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}")
    max_results, min_score = _or(max_results, defaults.max_results), _or(min_score, defaults.min_score)
    validation.whole_number("max_results", max_results, 1, MAX_RESULTS)
    validation.between("min_score", min_score)
    if mmr_lambda is not None:
        validation.between("mmr_lambda", mmr_lambda)
    if decay_half_life_days is not None:
        validation.positive("decay_half_life_days", decay_half_life_days)
        if decay is False:
            raise ConfigError("a half-life cannot be given while decay is turned off")
    today = validation.as_day("as_of", as_of) or config.now().date()
    question = read_question(storable(text).strip(), today)
    return Query(
        text=question.text,
        question=question,
        filters=filters,
        as_of=today,
        strategy=strategy or defaults.strategy,
        max_results=max_results,
        candidates=max_results * defaults.hybrid.candidate_multiplier,
        min_score=min_score,
        vector_share=defaults.hybrid.vector_share,
        decay=_or(decay, decay_half_life_days is not None or defaults.temporal_decay.enabled),
        half_life_days=_or(decay_half_life_days, defaults.temporal_decay.half_life_days),
        mmr_lambda=_or(mmr_lambda, defaults.mmr.lambda_param if defaults.mmr.enabled else None),
        rerank=_or(rerank, defaults.rerank.enabled),
        snippet_chars=defaults.snippet_max_chars,
        explain=explain,
        extra=extra or {},
    )


def _or(given: T | None, default: T) -> T:
    return default if given is None else given
