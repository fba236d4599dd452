"""Find and read the logs of Claude Code, Codex, Cursor and Gemini CLI."""

from __future__ import annotations

import contextlib
import itertools
import os
import pickle
import re
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import IO, Any

from memweave.transcripts.base import (
    ABANDONED,
    ASSISTANT,
    INJECTED,
    SUBAGENTS,
    USER,
    Log,
    Message,
    dig,
    text_of,
)
from memweave.transcripts.json_stream import Reading, Source

_OF_SUBAGENTS = ("isSidechain", "teamName")
_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_STARTS_TURN = re.compile(r"<(?:command-name|task-notification)>")

_CODEX_ROLES = {
    "UserMessage": USER,
    "AgentMessage": ASSISTANT,
    "user_message": USER,
    "agent_message": ASSISTANT,
}

SUMMARY_TAG = "<state_snapshot>"

_GEMINI_ROLES = {"user": USER, "gemini": ASSISTANT}
_IN_MEMORY_BYTES = 8 << 20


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


def read_claude(log: Log) -> Iterator[Message]:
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


def read_codex(log: Log) -> Iterator[Message]:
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


def _event(log: Log, payload: Mapping[str, Any]) -> Message | None:
    kind = dig(payload, str, "type")
    if kind == "task_complete":
        return log.said(ASSISTANT, payload.get("last_agent_message"))
    message = dig(payload, dict, "item") if kind == "item_completed" else payload
    role = _CODEX_ROLES.get(dig(message, str, "type"))
    if role is None or message.get("phase") == "commentary":
        return None
    return log.said(role, message.get("content") or message.get("message"))


def cursor_home() -> Path:
    return Path(os.path.expanduser("~/.cursor"))


def cursor_logs(project: Path) -> Iterator[Path]:
    for folder in sorted((cursor_home() / "projects").glob("*/agent-transcripts")):
        if _words(folder.parent.name) == _words(str(project)):
            yield from sorted([*folder.glob("*.jsonl"), *folder.glob("*/*.jsonl")])


def is_cursor(record: Mapping[str, Any]) -> bool:
    return record.get("role") in (USER, ASSISTANT) and "content" in dig(record, dict, "message")


def read_cursor(log: Log) -> Iterator[Message]:
    for record in log:
        if is_cursor(record):
            said = log.said(record["role"], record["message"]["content"])
            log.skipped[INJECTED] += said.role == USER and not said.text
            if said.text:
                yield said


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", path.lower())


def gemini_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("GEMINI_CLI_HOME") or "~"), ".gemini")


def gemini_logs(project: Path) -> Iterator[Path]:
    for marker in sorted((gemini_home() / "tmp").glob("*/.project_root")):
        with contextlib.suppress(OSError):
            if Path(os.fsdecode(marker.read_bytes().strip())).is_relative_to(project):
                yield from sorted((marker.parent / "chats").glob("session-*.json*"))


def is_gemini(record: Mapping[str, Any]) -> bool:
    is_header = "sessionId" in record and not record.keys().isdisjoint(
        {"startTime", "projectHash", "messages"}
    )
    return is_header or record.get("type") == "gemini"


def read_gemini(log: Log) -> Iterator[Message]:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        history = _History(log, spool)
        for record in log:
            if record.get("kind") == "subagent":
                log.skipped[SUBAGENTS] += 1
                return
            history.take(record)
        yield from history.messages()


class _History:
    """No message is final before the log ends, so they wait in a file."""

    def __init__(self, log: Log, spool: IO[bytes]) -> None:
        self._log, self._spool = log, spool
        self._offsets: dict[str, int] = {}  # by id, in the conversation's order
        self._compacting = False  # what is removed next has been summarised, not taken back

    def take(self, record: Mapping[str, Any]) -> None:
        self._log.enter(record.get("sessionId"), record.get("startTime"))
        if "$rewindTo" in record:
            ids = list(self._offsets)
            self._remove(ids[ids.index(record["$rewindTo"]) :] if record["$rewindTo"] in ids else [])
        elif patch := dig(record, dict, "$patch"):
            for update in (patch, *dig(patch, list, "updates")):
                self._edit(update)
            self._remove(dig(patch, list, "removeIds"))
        elif isinstance(listed := (dig(record, dict, "$set") or record).get("messages"), list):
            before = set(self._offsets)
            self._remove(before - {self._add(message) for message in listed})
        elif "type" in record:
            self._add(record)

    def messages(self) -> Iterator[Message]:
        return (said for said in map(self._load, self._offsets.values()) if said.text)

    def _add(self, message: Any) -> str:
        name, role = (
            dig(message, str, "id") or f"#{self._spool.seek(0, os.SEEK_END)}",
            _GEMINI_ROLES.get(dig(message, str, "type")),
        )
        if role:
            content = message.get("content")
            is_summary = SUMMARY_TAG in text_of(content)
            self._compacting |= is_summary
            said = self._log.said(role, "" if is_summary else content, message.get("timestamp"))
            self._log.skipped[INJECTED] += role == USER and not said.text
            self._store(name, said)
        return name

    def _edit(self, update: Any) -> None:
        if (name := dig(update, str, "id")) in self._offsets and update.get("content") is not None:
            old = self._load(self._offsets[name])
            self._store(name, old._replace(text=self._log.said(old.role, update["content"]).text))

    def _remove(self, ids: Iterable[Any]) -> None:
        if known := {name for name in ids if isinstance(name, str) and name in self._offsets}:
            for name in () if self._compacting else known:
                self._log.skipped[ABANDONED] += bool(self._load(self._offsets.pop(name)).text)
            self._compacting = False

    def _store(self, name: str, said: Message) -> None:
        self._offsets[name] = self._spool.seek(0, os.SEEK_END)
        pickle.dump(said, self._spool)

    def _load(self, offset: int) -> Message:
        self._spool.seek(offset)
        said: Message = pickle.load(self._spool)
        return said
