"""Codex CLI."""

from __future__ import annotations

import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memweave.agents.adapters.base import NO_HOOKS, NO_TOOLS, Adapter, OneShot
from memweave.agents.commands import is_windows
from memweave.agents.log_tail import new_records
from memweave.text.errors import error_lines, signature
from memweave.transcripts.agent_logs import codex_call, codex_home
from memweave.transcripts.base import dig

# Codex starts an MCP server with few variables. These say where memweave's own files and its model are.
_PASSED_ON = (
    *(
        "XDG_CONFIG_HOME",
        "XDG_CACHE_HOME",
        "XDG_STATE_HOME",
        "HF_HOME",
        "HF_HUB_CACHE",
        "HF_ENDPOINT",
        "CODEX_HOME",
    ),
    *(
        NO_HOOKS,
        NO_TOOLS,
        "MEMWEAVE_WORKSPACE",
        "MEMWEAVE_BACKEND",
        "MEMWEAVE_DATABASE_URL",
        "MEMWEAVE_EMBEDDING_MODEL",
    ),
)


class Codex(Adapter):
    name, title, turn_key = "codex", "Codex", "turn_id"
    approval = "Codex silently skips hooks until you approve them: start it, and run /hooks."
    tools = "Bash|apply_patch"

    def error_of(self, payload: Mapping[str, Any]) -> str | None:
        """The event lacks the exit code, which the log has. Without a log, the output has to tell."""
        output, name = dig(payload, str, "tool_response"), dig(payload, str, "tool_use_id")
        records, _ = new_records(dig(payload, str, "transcript_path"), 0, name and json.dumps(name))
        if calls := list(filter(None, map(codex_call, records))):
            return calls[-1].error
        is_command = payload.get("tool_name") == "Bash"
        return output if is_command and any(map(signature, error_lines(output[-4000:]))) else None

    def in_shell(self, command: str) -> list[str]:
        return super().in_shell(command) if is_windows() else [os.environ.get("SHELL") or "sh", "-c", command]

    def files(self, project: Path | None) -> tuple[Path, Path]:
        folder = project / ".codex" if project else codex_home()
        return folder / "hooks.json", folder / "config.toml"

    def server_entry(self, command: list[str]) -> dict[str, Any]:
        return super().server_entry(command) | {"env_vars": list(_PASSED_ON)}

    def one_shot(self, prompt: str) -> OneShot:
        alone = ["--disable", "hooks", "--ephemeral", "--skip-git-repo-check", "-s", "read-only"]
        return OneShot(["codex", "exec", *alone, "-"], prompt)
