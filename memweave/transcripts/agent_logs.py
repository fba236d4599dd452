"""Find and read the logs of Claude Code, Codex, Cursor, Copilot CLI and Gemini CLI."""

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
from memweave.transcripts.sanitize import own_words
from memweave.transcripts.tool_calls import ToolCall, copilot_error, gemini_error, read_call, refusal_in

_OF_SUBAGENTS = ("isSidechain", "teamName")
_NOT_SAID = ("isMeta", "isCompactSummary", "isApiErrorMessage")
_LOCAL = "<local-command-std"  # Claude Code has carried the command out by itself
_STARTS_TURN = re.compile(r"<(?:command-name|task-notification|(?:teammate|cross-session)-message)>")

_CODEX_ROLES = {
    "UserMessage": USER,
    "AgentMessage": ASSISTANT,
    "user_message": USER,
    "agent_message": ASSISTANT,
}

_MONTHS = "JanFebMarAprMayJunJulAugSepOctNovDec"  # in English, whatever the locale
_CURSOR_TIME = re.compile(
    r"<timestamp>\w+, (\w{3})\w* (\d\d?), (\d{4}), (\d\d?):(\d\d)\s([AP]M) "
    r"\(UTC(?:([+-])(\d\d?)(?::(\d\d))?)?\)</timestamp>"
)
_CURSOR_THINKING = re.compile(r"(?:^|(?<=\s))\[REDACTED\]\s*\Z|^\[REDACTED\]$", re.MULTILINE)

SUMMARY_TAG = "<state_snapshot>"

_GEMINI_ROLES = {"user": USER, "gemini": ASSISTANT}
_IN_MEMORY_BYTES = 8 << 20


def claude_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("CLAUDE_CONFIG_DIR") or "~/.claude"))


def claude_slug(project: Path) -> str:
    return re.sub(r"[^A-Za-z0-9]", "-", str(project))


def claude_logs(project: Path) -> Iterator[Path]:
    """A folder's name cannot tell app/api from app-api, so each log is asked where it was written."""
    slug = claude_slug(project)
    for file in sorted((claude_home() / "projects").glob(f"{slug[:200]}*/*.jsonl")):
        records = itertools.islice(Reading(Source(file, 0), Counter()), 200)
        folder = next(filter(None, (dig(record, str, "cwd") for record in records)), "")
        if file.parent.name == slug or (folder and Path(folder).is_relative_to(project)):
            yield file


def is_claude(record: Mapping[str, Any]) -> bool:
    is_message = record.get("type") in (USER, ASSISTANT) and isinstance(record.get("message"), Mapping)
    is_prompt = is_message or record.get("type") == "queue-operation"
    return is_prompt and not record.keys().isdisjoint({"sessionId", "uuid"})


def is_aside(record: Mapping[str, Any]) -> bool:
    """Whether a record is flagged as no part of the talk between the user and the assistant."""
    is_made_up = dig(record, str, "message", "model") == "<synthetic>"
    return is_made_up or any(record.get(flag) for flag in (*_OF_SUBAGENTS, *_NOT_SAID))


def read_claude(log: Log) -> Iterator[Message]:
    calls: dict[str, Mapping[str, Any]] = {}  # those that wait for their results
    queue, command = _Queue(log), list[Message]()  # a slash command, until it is clear whom it was for
    for record in log:
        kind, attachment = record.get("type"), dig(record, dict, "attachment")
        is_queued = (attachment.get("type"), attachment.get("commandMode")) == ("queued_command", "prompt")
        if kind == "queue-operation":
            queue.take(record)
        if kind not in (USER, ASSISTANT) and not is_queued:
            continue
        content = attachment.get("prompt") if is_queued else dig(record, dict, "message").get("content")
        text = text_of(content)
        yield from (said._replace(text="") if text.startswith(_LOCAL) else said for said in command)
        command = []
        if kind != ASSISTANT and text:
            yield from queue.before(own_words(text))
        if is_aside(record):
            log.skipped[SUBAGENTS if any(map(record.get, _OF_SUBAGENTS)) else INJECTED] += 1
            continue
        log.enter(record.get("sessionId"), record.get("timestamp"))
        log.move(dig(record, str, "cwd"), dig(record, str, "gitBranch"))
        if kind == ASSISTANT:
            calls |= {dig(block, str, "id"): block for block in _blocks(record, "tool_use")}
            yield from queue.sent()
            yield log.said(ASSISTANT, content)
            continue
        for result in _blocks(record, "tool_result"):
            call = calls.pop(dig(result, str, "tool_use_id"), {})
            yield log.called(read_call(dig(call, str, "name"), dig(call, dict, "input"), _error_in(result)))
        is_human = all(dig(part, str, "origin", "kind") in ("", "human") for part in (record, attachment))
        said = log.said(USER, content if is_human else "")._replace(mid_turn=is_queued)
        log.skipped[INJECTED] += not said.text
        if text.startswith("<command-"):
            command = [said]
        elif said.text or not is_human or _STARTS_TURN.search(text):
            yield said
    yield from command
    yield from queue.before(None)


