"""Read OpenAI's and Anthropic's message formats into plain turns."""

from __future__ import annotations

import datetime as dt
import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from memweave.exceptions import ConfigError
from memweave.markdown.fields import read_moment
from memweave.markdown.note import short_id
from memweave.text.display import storable
from memweave.text.encoding import split_lines
from memweave.text.redaction import SecretFilter
from memweave.text.size import split_to_fit

_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_SILENT_ROLES = ("system", "developer", "tool", "function")
_TEXT_BLOCKS = ("text", "input_text", "output_text")
_TIMES = ("timestamp", "created_at", "time", "date")
_TURN_TOKENS = 3000  # a longer message is read in pieces
# A block that `context` put into the prompt must not be learned again.
_RECALLED = re.compile(r"<memory>\s*Stored notes(?:(?!<memory>).)*?</memory>", re.DOTALL)


@dataclass(frozen=True, slots=True)
class Turn:
    number: int  # its message's place in the list given
    role: str
    speaker: str
    text: str
    at: dt.datetime | None


@dataclass(frozen=True, slots=True)
class Exchange:
    """A message and its reply, or a message on its own."""

    turns: tuple[Turn, ...]
    digest: str  # the same when the transcript is read again, also after it has grown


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


def read_turns(messages: Any, zone: dt.tzinfo | None, secrets: SecretFilter) -> list[Turn]:
    """Extract what was said, without system prompts, tool calls and results, thinking, images or secrets."""
    if not isinstance(messages, Sequence | Mapping) or isinstance(messages, str | bytes):
        raise ConfigError("messages must be a list of objects with a role and content")
    turns, at = [], None
    for number, given in enumerate(_listed(messages)):
        outer = given.model_dump() if hasattr(given, "model_dump") else given  # an SDK's own object
        is_wrapped = isinstance(outer, Mapping) and isinstance(outer.get("message"), Mapping)
        message = outer["message"] if is_wrapped else outer
        if not isinstance(message, Mapping) or not isinstance(
            message.get("role") or message.get("type"), str
        ):
            raise ConfigError(f"message {number} has no role; each must be an object with a role and content")
        role = str(message.get("role") or message["type"]).lower()
        if role in _SILENT_ROLES or not (message.get("role") or role in _ROLES):
            continue
        role, name = _ROLES.get(role, role), message.get("name")
        speaker = (
            " ".join(storable(name).split())[:60] if isinstance(name, str) and name.strip() else role.title()
        )
        text = secrets.clean(_RECALLED.sub("", storable(_text(message.get("content"), number))).strip())
        at = _time({**outer, **message}, zone, number) or at  # often only the user's messages have one
        pieces = (text[start:end].strip() for start, end in split_to_fit(text, _TURN_TOKENS))
        turns += [Turn(number, role, speaker, piece, at) for piece in pieces if piece]
    return turns


def exchanges(turns: Sequence[Turn], salt: str, size: int = 2) -> Iterator[Exchange]:
    groups: list[list[Turn]] = []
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
        yield Exchange(tuple(group), short_id(hashlib.sha256(f"{seen[content]}{content}".encode()).digest()))


def _listed(value: Any) -> list[Any]:
    if isinstance(value, Mapping):
        return list(value["messages"]) if isinstance(value.get("messages"), list) else [value]
    return list(value) if isinstance(value, list | tuple) else [value]


def _text(content: Any, number: int) -> str:
    if isinstance(content, str | None):
        return content or ""
    if not isinstance(content, list | Mapping):
        raise ConfigError(f"the content of message {number} must be a text or a list of blocks")
    blocks = ({"text": block} if isinstance(block, str) else block for block in _listed(content))
    said = (b.get("text") for b in blocks if isinstance(b, Mapping) and b.get("type", "text") in _TEXT_BLOCKS)
    return "\n".join(text for text in said if isinstance(text, str))


def _time(message: Mapping[str, Any], zone: dt.tzinfo | None, number: int) -> dt.datetime | None:
    value = next((message[key] for key in _TIMES if message.get(key)), None)
    try:
        if isinstance(value, int | float):  # seconds or milliseconds since 1970
            return dt.datetime.fromtimestamp(value / 1000 if value > 1e11 else value, dt.UTC).astimezone(zone)
        return None if value is None else read_moment(str(value).strip(), zone, dt.time.min).astimezone(zone)
    except (ValueError, OverflowError, OSError):
        raise ConfigError(
            f"the time of message {number} must be like 2026-04-10T09:30, not {value!r}"
        ) from None
