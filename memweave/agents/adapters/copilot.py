"""GitHub Copilot CLI."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from memweave.agents.adapters.base import Adapter, Event, EventKind, OneShot
from memweave.transcripts.agent_logs import copilot_home
from memweave.transcripts.base import dig
from memweave.transcripts.tool_calls import copilot_error

_PROMPT = "userPromptTransformed"  # the only event on a prompt whose output counts


class Copilot(Adapter):
    name, title = "copilot", "Copilot CLI"
    approval = "Copilot CLI asks before it first uses one of the memory's tools."
    events: ClassVar[Mapping[str, EventKind]] = {
        "SessionStart": "start",
        _PROMPT: "prompt",
        "PostToolUse": "tool",
        "subagentStart": "subagent",
        "Stop": "answer",
        "PreCompact": "compact",
        "SessionEnd": "end",
    }
    unregistered, tools = (), "Bash|Read|Write|Edit"
    hooks_header: ClassVar[Mapping[str, Any]] = {"version": 1}
    shell, answers_only_in_log = "bash", True
    briefs_at_start = False  # that hook runs beside the first prompt's

    def files(self, project: Path | None) -> tuple[Path, ...]:
        return () if project else (copilot_home() / "hooks/memweave.json", copilot_home() / "mcp-config.json")

    def hook_entry(self, command: str, seconds: int) -> dict[str, Any]:
        return {"type": "command", "command": command, "timeoutSec": seconds}

    def server_entry(self, command: list[str]) -> dict[str, Any]:
        return {"type": "local", **super().server_entry(command), "tools": ["*"]}

    def error_of(self, payload: Mapping[str, Any]) -> str | None:
        return copilot_error(dig(payload, str, "tool_result", "text_result_for_llm"))

    def event(self, payload: Mapping[str, Any]) -> Event | None:
        """Two of its events have only the older form, which does not name them."""
        name = (
            _PROMPT if "transformedPrompt" in payload else "subagentStart" if "agentName" in payload else ""
        )
        event = super().event({"hook_event_name": name, "session_id": payload.get("sessionId"), **payload})
        return event and event._replace(transformed=dig(payload, str, "transformedPrompt"))

    def reply(self, event: Event, context: str, notice: str) -> dict[str, Any]:
        context = self.with_notice(event, context, notice)
        if event.kind == "prompt" and context:
            return {"modifiedTransformedPrompt": f"{event.transformed}\n\n{context}"}
        return {"additionalContext": context} if context else {}

    def one_shot(self, prompt: str) -> OneShot:
        return OneShot(["copilot", "--silent", "--available-tools=none", "--disable-builtin-mcps"], prompt)