def claude_refusals(record: Any) -> list[str]:
    """What the user typed when refusing the calls whose results this record holds."""
    results = _blocks(record, "tool_result") if isinstance(record, dict) and not is_aside(record) else []
    return [text for result in results if (text := refusal_in(_error_in(result) or ""))]


def _blocks(record: Mapping[str, Any], kind: str) -> list[Mapping[str, Any]]:
    return [block for block in dig(record, list, "message", "content") if dig(block, str, "type") == kind]


def _error_in(result: Mapping[str, Any]) -> str | None:
    return text_of(result.get("content")) if result.get("is_error") else None


class _Queue:
    """The prompts that were typed while Claude worked. Some are logged again as messages, and some never."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._waiting: list[Message] = []
        self._sent = 0  # how many of them have left the queue

    def take(self, record: Mapping[str, Any]) -> None:
        if (operation := record.get("operation")) == "enqueue":
            self._log.enter(record.get("sessionId"), record.get("timestamp"))
            self._waiting.append(self._log.said(USER, record.get("content"))._replace(mid_turn=True))
        elif operation == "popAll":  # taken back to be edited
            del self._waiting[self._sent :]
        else:
            self._sent = min(self._sent + 1, len(self._waiting))

    def sent(self) -> list[Message]:
        sent, self._waiting, self._sent = self._waiting[: self._sent], self._waiting[self._sent :], 0
        return sent

    def before(self, prompt: str | None) -> list[Message]:
        """Those that `prompt` shows to have no message of their own. None stands for the log's end."""
        if twins := [said for said in self._waiting if said.text == prompt]:
            self._waiting.remove(twins[0])
            self._sent = max(self._sent - 1, 0)
            return []
        self._sent = self._sent if prompt == "" else len(self._waiting)
        return self.sent()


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
            # A fork repeats its parent's turns, which are then known as the first ancestor's.
            own, parent = (
                dig(payload, str, "id") or dig(record, str, "id"),
                dig(payload, str, "forked_from_id"),
            )
            log.roots[own] = log.roots.get(parent, parent) or own
            log.enter(log.roots[own])
            log.move(dig(payload, str, "cwd"), dig(payload, str, "git", "branch"))
            named = True
        elif call := codex_call(record):
            yield log.called(call)
        elif kind == "message" and record.get("role") in (USER, ASSISTANT):
            yield log.said(record["role"], record.get("content"))
        elif kind == "event_msg" and (said := _event(log, payload)) and said[:3] != last:
            last = said[:3]  # some versions log a message in both of its forms
            yield said
        elif kind == "compacted" or dig(payload, str, "type").endswith("_output"):
            log.skipped[INJECTED] += 1


def codex_call(record: Any) -> ToolCall | None:
    """The command or the edit whose end a record reports."""
    item = dig(record, dict, "payload", "item") or dig(record, dict, "payload")
    if item.get("type") in ("CommandExecution", "exec_command_end"):
        words = list(map(str, dig(item, list, "command")))
        command = words[-1] if words[1:2] in (["-c"], ["-lc"], ["-Command"]) else " ".join(words)
        return ToolCall(command, error=dig(item, str, "aggregated_output") if item.get("exit_code") else None)
    if item.get("type") in ("FileChange", "patch_apply_end") and item.get("status") == "completed":
        return ToolCall(files=tuple(dig(item, dict, "changes")), is_edit=True)
    return None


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
            text = text_of(record["message"]["content"])
            if record["role"] == USER:
                said = log.said(USER, _CURSOR_TIME.sub("", text, count=1), _cursor_time(text))
            else:
                said = log.said(ASSISTANT, _CURSOR_THINKING.sub("", text))
            log.skipped[INJECTED] += said.role == USER and not said.text
            if said.text:
                yield said


def _cursor_time(prompt: str) -> str | None:
    if not (found := _CURSOR_TIME.search(prompt)):
        return None
    month, day, year, hour, minute, half, sign, hours, minutes = found.groups("0")
    date = f"{year}-{_MONTHS.find(month) // 3 + 1:02}-{day:0>2}"
    zone = f"{'-' if sign == '-' else '+'}{hours:0>2}:{minutes:0>2}"
    return f"{date}T{int(hour) % 12 + 12 * (half == 'PM'):02}:{minute}{zone}"


def _words(path: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", path.lower())


def copilot_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("COPILOT_HOME") or "~/.copilot"))


def copilot_logs(project: Path) -> Iterator[Path]:
    for file in sorted(copilot_home().glob("session-state/*/events.jsonl")):
        header = next(iter(Reading(Source(file, 0), Counter())), None)
        if Path(dig(header, str, "data", "context", "cwd")).is_relative_to(project):
            yield file


