"""Plain chat messages, as OpenAI's and Anthropic's APIs and most frameworks write them."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any

from memweave.transcripts.claude import is_aside
from memweave.transcripts.log import INJECTED, Log, Said, dig

_MESSAGES_ROLES = {"human": "user", "ai": "assistant", "model": "assistant"}
_SILENT = re.compile(
    r"system|developer|custom|bashexecution|(?:tool|function)[-_]?(?:result|call|response|use)?|.*summary"
)
_TIMES = ("timestamp", "created_at", "time", "date")


def unwrapped(record: Mapping[str, Any]) -> dict[str, Any]:
    """A message's fields together with those of the record around it, if it has one."""
    inner = record.get("message")
    return {**record, **inner} if isinstance(inner, Mapping) else dict(record)


def role_of(message: Mapping[str, Any]) -> str | None:
    """The speaker's role, or None for a system prompt, a tool and anything else that nobody said."""
    role = (dig(message, str, "role") or dig(message, str, "type")).lower()
    is_said = (
        (message.get("role") or role in _MESSAGES_ROLES)
        and not _SILENT.fullmatch(role)
        and not is_aside(message)
    )
    return _MESSAGES_ROLES.get(role, role) or None if is_said else None


def time_of(message: Mapping[str, Any]) -> Any:
    return next((message[key] for key in _TIMES if message.get(key)), None)


def is_messages(record: Mapping[str, Any]) -> bool:
    listed = [m for m in dig(record, list, "messages") if isinstance(m, Mapping)] or [record]
    return any("content" in message and role_of(message) for message in map(unwrapped, listed))


def read_messages(log: Log) -> Iterator[Said]:
    name = log.conversation
    for record in log:
        if listed := dig(record, list, "messages"):
            log.enter(record.get("id") or f"{name}#{log.number}", time_of(record))
        for message in (unwrapped(m) for m in listed or [record] if isinstance(m, Mapping)):
            role = role_of(message)
            if role and (said := log.said(role, message.get("content"), time_of(message))).text:
                yield said
            else:
                log.skipped[INJECTED] += 1
