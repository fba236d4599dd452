"""Cursor."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from memweave.agents.adapters.base import Adapter, Event, EventKind, OneShot
from memweave.transcripts.agent_logs import cursor_home


class Cursor(Adapter):
    name, title, turn_key = "cursor", "Cursor", "generation_id"
    approval = "Cursor runs a project's hooks only in a folder that you trust, and asks about the MCP server."
    events: ClassVar[Mapping[str, EventKind]] = {
        "sessionStart": "start",
        "beforeSubmitPrompt": "prompt",
        "afterAgentResponse": "answer",
        "stop": "stop",
        "preCompact": "compact",
        "sessionEnd": "end",
    }
    unregistered = ()
    hooks_header: ClassVar[Mapping[str, Any]] = {"version": 1}

    def files(self, project: Path | None) -> tuple[Path, Path]:
        folder = project / ".cursor" if project else cursor_home()
        return folder / "hooks.json", folder / "mcp.json"

    def hook_entry(self, command: str, seconds: int) -> dict[str, Any]:
        return {"command": command, "timeout": seconds}

    def server_entry(self, command: list[str], project: Path | None) -> dict[str, Any]:
        # It does not start a server in the project's folder.
        return super().server_entry([*command, "--project", str(project or "${workspaceFolder}")], project)

    def reply(self, event: Event, context: str, notice: str) -> dict[str, Any]:
        # It shows a hook's message only when that blocks the prompt, so the model has to pass it on.
        if notice and event.kind in ("start", "prompt"):
            context = f"{context}\nTell the user: {notice}".lstrip()
        if not context:
            return {}
        return ({"continue": True} if event.kind == "prompt" else {}) | {"additional_context": context}

    def one_shot(self, prompt: str) -> OneShot:
        return OneShot(["agent", "-p", prompt, "--trust"])
