"""The coding agents that memweave can be set up for."""

from __future__ import annotations

from memweave.agents.adapters.base import Adapter
from memweave.agents.adapters.claude import Claude
from memweave.agents.adapters.codex import Codex
from memweave.agents.adapters.copilot import Copilot
from memweave.agents.adapters.cursor import Cursor
from memweave.agents.adapters.gemini import Gemini
from memweave.agents.adapters.hermes import Hermes
from memweave.agents.adapters.opencode import OpenCode

ADAPTERS: dict[str, Adapter] = {
    adapter.name: adapter
    for adapter in (Claude(), Codex(), Gemini(), Cursor(), Copilot(), OpenCode(), Hermes())
}
