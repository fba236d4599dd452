"""Read a program's messages, or the records of a log, into the turns that are learned."""

from __future__ import annotations

import datetime as dt
import functools
import hashlib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from memweave.exceptions import ConfigError
from memweave.markdown.note import short_id
from memweave.text.display import storable
from memweave.text.encoding import split_lines
from memweave.text.redaction import SecretFilter
from memweave.text.splitter import batched, estimate_tokens, split_to_fit
from memweave.transcripts.base import ASSISTANT, Log, Message, dig, read_time, text_of
from memweave.transcripts.exports import role_of, time_of, unwrapped
from memweave.transcripts.formats import read_log
from memweave.transcripts.sanitize import PrivateWords, own_words

_TURN_TOKENS = 3000  # a longer message is read in pieces
_BATCH_TOKENS, _BATCH_EXCHANGES = 6000, 20  # the facts of more would not fit the model's answer


@dataclass(frozen=True)
class Exchange:
    """A message and its reply, or a message on its own."""

    turns: tuple[Message, ...]
    content: str
    occurrence: int  # how often the conversation has had this content, from 1

    @functools.cached_property
    def digest(self) -> str:
        """The same when the transcript is read again, also after it has grown."""
        return short_id(hashlib.sha256(f"{self.occurrence}{self.content}".encode()).digest())


def read_transcript(text: str, name: str) -> list[Any]:
    """Parse JSON or JSON Lines that hold messages, or objects with a list of `messages`."""
    try:
        values = [json.loads(text)]
    except (ValueError, RecursionError) as whole_error:
        values = []
        for number, line in enumerate(split_lines(text), 1):
            try:
                values += [json.loads(line)] if line.strip() else []
            except (ValueError, RecursionError) as error:
                where, cause = (number, error) if values else (getattr(whole_error, "lineno", 1), whole_error)
                raise ConfigError(
                    f"{name}:{where}: not valid JSON or JSON Lines ({getattr(cause, 'msg', 'too deep')})"
                ) from None
    return [message for value in values for message in _listed(value)]


def read_turns(
    messages: Any, zone: dt.tzinfo | None, secrets: SecretFilter, private: PrivateWords | None = None
) -> list[Message]:
    """Extract what was said, without system prompts, tool calls and results, thinking, images or secrets."""
    if not isinstance(messages, Sequence | Mapping) or isinstance(messages, str | bytes):
        raise ConfigError("messages must be a list of objects with a role and content")
    given = [m.model_dump() if hasattr(m, "model_dump") else m for m in _listed(messages)]  # an SDK's objects
    name, said = read_log(Log(iter(given), "", zone))
    if name == "mem0":
        raise ConfigError("these are Mem0's memories and not messages; `mem import` stores them")
    plain = name in (None, "messages")
    whole = (
        _plain(given, zone, private or PrivateWords())
        if plain
        else (s._replace(speaker=s.role.title()) for s in said)
    )
    turns = []
    for turn in whole:
        text = secrets.clean(turn.text)
        pieces = (text[start:end].strip() for start, end in split_to_fit(text, _TURN_TOKENS))
        turns += [turn._replace(text=piece) for piece in pieces if piece]
    return turns


def _plain(given: Sequence[Any], zone: dt.tzinfo | None, private: PrivateWords) -> Iterator[Message]:
    """A program's own messages are checked strictly, unlike the records of a log."""
    at = None
    for number, record in enumerate(given):
        message = unwrapped(record) if isinstance(record, Mapping) else {}
        if not isinstance(message.get("role") or message.get("type"), str):
            raise ConfigError(f"message {number} has no role; each must be an object with a role and content")
        if (role := role_of(message)) is None:
            continue
        if not isinstance(content := message.get("content"), str | list | Mapping | None):
            raise ConfigError(f"the content of message {number} must be a text or a list of blocks")
        try:
            at = read_time(time_of(message), zone) or at  # often only the user's messages have one
        except ValueError:
            wrong = time_of(message)
            raise ConfigError(
                f"the time of message {number} must be like 2026-04-10T09:30, not {wrong!r}"
            ) from None
        speaker = " ".join(storable(dig(message, str, "name")).split())[:60] or role.title()
        text = own_words(text_of(content), private, is_answer=role == ASSISTANT)
        yield Message("", role, text, at, number, speaker=speaker)


def exchanges(turns: Sequence[Message], salt: str, size: int = 2) -> Iterator[Exchange]:
    groups: list[list[Message]] = []
    for turn in turns:
        last = groups[-1] if groups else None
        if last is None or len(last) == size or (last[0].role, turn.role) == ("assistant", "user"):
            groups.append([turn])
        else:
            last.append(turn)
    seen: Counter[str] = Counter()
    for group in groups:
        content = json.dumps([salt, *((t.speaker, t.text, t.at and t.at.timestamp()) for t in group)])
        seen[content] += 1
        yield Exchange(tuple(group), content, seen[content])


def batches(every: Sequence[Exchange]) -> Iterator[list[Exchange]]:
    """Group exchanges into what one request takes. Most conversations are one batch."""
    return batched(
        every, lambda one: sum(estimate_tokens(t.text) for t in one.turns), _BATCH_TOKENS, _BATCH_EXCHANGES
    )


def said_again(call: Sequence[Exchange], learned: Sequence[str]) -> list[Exchange]:
    """Count the exchanges of a call that passes only new messages on from those that were `learned`.

    Such a call is a retry only if it repeats the very last ones.
    """
    known, latest, following = set(learned), [], []
    for exchange in call:
        last = exchange
        while exchange.digest in known:
            last, exchange = exchange, replace(exchange, occurrence=exchange.occurrence + 1)
        latest.append(last)
        following.append(exchange)
        known.add(exchange.digest)
    done = [exchange.digest for exchange in latest if exchange.digest in learned]
    is_retry = bool(done) and done[0] == latest[0].digest and list(learned[-len(done) :]) == done
    return latest if is_retry else following


def _listed(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value["messages"]) if isinstance(value.get("messages"), list) else [value]
    return list(value) if isinstance(value, list | tuple) else [value]
