"""What every reader is given and gives back, and helpers for JSON of no fixed shape."""

from __future__ import annotations

import datetime as dt
import os
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from memweave.core.records import Work
from memweave.exceptions import StorageError
from memweave.markdown.mark import read_moment
from memweave.text.display import storable
from memweave.transcripts.sanitize import PrivateWords, own_words
from memweave.transcripts.tool_calls import ToolCall, refusal_in
from memweave.workspace.git import checkout_of

T = TypeVar("T")

USER, ASSISTANT, FACT = "user", "assistant", "fact"
INJECTED = "tool results and text that an agent added"
SUBAGENTS = "records of subagents"
ABANDONED = "messages that were edited away or undone"

_TEXT_BLOCKS = ("text", "input_text", "output_text")


class Message(NamedTuple):
    conversation: str
    role: str  # USER, ASSISTANT, FACT or a person's name
    text: str
    at: dt.datetime | None
    number: int  # of its record, from 0
    mid_turn: bool = False  # said while the assistant was still working
    arguments: Mapping[str, Any] | None = None  # of a fact: its scope and metadata
    speaker: str = ""  # as a language model is shown it
    is_refusal: bool = False  # typed when refusing a tool call
    work: Work = Work()


@dataclass(slots=True)
class Log:
    """The records of one file, and where a reader stands in them."""

    records: Iterator[Any]
    conversation: str  # the file's name, until a reader finds the real one
    zone: dt.tzinfo | None = None
    skipped: Counter[str] = field(default_factory=Counter)
    number: int = -1
    at: dt.datetime | None = None
    private: PrivateWords = field(default_factory=PrivateWords)
    file: Path | None = None
    roots: dict[str, str] = field(default_factory=dict)  # of forks; the logs of one import share it
    branch: str | None = None
    folder: Path | None = None  # where the agent worked
    root: Path | None = None  # of its project

    def __iter__(self) -> Iterator[Mapping[str, Any]]:
        for record in self.records:
            self.number += 1
            if isinstance(record, Mapping):
                yield record

    def enter(self, conversation: Any, time: Any = None) -> None:
        """Go on in this conversation and from this time. What is missing or unreadable stays as it was."""
        if isinstance(conversation, str | int) and str(conversation) not in ("", self.conversation):
            self.conversation, self.private = str(conversation), PrivateWords()
        try:
            self.at = read_time(time, self.zone) or self.at
        except ValueError:
            self.skipped["times that cannot be read; the time before stands in"] += 1

    def said(self, role: str, content: Any, time: Any = None) -> Message:
        self.enter(None, time)
        text = own_words(text_of(content), self.private, is_answer=role == ASSISTANT)
        return Message(self.conversation, role, text, self.at, self.number, work=Work(self.branch))

    def move(self, folder: str, branch: str = "") -> None:
        """Go on in this folder and on this branch. A repository that is gone began at the first folder."""
        self.branch = None if branch == "HEAD" else storable(branch) or self.branch
        if folder and storable(folder) == folder and Path(folder) != self.folder:
            self.folder, real = Path(folder), Path(os.path.realpath(folder))
            self.root = checkout.top if (checkout := checkout_of(real)) else self.root or real

    def called(self, call: ToolCall) -> Message:
        """A tool call as a message, which has words only if the user refused it or approved its plan."""
        refusal = refusal_in(call.error or "")
        said = self.said(USER if refusal else ASSISTANT, refusal or call.plan)
        work = said.work.plus(call.work(self.folder or Path(), self.root or Path(), self.private))
        return said._replace(mid_turn=True, is_refusal=bool(refusal), work=work)


def dig(value: Any, kind: type[T], *keys: str) -> T:
    """The value under these keys, or an empty `kind` if anything on the way is missing or of another type."""
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    return value if isinstance(value, kind) else kind()


def text_of(content: Any, kinds: Collection[str] = _TEXT_BLOCKS) -> str:
    """The text of a message's content, without tool calls and results, thinking or images."""
    blocks = content if isinstance(content, list | tuple) else [content]
    texts = (
        block if isinstance(block, str) else dig(block, str, "text")
        for block in blocks
        if (dig(block, str, "type") or "text").lower() in kinds and not dig(block, bool, "thought")
    )
    return "\n".join(filter(None, texts))


def read_time(value: Any, zone: dt.tzinfo | None) -> dt.datetime | None:
    """Read an ISO time, or seconds or milliseconds since 1970. Raises ValueError for anything else."""
    try:
        if not value:
            return None
        if isinstance(value, int | float):
            return dt.datetime.fromtimestamp(value / 1000 if value > 1e11 else value, dt.UTC).astimezone(zone)
        return read_moment(str(value).strip(), zone, dt.time.min).astimezone(zone)
    except (OverflowError, OSError) as error:
        raise ValueError(str(error)) from None


def whole_turns(messages: Iterable[Message]) -> Iterator[Message]:
    """Keep what people said, and of an assistant's messages in each exchange only its plans and the last.

    A user's message with no text starts an exchange that no person asked for.
    """
    exchange = _Exchange()
    try:
        for said in messages:
            if (said.role != ASSISTANT and not said.mid_turn) or said.conversation != exchange.conversation:
                yield from exchange.turns()
                exchange = _Exchange(said.conversation)
            exchange.add(said)
    except StorageError:  # the file is damaged from here on
        yield from exchange.turns()
        raise
    yield from exchange.turns()


@dataclass(slots=True)
class _Exchange:
    conversation: str | None = None
    said: list[Message] = field(default_factory=list)
    answer: Message | None = None
    work: Work = Work()  # noqa: RUF009  # it cannot be changed

    def add(self, said: Message) -> None:
        self.work = self.work.plus(said.work)
        if said.text and said.role == ASSISTANT and not said.mid_turn:
            self.answer = said
        elif said.text:
            self.said.append(said)
            self.answer = None if said.is_refusal else self.answer  # that was a remark before the call

    def turns(self) -> Iterator[Message]:
        turns = [*self.said, *filter(None, [self.answer])]
        return (turn._replace(work=self.work if turn is turns[-1] else Work()) for turn in turns)
