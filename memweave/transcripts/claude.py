"""Claude Code's logs."""

from __future__ import annotations

import itertools
import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memweave.transcripts.files import Reading, Source
from memweave.transcripts.log import ASSISTANT, INJECTED, SUBAGENTS, USER, Log, Said, dig, text_of

_OF_SUBAGENTS = ("isSidechain", "teamName")
_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_STARTS_TURN = re.compile(r"<(?:command-name|task-notification)>")


def claude_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))


def claude_logs(project: Path) -> Iterator[Path]:
    """A folder's name cannot tell app/api from app-api, so each log is asked where it was written."""
    slug = re.sub(r"[^A-Za-z0-9]", "-", str(project))
    for file in sorted((claude_home() / "projects").glob(f"{slug[:200]}*/*.jsonl")):
        records = itertools.islice(Reading(Source(file, 0), Counter()), 200)
        folder = next(filter(None, (dig(record, str, "cwd") for record in records)), "")
        if file.parent.name == slug or (folder and Path(folder).is_relative_to(project)):
            yield file


def is_claude(record: Mapping[str, Any]) -> bool:
    is_message = record.get("type") in (USER, ASSISTANT) and isinstance(record.get("message"), Mapping)
    return is_message and not record.keys().isdisjoint({"sessionId", "uuid"})


def is_aside(record: Mapping[str, Any]) -> bool:
    """Whether a record is flagged as no part of the talk between the user and the assistant."""
    return any(record.get(flag) for flag in (*_OF_SUBAGENTS, *_NOT_SAID))


def read_claude(log: Log) -> Iterator[Said]:
    for record in log:
        kind, attachment = record.get("type"), dig(record, dict, "attachment")
        is_queued = (attachment.get("type"), attachment.get("commandMode")) == ("queued_command", "prompt")
        if kind not in (USER, ASSISTANT) and not is_queued:
            continue
        if is_aside(record):
            log.skipped[SUBAGENTS if any(map(record.get, _OF_SUBAGENTS)) else INJECTED] += 1
            continue
        log.enter(record.get("sessionId"), record.get("timestamp"))
        content = attachment.get("prompt") if is_queued else dig(record, dict, "message").get("content")
        if kind == ASSISTANT:
            yield log.said(ASSISTANT, content)
            continue
        is_human = all(dig(part, str, "origin", "kind") in ("", "human") for part in (record, attachment))
        said = log.said(USER, content if is_human else "")._replace(mid_turn=is_queued)
        log.skipped[INJECTED] += not said.text
        if said.text or not is_human or _STARTS_TURN.search(text_of(content)):
            yield said
