"""The stored turns of a chat, and how they form exchanges."""

from __future__ import annotations

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

from memweave.text.display import storable
from memweave.types import Memory, SearchResult

PROMPT, ANSWER = "User: ", "Assistant: "
REFUSAL = "refusing a tool call"  # the reason in the mark of what the user typed then

_SPEAKER = re.compile(r"\A(?:- )?(?:\[\w+\] )?(?:User|Assistant): ")
_SIGNAL = re.compile(r"[A-Z]+(?:_[A-Z]+)+\.?")


@dataclass(slots=True)
class ChatExchange:
    prompt: Memory | None = None
    refusals: list[Memory] = field(default_factory=list)
    answers: list[Memory] = field(default_factory=list)  # any plan that was approved, and then the answer

    @property
    def turns(self) -> list[Memory]:
        return [*filter(None, [self.prompt]), *self.refusals, *self.answers]

    @property
    def answer(self) -> Memory | None:
        return self.answers[-1] if self.answers else None

    @property
    def files(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(path for turn in self.turns for path in turn.paths))

    @property
    def is_scheduled(self) -> bool:
        """No log says so, but only a program asks for an answer such as NOTHING_TO_DO."""
        return self.answer is not None and _SIGNAL.fullmatch(spoken(self.answer.text)) is not None


def session_name(name: str) -> str:
    return " ".join(storable(name).split())[:100]


def spoken(text: str) -> str:
    """A turn's text without its speaker."""
    return _SPEAKER.sub("", text)


def in_order(turns: Iterable[Memory]) -> list[Memory]:
    """The turns of one session. Its files are named by their days."""
    return sorted(turns, key=lambda turn: (turn.path.rpartition("/")[2], turn.start_line))


def exchanges_of(turns: Iterable[Memory]) -> list[ChatExchange]:
    """Group the turns of one session."""
    found: list[ChatExchange] = []
    for turn in in_order(turns):
        is_answer, is_refusal = turn.text.startswith(ANSWER), turn.reason == REFUSAL
        if not (found and (is_answer or is_refusal)):
            found.append(ChatExchange())
        if is_answer:
            found[-1].answers.append(turn)
        elif is_refusal:  # an import may have added it to a session that was stored without it
            earlier = (one for one in reversed(found) if one.prompt and _time(one.prompt) <= _time(turn))
            next(earlier, found[-1]).refusals.append(turn)
        else:
            found[-1].prompt = turn
    return found


def by_session(turns: Iterable[Memory]) -> list[list[ChatExchange]]:
    """The exchanges of each session, the one that ended last first."""
    sessions: dict[object, list[Memory]] = {}
    for turn in sorted(turns, key=_time, reverse=True):
        sessions.setdefault((turn.origin or turn.path, turn.user, turn.agent, turn.namespace), []).append(
            turn
        )
    return list(map(exchanges_of, sessions.values()))


def each_turn_once(hits: Iterable[SearchResult]) -> list[SearchResult]:
    """For a reader, who needs no hit on a turn that an earlier hit has brought as its question or answer."""
    kept: list[SearchResult] = []
    for hit in hits:
        brought = (turn for earlier in kept for turn in (earlier.question, earlier.answer) if turn)
        if not any(turn.id == hit.id and not turn.snippet.endswith("…") for turn in brought):
            kept.append(hit)
    return kept


def _time(turn: Memory) -> float:
    return turn.at.timestamp() if turn.at else 0.0