def is_copilot(record: Mapping[str, Any]) -> bool:
    return record.get("type") in ("session.start", "user.message") and "data" in record


def read_copilot(log: Log) -> Iterator[Message]:
    calls: dict[str, Mapping[str, Any]] = {}
    for record in log:
        kind, data = record.get("type"), dig(record, dict, "data")
        log.enter(data.get("sessionId") if kind == "session.start" else None, record.get("timestamp"))
        if record.get("agentId") or data.get("parentToolCallId"):
            log.skipped[SUBAGENTS] += 1
        elif kind in ("session.start", "session.resume"):
            log.move(dig(data, str, "context", "cwd"), dig(data, str, "context", "branch"))
        elif kind == "user.message":  # one with a source comes from a skill or from the program
            yield log.said(USER, data.get("content") if data.get("source") in (None, "user") else "")
        elif kind == "assistant.message":
            yield log.said(ASSISTANT, data.get("content"))
        elif kind == "tool.execution_start":
            calls[dig(data, str, "toolCallId")] = data
        elif kind == "tool.execution_complete" and data.get("success"):
            call, error = (
                calls.pop(dig(data, str, "toolCallId"), {}),
                copilot_error(dig(data, str, "result", "content")),
            )
            yield log.called(read_call(dig(call, str, "toolName"), dig(call, dict, "arguments"), error))


def hermes_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("HERMES_HOME") or "~/.hermes"))


def gemini_home() -> Path:
    return Path(os.path.expanduser(os.environ.get("GEMINI_CLI_HOME") or "~"), ".gemini")


def gemini_folders(project: Path) -> Iterator[Path]:
    folders = sorted((gemini_home() / "tmp").glob("*"))
    return (folder for folder in folders if Path(_gemini_project(folder)).is_relative_to(project))


def gemini_logs(project: Path) -> Iterator[Path]:
    return (log for folder in gemini_folders(project) for log in sorted(folder.glob("chats/session-*.json*")))


def _gemini_project(folder: Path) -> str:
    with contextlib.suppress(OSError):
        return os.fsdecode((folder / ".project_root").read_bytes().strip())
    return ""


def is_gemini(record: Mapping[str, Any]) -> bool:
    is_header = "sessionId" in record and not record.keys().isdisjoint(
        {"startTime", "projectHash", "messages"}
    )
    return is_header or record.get("type") == "gemini"


def read_gemini(log: Log) -> Iterator[Message]:
    with tempfile.SpooledTemporaryFile(_IN_MEMORY_BYTES) as spool:
        history = _History(log, spool)
        log.move(_gemini_project(log.file.parent.parent) if log.file else "")
        for record in log:
            if record.get("kind") == "subagent":
                log.skipped[SUBAGENTS] += 1
                return
            history.take(record)
        yield from history.messages()


def _gemini_call(call: Any) -> ToolCall:
    if dig(call, str, "status") != "success":
        return ToolCall()
    result = "\n".join(
        dig(part, str, "functionResponse", "response", "output") for part in dig(call, list, "result")
    )
    return read_call(dig(call, str, "name"), dig(call, dict, "args"), gemini_error(result))


class _History:
    """No message is final before the log ends, so they wait in a file."""

    def __init__(self, log: Log, spool: IO[bytes]) -> None:
        self._log, self._spool = log, spool
        self._offsets: dict[str, int] = {}  # by id, in the conversation's order
        self._compacting = False  # what is removed next has been summarised, not taken back
        self._typed = ""  # the last prompt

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
        return map(self._load, self._offsets.values())

    def _add(self, message: Any) -> str:
        name, role = (
            dig(message, str, "id") or f"#{self._spool.seek(0, os.SEEK_END)}",
            _GEMINI_ROLES.get(dig(message, str, "type")),
        )
        if role:
            content = message.get("content")
            is_summary = SUMMARY_TAG in text_of(content)
            self._compacting |= is_summary
            # Another hook's order to go on is shown to the user as the prompt that it continues.
            shown = text_of(message.get("displayContent"))
            is_order = bool(shown) and shown == self._typed and shown not in text_of(content)
            said = self._log.said(role, "" if is_summary or is_order else content, message.get("timestamp"))
            said = said._replace(mid_turn=not (said.text or is_order))
            self._typed = (shown or text_of(content)) if role == USER and said.text else self._typed
            self._log.skipped[INJECTED] += role == USER and not said.text
            for call in dig(message, list, "toolCalls"):
                said = said._replace(work=said.work.plus(self._log.called(_gemini_call(call)).work))
            self._store(name, said)
        return name

    def _edit(self, update: Any) -> None:
        if (name := dig(update, str, "id")) in self._offsets and update.get("content") is not None:
            old = self._load(self._offsets[name])
            self._store(
                name, old._replace(text=self._log.said(old.role, update["content"]).text, mid_turn=False)
            )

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
