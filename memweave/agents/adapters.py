"""The coding agents that memweave can be set up for."""

from __future__ import annotations

from memweave.agents.adapter import Adapter
from memweave.agents.claude import Claude
from memweave.agents.codex import Codex
from memweave.agents.cursor import Cursor
from memweave.agents.gemini import Gemini

ADAPTERS: dict[str, Adapter] = {adapter.name: adapter for adapter in (Claude(), Codex(), Gemini(), Cursor())}
