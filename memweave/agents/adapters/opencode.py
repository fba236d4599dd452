"""OpenCode, which takes a plugin in place of hooks."""

from __future__ import annotations

import os
from pathlib import Path

from memweave.agents.adapters.base import Adapter, OneShot


class OpenCode(Adapter):
    name, title = "opencode", "OpenCode"
    approval = "OpenCode loads the plugin when it next starts."
    tools, plugin = "bash|read|write|edit|apply_patch", "opencode.js"

    def plugin_file(self) -> Path:
        return Path(
            os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "opencode/plugins/memweave.js"
        )

    def one_shot(self, prompt: str) -> OneShot:
        return OneShot(["opencode", "run"], prompt, {"OPENCODE_PERMISSION": '{"*": "deny"}'})
