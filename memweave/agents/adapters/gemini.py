"""Gemini CLI."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from memweave.agents.adapters.base import Adapter, Event, EventKind, OneShot
from memweave.transcripts.agent_logs import SUMMARY_TAG, gemini_home
from memweave.transcripts.base import dig
from memweave.transcripts.tool_calls import gemini_error


class Gemini(Adapter):
    name, title, log_cue = "gemini", "Gemini CLI", SUMMARY_TAG
    approval = "Gemini CLI starts the MCP server only in a folder that you trust."
    events: ClassVar[Mapping[str, EventKind]] = {
        "SessionStart": "start",
        "BeforeAgent": "prompt",
        "AfterTool": "tool",
        "AfterAgent": "answer",
        "PreCompress": "compact",
        "SessionEnd": "end",
    }
    unregistered = ("PreCompress",)  # it fires before every request to the model
    allows_comments = answers_hold_remarks = cue_is_summary = continues_by_prompt = True
    shell = "bash"
    briefs_at_start = False  # it would put that context before the prompt, and drop both when it resumes
    tools = "run_shell_command|read_file|write_file|replace"

    def files(self, project: Path | None) -> tuple[Path, Path]:
        settings = (project / ".gemini" if project else gemini_home()) / "settings.json"
        return settings, settings

    def hook_entry(self, command: str, seconds: int) -> dict[str, Any]:
        return super().hook_entry(command, 1000 * seconds)

    def server_entry(self, command: list[str]) -> dict[str, Any]:
        # Otherwise it asks before each lesson, and offers no tool where nobody can be asked.
        return super().server_entry(command) | {"trust": True}

    def error_of(self, payload: Mapping[str, Any]) -> str | None:
        response = dig(payload, dict, "tool_response")
        return dig(response, str, "error", "message") or gemini_error(dig(response, str, "llmContent"))

    def event(self, payload: Mapping[str, Any]) -> Event | None:
        return None if payload.get("trigger") == "auto" else super().event(payload)

    def one_shot(self, prompt: str) -> OneShot:
        # It would attach the file that follows an @. The chat is JSON, where this escape means the same.
        return OneShot(
            ["gemini", "-p", "Do as the text above says."],
            prompt.replace("@", "\\u0040"),
            {"GEMINI_CLI_TRUST_WORKSPACE": "true", "GEMINI_CLI_NO_RELAUNCH": "true"},
            {".gemini/settings.json": '{"hooksConfig": {"enabled": false}}'},
        )
