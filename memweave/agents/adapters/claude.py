"""Claude Code."""

from __future__ import annotations

import os
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from memweave.agents.adapters.base import Adapter, Event, EventKind, OneShot
from memweave.agents.commands import is_windows
from memweave.transcripts.agent_logs import claude_home
from memweave.transcripts.base import dig


class Claude(Adapter):
    name, title, turn_key = "claude", "Claude Code", "prompt_id"
    approval = "Claude Code runs hooks only in a folder that you trust, and asks before it uses a tool."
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
        """Cursor, Copilot CLI and VS Code also run these hooks. The last two add the time to each event."""
        log = dig(payload, str, "transcript_path")
        is_own_log = log.endswith(f"{payload.get('session_id')}.jsonl") and "copilot-chat" not in log.lower()
        is_foreign = "cursor_version" in payload or ("timestamp" in payload and not is_own_log)
        return None if is_foreign else super().event(payload)

    def in_shell(self, command: str) -> list[str]:
        bash = shutil.which("bash") if is_windows() else None
        return [bash, "-c", command] if bash else super().in_shell(command)

    def one_shot(self, prompt: str) -> OneShot:
        alone = ["--settings", '{"disableAllHooks":true}', "--tools", "", "--strict-mcp-config"]
        return OneShot(["claude", "-p", "--no-session-persistence", *alone], prompt)
