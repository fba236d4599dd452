"""Codex's logs, in the three shapes that its versions have written."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memweave.transcripts.files import Reading, Source
from memweave.transcripts.log import ASSISTANT, INJECTED, SUBAGENTS, USER, Log, Said, dig

_CODEX_ROLES = {
    "UserMessage": USER,
    "AgentMessage": ASSISTANT,
    "user_message": USER,
    "agent_message": ASSISTANT,
}


def codex_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("CODEX_HOME") or "~/.codex"))


def codex_logs(project: Path) -> Iterator[Path]:
    for folder in ("sessions", "archived_sessions"):
        for file in sorted((codex_home() / folder).rglob("rollout-*.jsonl*")):
            header = next(iter(Reading(Source(file, 0), Counter())), None)
            if Path(dig(header, str, "payload", "cwd")).is_relative_to(project):
                yield file


def is_codex(record: Mapping[str, Any]) -> bool:
    is_enveloped = record.get("type") in ("session_meta", "event_msg") and "payload" in record
    return is_enveloped or "record_type" in record or record.keys() >= {"id", "timestamp", "instructions"}


def read_codex(log: Log) -> Iterator[Said]:
    named, last = False, None
    for record in log:
        kind, payload = record.get("type"), dig(record, dict, "payload")
        log.enter(None, record.get("timestamp"))
        if not named and (kind == "session_meta" or "instructions" in record):
            if "subagent" in dig(payload, dict, "source"):
                log.skipped[SUBAGENTS] += 1
                return
            # A fork repeats its parent's turns, which are then known as the parent's.
            log.enter(payload.get("forked_from_id") or payload.get("id") or record.get("id"))
            named = True
        elif kind == "message" and record.get("role") in (USER, ASSISTANT):
            yield log.said(record["role"], record.get("content"))
        elif kind == "event_msg" and (said := _event(log, payload)) and said[:3] != last:
            last = said[:3]  # some versions log a message in both of its forms
            yield said
        elif kind == "compacted" or dig(payload, str, "type").endswith("_output"):
            log.skipped[INJECTED] += 1


def _event(log: Log, payload: Mapping[str, Any]) -> Said | None:
    kind = dig(payload, str, "type")
    if kind == "task_complete":
        return log.said(ASSISTANT, payload.get("last_agent_message"))
    message = dig(payload, dict, "item") if kind == "item_completed" else payload
    role = _CODEX_ROLES.get(dig(message, str, "type"))
    if role is None or message.get("phase") == "commentary":
        return None
    return log.said(role, message.get("content") or message.get("message"))
