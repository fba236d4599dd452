"""Read the settings that Obsidian and Logseq keep in a vault."""

from __future__ import annotations

import contextlib
import json
import re

from memweave.workspace.trust import Boundary

EDITOR_FOLDERS = (".obsidian", "logseq")

_DAILY_NOTES = ".obsidian/daily-notes.json"
_PERIODIC_NOTES = ".obsidian/plugins/periodic-notes/data.json"
_LOGSEQ = "logseq/config.edn"
_LOGSEQ_FORMAT = re.compile(r'^[^;\n]*:journal/(?:file-name|page-title)-format\s+"([^"]+)"', re.MULTILINE)
_LONGEST_FORMAT = 80


def day_formats(boundary: Boundary) -> tuple[str, ...]:
    """The formats in which this vault names its daily notes. Settings that cannot be read name none."""
    formats = []
    for name in (_DAILY_NOTES, _PERIODIC_NOTES, _LOGSEQ):
        with contextlib.suppress(OSError, ValueError, AttributeError, RecursionError):
            if (data := boundary.contents(name)) and name == _LOGSEQ:
                formats += _LOGSEQ_FORMAT.findall(data.decode(errors="replace"))
            elif data:
                settings = json.loads(data)
                formats.append(settings.get("daily", settings).get("format"))
    return tuple(f for f in formats if isinstance(f, str) and 0 < len(f) <= _LONGEST_FORMAT)
