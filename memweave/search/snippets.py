"""Choose the part of a chunk to show, and find the words to highlight."""

from __future__ import annotations

from collections import Counter

from memweave.search.question import Question, all_terms
from memweave.text.words import located_words

_GAP = "…"


def matches(text: str, question: Question) -> list[tuple[int, int, str]]:
    """Start, end and term of each word in `text` that the query asks for."""
    asked = [item for item in question.words if item.is_content]
    exact = {item.word.exact for item in asked}
    # One character of a pair would light up half of a Chinese line.
    wanted = exact | all_terms([item for item in asked if item.word.kind != "pair"])
    found = []
    for start, end, word in located_words(text):
        if word.exact in wanted:
            found.append((start, end, word.exact))
        elif word.kind == "pair":
            found += [(start + n, start + n + 1, part) for n, part in enumerate(word.loose) if part in exact]
        elif shared := wanted.intersection(word.loose):
            found.append((start, end, min(shared)))
    return found


def pieces(text: str, question: Question) -> list[str]:
    """`text` cut so that every second piece, from the second on, is a match."""
    cut, position = [], 0
    for start, end, _ in matches(text, question):
        if end > position:
            cut += [text[position:start], text[max(start, position) : end]]
            position = end
    return [*cut, text[position:]]


def snippet(text: str, question: Question, limit: int) -> str:
    """At most `limit` characters, around the stretch that holds most of the query's words."""
    room = limit - 2 * len(_GAP)
    if len(text) <= limit or room < 1:
        return text[:limit]
    first, last = _densest(matches(text, question), room)
    start = max(0, min(first - max(room - (last - first), 0) // 3, len(text) - room))
    end = start + room
    # Cut between words where that loses no match.
    if start and (space := text.find(" ", start - 1, first)) >= 0:
        start = space + 1
    if end < len(text) and (space := text.rfind(" ", max(last, end - 20, start + 1), end + 1)) >= 0:
        end = space
    return (_GAP if start else "") + text[start:end] + (_GAP if end < len(text) else "")


def _densest(found: list[tuple[int, int, str]], room: int) -> tuple[int, int]:
    """Find the stretch of `room` characters with the most query words. A repeated word counts for less."""
    repeats = Counter(term for _, _, term in found)
    best, best_worth = (0, 0), 0.0
    for number, (first, end, term) in enumerate(found):
        inside = [(first, end, term), *(match for match in found[number:] if match[1] - first <= room)]
        worth = sum(repeats[term] ** -0.5 for term in sorted({term for _, _, term in inside}))
        if worth > best_worth:
            best, best_worth = (first, inside[-1][1]), worth
    return best
