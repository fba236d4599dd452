"""What is kept of an agent's tool calls: the files that they changed, and the commands that failed."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memweave.core.records import Work
from memweave.text.display import storable
from memweave.text.errors import error_lines
from memweave.text.redaction import redact
from memweave.transcripts.sanitize import PrivateWords, own_words

_SHELLS = ("bash", "powershell", "shell", "run_shell_command")
_EDITORS = (
    "edit",
    "multiedit",
    "notebookedit",
    "write",
    "create",
    "strreplace",
    "apply_patch",
    "replace",
    "write_file",
)
_READERS = ("read", "view", "read_file")
_PATH_KEYS = ("file_path", "filePath", "notebook_path", "path")
_PATCHED = re.compile(r"^\*\*\* (?:(?:Add|Update|Delete) File|Move to): (.+)", re.MULTILINE)
_EXIT_CODE = re.compile(r"^Exit Code: [1-9]\d*\n(?:.*\n?){0,4}\Z", re.MULTILINE)  # in Gemini's results
_SHELL_ENDED = re.compile(r"<[^<>\n]{0,80}with exit code [1-9]\d*>\s*\Z")
_NOT_RUN = re.compile(
    r"<tool_use_error>|The user doesn't want|Permission (?:to use|for this)|\[Request interr"
)
_REFUSED = re.compile(r"The user doesn't want to [^\n]*?the user said:\s(.*?)(?:\n\nNote: .*)?\Z", re.DOTALL)

_COMMAND_CHARS = 120
_READ_CHARS = 8000  # from each end of an error


class ToolCall(NamedTuple):
    command: str = ""  # for a shell
    files: tuple[str, ...] = ()  # as the agent named them
    is_edit: bool = False
    error: str | None = None  # the output of a call that failed
    plan: str = ""  # one that the user has approved

    def paths(self, folder: Path, root: Path) -> tuple[str, ...]:
        """Its files inside the project at `root`. A relative one starts from `folder`."""
        files = (Path(os.path.realpath(folder / name)) for name in self.files if storable(name) == name)
        return tuple(file.relative_to(root).as_posix() for file in files if root in file.parents)

    def errors(self, private: PrivateWords) -> list[str]:
        """The lines that state why its command failed."""
        if not (self.command and self.error is not None) or _NOT_RUN.match(self.error):
            return []
        is_long = len(self.error) > 2 * _READ_CHARS
        ends = (self.error[:_READ_CHARS].rpartition("\n")[0], self.error[-_READ_CHARS:].partition("\n")[2])
        return error_lines(_cleaned("\n".join(ends) if is_long else self.error, private)) or [""]

    def work(self, folder: Path, root: Path, private: PrivateWords) -> Work:
        if errors := self.errors(private):
            command = _cleaned(self.command[:_READ_CHARS], private).partition("\n")[0][:_COMMAND_CHARS]
            return Work(failed=tuple(Work.failure(command, line) for line in errors))
        changed = self.paths(folder, root) if self.is_edit and self.error is None else ()
        return Work(paths=tuple(_cleaned(path, private) for path in changed))


def read_call(tool: str, arguments: Mapping[str, Any], error: str | None = None) -> ToolCall:
    """Any agent's call, from its tool's name and arguments."""
    texts = {key: value for key, value in arguments.items() if isinstance(value, str)}
    if (tool := tool.lower()) in _SHELLS:
        return ToolCall(texts.get("command", ""), error=error)
    if tool in (*_EDITORS, *_READERS):
        files = [
            *filter(None, map(texts.get, _PATH_KEYS)),
            *_PATCHED.findall(texts.get("command") or texts.get("patchText", "")),
        ]
        return ToolCall("", tuple(files), tool in _EDITORS, error)
    return ToolCall(plan=texts.get("plan", "") if tool == "exitplanmode" and error is None else "")


def gemini_error(result: str) -> str | None:
    """Gemini reports a failed command as a success, with the exit code at the end of its result."""
    result = result.partition("<hook_context>")[0].rstrip() + "\n"
    return result if _EXIT_CODE.search(result) else None


def copilot_error(result: str) -> str | None:
    """So does Copilot."""
    ended = _SHELL_ENDED.search(result)
    return result[: ended.start()] if ended else None


def refusal_in(error: str) -> str:
    """What the user typed when refusing a call of Claude Code, or ""."""
    refused = _REFUSED.match(error)
    return refused[1] if refused else ""


def _cleaned(text: str, private: PrivateWords) -> str:
    """Secrets go before anything is cut, so that no cut leaves half of one."""
    return redact(own_words(text, private, is_answer=True))[0]
