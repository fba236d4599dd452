"""Claude Code."""

from __future__ import annotations

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from memweave.agents.adapters.base import Adapter, Event, EventKind, OneShot
from memweave.transcripts.agent_logs import claude_home


class Claude(Adapter):
    name, title, turn_key = "claude", "Claude Code", "prompt_id"
    approval = "Claude Code runs hooks only in a folder that you trust, and asks about the MCP server."
    events: ClassVar[Mapping[str, EventKind]] = {**Adapter.events, "PostToolUseFailure": "tool"}
    tools, log_cue = "Bash|PowerShell|Read|Edit|MultiEdit|Write|NotebookEdit|ExitPlanMode", "the user said:"

    def skill_file(self, project: Path | None) -> Path:
        return (project / ".claude" if project else claude_home()) / "skills/memweave/SKILL.md"

    def files(self, project: Path | None) -> tuple[Path, Path]:
        if project:
            return project / ".claude/settings.json", project / ".mcp.json"
        beside = claude_home() if os.environ.get("CLAUDE_CONFIG_DIR") else claude_home().parent
        return claude_home() / "settings.json", beside / ".claude.json"

    def event(self, payload: Mapping[str, Any]) -> Event | None:
        # Cursor also runs these hooks, and would get everything twice.
        return None if "cursor_version" in payload else super().event(payload)

    def one_shot(self, prompt: str) -> OneShot:
        alone = ["--settings", '{"disableAllHooks":true}', "--tools", "", "--strict-mcp-config"]
        return OneShot(["claude", "-p", "--no-session-persistence", *alone], prompt)
