"""The formats that can be read, and how to tell them apart."""

from __future__ import annotations

import dataclasses
import itertools
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memweave.transcripts import agent_logs, exports
from memweave.transcripts.base import Log, Message, whole_turns
from memweave.transcripts.json_stream import Reading, Source

_TRIED_RECORDS = 2000  # a log may open with many records of bookkeeping


class Format(NamedTuple):
    recognises: Callable[[Mapping[str, Any]], bool]
    read: Callable[[Log], Iterator[Message]]
    logs_of: Callable[[Path], Iterator[Path]] = lambda project: iter(())


FORMATS = {  # in the order in which they are tried on a record
    "claude": Format(agent_logs.is_claude, agent_logs.read_claude, agent_logs.claude_logs),
    "codex": Format(agent_logs.is_codex, agent_logs.read_codex, agent_logs.codex_logs),
    "gemini": Format(agent_logs.is_gemini, agent_logs.read_gemini, agent_logs.gemini_logs),
    "cursor": Format(agent_logs.is_cursor, agent_logs.read_cursor, agent_logs.cursor_logs),
    "copilot": Format(agent_logs.is_copilot, agent_logs.read_copilot, agent_logs.copilot_logs),
    "chatgpt": Format(exports.is_chatgpt, exports.read_chatgpt),
    "claude-ai": Format(exports.is_claude_ai, exports.read_claude_ai),
    "mem0": Format(exports.is_mem0, exports.read_mem0),
    "messages": Format(exports.is_messages, exports.read_messages),
}


def read_log(log: Log, name: str | None = None) -> tuple[str | None, Iterator[Message]]:
    """Return the log's format, which is detected unless it has a `name`, and its turns or facts."""
    for record in () if name else itertools.islice(log, _TRIED_RECORDS):
        log.skipped[exports.MANIFEST] += exports.is_manifest(record)
        if name := next((key for key, known in FORMATS.items() if known.recognises(record)), None):
            log = dataclasses.replace(
                log, records=itertools.chain([record], log.records), number=log.number - 1
            )
            break
    return name, whole_turns(FORMATS[name].read(log)) if name else iter(())


def read_file(
    path: Path, name: str | None = None, skipped: Counter[str] | None = None
) -> tuple[str | None, Iterator[Message]]:
    """Like `read_log`. `skipped` counts the lines that cannot be read."""
    source = Source(path, 0)
    return read_log(Log(iter(Reading(source, Counter() if skipped is None else skipped)), source.stem), name)
