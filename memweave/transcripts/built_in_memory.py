"""Find and read the notes that coding agents keep by themselves."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path

from memweave.markdown.note import read_note
from memweave.text.encoding import decode
from memweave.text.fingerprint import fact_key
from memweave.transcripts import agent_logs
from memweave.transcripts.base import FACT, Message
from memweave.transcripts.sanitize import own_words

_INDEX_LINE = re.compile(r"\[[^\]]*\]\([^)]*\.md\)")


def of_project(project: Path) -> Iterator[tuple[str, Path]]:
    """Each file with the name of its agent."""
    folders = [("claude", agent_logs.claude_home() / "projects" / agent_logs.claude_slug(project))]
    folders += [("gemini", folder) for folder in agent_logs.gemini_folders(project)]
    return ((agent, file) for agent, folder in folders for file in sorted(folder.glob("memory/*.md")))


def of_all_projects() -> Iterator[tuple[str, Path]]:
    """The folders that mix every project's notes, and so are not imported into one."""
    folders = {"Codex": agent_logs.codex_home() / "memories", "Hermes": agent_logs.hermes_home() / "memories"}
    return ((agent, folder) for agent, folder in folders.items() if any(folder.glob("*.md")))


def read_notes(file: Path, agent: str) -> Iterator[Message]:
    """A file with a name in its front matter is one memory. Any other is a list, or an index of files."""
    note = read_note(file.name, decode(file.read_bytes()).text)
    if note.front.first("name"):
        texts = ["\n".join(note.lines[note.front.end :]).strip() or note.front.first("description") or ""]
    else:
        texts = [part.entry.text for part in note.parts if part.block.kind != "heading"]
    for number, text in enumerate(map(own_words, texts)):
        if text and not _INDEX_LINE.match(text):
            name = f"{agent}-memory:{fact_key(text)}"
            yield Message(name, FACT, text, None, number, arguments={"author": agent})
