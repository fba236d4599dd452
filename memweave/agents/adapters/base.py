"""What memweave needs to know about a coding agent. The defaults are the protocol that most of them share."""

from __future__ import annotations

import re
from abc import ABC, abstractmethod
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from memweave.agents.commands import is_windows
from memweave.transcripts.base import dig
from memweave.transcripts.tool_calls import ToolCall, read_call

EventKind = Literal["start", "prompt", "tool", "subagent", "answer", "stop", "compact", "end"]

# The time limit that a hook is registered with, and the seconds after which it gives up by itself.
LIMITS: dict[EventKind, tuple[int, float]] = {
    "start": (10, 6),
    "prompt": (10, 5),
    "tool": (10, 3),
    "subagent": (10, 5),
    "answer": (10, 6),
    "stop": (10, 6),
    "compact": (10, 3),
    "end": (3, 1),
}
_DRIVE = re.compile(r"^/(?=[A-Za-z]:[/\\])")  # Cursor gives C:\work as /c:/work
NO_HOOKS = "MEMWEAVE_NO_HOOKS"  # makes every hook return at once
NO_TOOLS = "MEMWEAVE_NO_TOOLS"  # makes an agent's server offer none


class Event(NamedTuple):
    kind: EventKind
    name: str  # as the agent calls it
    conversation: str
    folder: str
    source: str = ""  # of a start: startup, resume, compact and so on
    turn: str = ""
    prompt: str = ""
    answer: str = ""
    transcript: str = ""
    sent: str = ""  # its time, where the agent gives one
    transformed: str = ""  # the prompt as the model is to get it, where a hook must give that back
    call: ToolCall = ToolCall()
    is_continued: bool = False  # the answer follows another hook's order to go on


class OneShot(NamedTuple):
    """How to ask an agent one question, in an empty folder, with no hooks."""

    command: list[str]
    given: str = ""  # on standard input
    variables: Mapping[str, str] = {}
    files: Mapping[str, str] = {}


class Adapter(ABC):
    name: ClassVar[str]  # also that of its logs' format
    title: ClassVar[str]
    approval: ClassVar[str]  # what the agent will still ask of the user
    events: ClassVar[Mapping[str, EventKind]] = {
        "SessionStart": "start",
        "UserPromptSubmit": "prompt",
        "PostToolUse": "tool",
        "SubagentStart": "subagent",
        "Stop": "answer",
        "PreCompact": "compact",
        "SessionEnd": "end",
    }
    unregistered: ClassVar[tuple[str, ...]] = ("PreCompact",)  # a start follows it
    turn_key: ClassVar[str] = ""
    hooks_header: ClassVar[Mapping[str, Any]] = {}  # what else its hooks' file must hold
    allows_comments: ClassVar[bool] = False
    answers_hold_remarks: ClassVar[bool] = False  # made before tool calls; its log has the final answer alone
    tools: ClassVar[str] = ""  # matches the names of those whose calls the hook wants to hear of
    answers_only_in_log: ClassVar[bool] = False
    log_cue: ClassVar[str] = ""  # marks the records of its log that no event reports
    cue_is_summary: ClassVar[bool] = False  # they are compactions, and otherwise refusals
    continues_by_prompt: ClassVar[bool] = False  # a hook's order to go on arrives as if the user had typed it

    briefs_at_start: ClassVar[bool] = True  # otherwise the first prompt brings the briefing
    may_drop_start: ClassVar[bool] = False  # the first prompt then brings the rules again
    shell: ClassVar[str] = "sh"  # that runs its hooks, other than on Windows
    plugin: ClassVar[str] = ""  # the file in plugins/ that it takes in place of hooks

    def files(self, project: Path | None) -> tuple[Path, ...]:
        """The user's files of hooks and of MCP servers, or those of a project, where version 1.1 wrote."""
        return ()

    def plugin_file(self) -> Path | None:
        return None

    def provider_file(self) -> Path | None:
        """The settings that must name its plugin."""
        return None

    def in_shell(self, command: str) -> list[str]:
        """The process in which it runs a hook's command."""
        return (
            ["powershell", "-NoProfile", "-Command", command] if is_windows() else [self.shell, "-c", command]
        )

    @abstractmethod
    def one_shot(self, prompt: str) -> OneShot: ...

    def hook_entry(self, command: str, seconds: int) -> dict[str, Any]:
        return {"hooks": [{"type": "command", "command": command, "timeout": seconds}]}

    def skill_file(self, project: Path | None) -> Path:
        return (project or Path.home()) / ".agents/skills/memweave/SKILL.md"

    def error_of(self, payload: Mapping[str, Any]) -> str | None:
        """The output of a tool call, if it has failed."""
        return dig(payload, str, "error") if "error" in payload else None

    def server_entry(self, command: list[str]) -> dict[str, Any]:
        return {"command": command[0], "args": command[1:]}

    def event(self, payload: Mapping[str, Any]) -> Event | None:
        """Read a hook's input. None stands for an event that calls for nothing."""
        name = dig(payload, str, "hook_event_name")
        if name not in self.events or payload.get("is_interrupt"):
            return None
        if payload.get("agent_id") and self.events[name] != "subagent":
            return None  # a subagent has its parent's session, but neither its user nor its context

        def first(*keys: str) -> str:
            return next(filter(None, (dig(payload, str, key) for key in keys)), "")

        roots = [root for root in dig(payload, list, "workspace_roots") if isinstance(root, str)]
        return Event(
            self.events[name],
            name,
            conversation=first("conversation_id", "session_id"),
            folder=_DRIVE.sub("", roots[0]) if roots else first("cwd"),
            source=first("source"),
            turn=first(self.turn_key),
            prompt=first("prompt"),
            answer=first("last_assistant_message", "prompt_response", "text"),
            transcript=first("transcript_path"),
            sent=first("timestamp"),
            call=read_call(first("tool_name"), dig(payload, dict, "tool_input"), self.error_of(payload)),
            is_continued=dig(payload, bool, "stop_hook_active"),
        )

    def with_notice(self, event: Event, context: str, notice: str) -> str:
        """For an agent that shows no message of a hook, so that the model has to pass it on."""
        return (
            f"{context}\nTell the user: {notice}".lstrip()
            if notice and event.kind in ("start", "prompt")
            else context
        )

    def reply(self, event: Event, context: str, notice: str) -> dict[str, Any]:
        """`context` is for the model and `notice` for the user. Either may be empty."""
        if self.plugin:  # it passes on only the context
            context, notice = self.with_notice(event, context, notice), ""
        reply: dict[str, Any] = {"systemMessage": notice} if notice else {}
        if context:
            reply["hookSpecificOutput"] = {"hookEventName": event.name, "additionalContext": context}
        return reply
