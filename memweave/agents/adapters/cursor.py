"""Cursor."""

from __future__ import annotations

import contextlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from memweave.agents.adapters.base import Adapter, Event, EventKind, OneShot
from memweave.transcripts.agent_logs import cursor_home
from memweave.transcripts.base import dig


class Cursor(Adapter):
    name, title, turn_key = "cursor", "Cursor", "generation_id"
    approval = "Cursor asks before it first uses one of the memory's tools."
    events: ClassVar[Mapping[str, EventKind]] = {
        "sessionStart": "start",
        "beforeSubmitPrompt": "prompt",
        "postToolUse": "tool",
        "afterAgentResponse": "answer",
        "stop": "stop",
        "preCompact": "compact",
        "sessionEnd": "end",
    }
    unregistered, tools = (), "Shell|Read|Write|StrReplace"
    may_drop_start = True
    hooks_header: ClassVar[Mapping[str, Any]] = {"version": 1}

    def files(self, project: Path | None) -> tuple[Path, Path]:
        folder = project / ".cursor" if project else cursor_home()
        return folder / "hooks.json", folder / "mcp.json"

    def hook_entry(self, command: str, seconds: int) -> dict[str, Any]:
        return {"command": command, "timeout": seconds}

    def server_entry(self, command: list[str]) -> dict[str, Any]:
        # It does not start a server in the project's folder.
        return super().server_entry([*command, "--project", "${workspaceFolder}"])

    def error_of(self, payload: Mapping[str, Any]) -> str | None:
        with contextlib.suppress(ValueError, RecursionError):
            if dig(result := json.loads(dig(payload, str, "tool_output")), int, "exitCode"):
                return "\n".join(dig(result, str, key) for key in ("output", "stdout", "stderr"))
        return None

    def reply(self, event: Event, context: str, notice: str) -> dict[str, Any]:
        context = self.with_notice(event, context, notice)
        if not context:
            return {}
        return ({"continue": True} if event.kind == "prompt" else {}) | {"additional_context": context}

    def one_shot(self, prompt: str) -> OneShot:
        return OneShot(["agent", "-p", prompt, "--mode", "ask", "--trust"])
