"""A search's options, and its parsed query."""

import datetime as dt
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self, get_args, get_origin

from memweave.config import MemoryConfig, QueryConfig
from memweave.core import validation
from memweave.core.filters import Filters, make_filters
from memweave.core.records import SPEAKER_MARK
from memweave.core.validation import MAX_QUERY_CHARS, MAX_RESULTS
from memweave.exceptions import ConfigError
from memweave.search.ranking import params
from memweave.text.date_ranges import Timing, read_timing
from memweave.text.display import storable
from memweave.text.intent import asks_what_assistant_said, is_request, topic_of
from memweave.text.speakers import ROLES
from memweave.text.tokenizer import Word, is_function_word, located_words, normalize, particles, words

STRATEGIES = ("hybrid", "keyword", "vector")

_IDENTIFIER = re.compile(r"[A-Za-z]-?\d|\d[A-Za-z]+\d|\w[_/]\w|\w\w\.\w\w|\d[.-]\d+[.-]\d")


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


@dataclass(frozen=True, slots=True)
class QueryWord:
    word: Word
    weight: float
    start: int
    end: int
    is_name: bool = False  # of a person, a thing or an identifier

    @property
    def is_content(self) -> bool:
        return self.weight > params.FUNCTION_WORD


@dataclass(frozen=True, slots=True)
class ParsedQuery:
    text: str
    words: Sequence[QueryWord]
    timing: Timing
    about: str = ""  # "user" for a request; "assistant" if it asks what the assistant said

    def terms(self) -> set[str]:
        """Every term whose frequency the ranking needs."""
        names = {*(item.word.exact for item in self.words), *(name.split()[0] for name in ROLES)}
        return all_terms(self.words) | {SPEAKER_MARK + name for name in names}

    def speakers(self, indexed: Collection[str]) -> set[str]:
        return {w.word.exact for w in self.words if w.is_content and SPEAKER_MARK + w.word.exact in indexed}

    def topic(self, speakers: Collection[str]) -> str:
        """Return the text to embed, without speakers and words of time.

        A speaker's name is on so many lines that it would outweigh the topic.
        """
        cuts = [(item.start, item.end) for item in self.words if item.word.exact in speakers]
        rest = _blanked(self.text, [*cuts, self.timing.span])
        return rest if _has_content(rest) else self.text

    @property
    def timeless(self) -> str:
        """The text without its words of time. What follows "before" says when, and goes too."""
        start, end = self.timing.span
        return _blanked(self.text, [(start, len(self.text) if self.text[start:end] == "before" else end)])

    @property
    def has_topic(self) -> bool:
        """False for "what happened yesterday?", which every note of that day answers."""
        return _has_content(topic_of(self.timeless))


def read_question(query: str, today: dt.date) -> ParsedQuery:
    text = normalize(query)
    timing = read_timing(text, today)
    named = timing.period is not None and not timing.period.relative
    found, grammar = [], particles(text)
    for start, end, word in located_words(text):
        weight, is_name = params.CHARACTER_PAIR if word.kind == "pair" else 1.0, False
        if start < timing.span[1] and end > timing.span[0]:
            weight *= params.TIME_WORD if named else params.FUNCTION_WORD
        elif _IDENTIFIER.search(word.written):
            weight, is_name = params.IDENTIFIER, True
        elif not (is_name := _is_name(word, start, text)) and (is_function_word(word) or end - 1 in grammar):
            weight = params.FUNCTION_WORD
        found.append(QueryWord(word, weight, start, end, is_name))
    if not any(item.weight > params.TIME_WORD for item in found):  # a query of function words alone
        found = [QueryWord(item.word, 1.0, item.start, item.end) for item in found]
    about = "assistant" if asks_what_assistant_said(text) else "user" if is_request(text) else ""
    return ParsedQuery(text, found, timing, about)


def all_terms(asked: Sequence[QueryWord]) -> set[str]:
    return {term for item in asked for term in (item.word.exact, *item.word.loose)}


def _is_name(word: Word, start: int, text: str) -> bool:
    """Recognise a name by its capitals, as in "IT", or "An" and "Will" in the middle of a sentence."""
    written = word.written
    if written.partition("'")[0] in ("I", "A") or text.isupper() or text.istitle():
        return False
    opens_sentence = text[:start].rstrip(" \"'(“")[-1:] in ("", ".", "?", "!", ":", "\n")
    return written.isupper() or (written[0].isupper() and not opens_sentence)


def _blanked(text: str, spans: Sequence[tuple[int, int]]) -> str:
    for start, end in spans:
        text = text[:start] + " " * (end - start) + text[end:]
    return " ".join(text.split())


def _has_content(text: str) -> bool:
    return not all(map(is_function_word, words(text)))


@dataclass(frozen=True, slots=True)
class Query:
    question: ParsedQuery
    options: SearchOptions
    filters: Filters
    today: dt.date
    settings: QueryConfig
    extra: Mapping[str, Any]  # keywords that are no option; post-processors get them

    @property
    def text(self) -> str:
        return self.question.text

    @property
    def candidates(self) -> int:
        return self.options.max_results * params.CANDIDATES_PER_RESULT

    @property
    def wants_history(self) -> bool:
        """Whether replaced facts and ended relations are returned."""
        return self.options.history or self.question.timing.earlier


def make_query(
    text: str, keywords: Mapping[str, Any], config: MemoryConfig, filters: Filters | None = None
) -> Query:
    """`keywords` are those of `MemWeave.search`. `filters` replaces the ones that they describe."""
    validation.require(isinstance(text, str), "the query", "a string", text)
    if len(text) > MAX_QUERY_CHARS:
        raise ConfigError(f"the query has {len(text):,} characters; the limit is {MAX_QUERY_CHARS:,}")
    options, now = SearchOptions.from_keywords(keywords, config), config.now()
    today = options.as_of or now.date()
    extra = {name: value for name, value in keywords.items() if name not in OPTIONS}
    question = read_question(storable(text).strip(), today)
    return Query(question, options, filters or options.filters(now), today, config.query, extra)
