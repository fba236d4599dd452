"""Hermes Agent, which takes a memory provider in place of hooks."""

from __future__ import annotations

from pathlib import Path

from memweave.agents.adapters.base import Adapter, OneShot
from memweave.transcripts.agent_logs import hermes_home


class Hermes(Adapter):
    name, title = "hermes", "Hermes"
    approval = "Hermes loads the memory provider when it next starts."
    plugin = "hermes.py.txt"

    def plugin_file(self) -> Path:
        return hermes_home() / "plugins/memweave/__init__.py"

    def provider_file(self) -> Path:
        return hermes_home() / "config.yaml"

    def skill_file(self, project: Path | None) -> Path:
        return hermes_home() / "skills/memweave/SKILL.md"

    def one_shot(self, prompt: str) -> OneShot:
        return OneShot(["hermes", "chat", "--quiet", "--toolsets", "todo", "--query", prompt])
