"""Cursor's agent transcripts. They hold no times."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memweave.transcripts.log import ASSISTANT, INJECTED, USER, Log, Said, dig


def cursor_home() -> Path:
    return Path(os.path.expanduser("~/.cursor"))


def cursor_logs(project: Path) -> Iterator[Path]:
    for folder in sorted((cursor_home() / "projects").glob("*/agent-transcripts")):
        if _words(folder.parent.name) == _words(str(project)):
            yield from sorted([*folder.glob("*.jsonl"), *folder.glob("*/*.jsonl")])


def is_cursor(record: Mapping[str, Any]) -> bool:
    return record.get("role") in (USER, ASSISTANT) and "content" in dig(record, dict, "message")


def read_cursor(log: Log) -> Iterator[Said]:
    for record in log:
        if is_cursor(record):
            said = log.said(record["role"], record["message"]["content"])
            log.skipped[INJECTED] += said.role == USER and not said.text
            if said.text:
                yield said


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", path.lower())
