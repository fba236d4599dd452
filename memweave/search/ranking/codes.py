"""A line about PX-1001 is no match for PX-9999, however alike a model finds them."""

from __future__ import annotations

import re

from memweave.core.records import Candidate
from memweave.search.question import Question
from memweave.search.ranking import tuning


def codes_in(question: Question) -> list[str]:
    names = (item.word.exact for item in question.words if item.weight == tuning.IDENTIFIER)
    return [name for name in names if re.search(r"[a-z]\D?\d", name)]


def weight_of_codes(chunk: Candidate, question: Question, codes: list[str]) -> float:
    """The factor on a line's strength: the share of the query apart from codes that the line gets wrong."""
    if not codes:
        return 1.0
    terms = {*chunk.terms.split(), *chunk.context.split()}
    shapes = {_shape(term) for term in terms if term not in codes}
    wrong = sum(code not in terms and _shape(code) in shapes for code in codes)
    return 1 - wrong * tuning.IDENTIFIER / sum(item.weight for item in question.words)


def _shape(term: str) -> str:
    return re.sub(r"\d+", "0", term)
