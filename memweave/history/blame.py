"""Who last changed a line, when, and on which branch."""

from __future__ import annotations

import contextlib
import datetime as dt
import functools
import re
from dataclasses import dataclass

from memweave.exceptions import GitError
from memweave.history.log import History
from memweave.history.repository import Repository
from memweave.types import Memory

_LINE = re.compile(
    r"^([0-9a-f]{40,}) \d+ (\d+).*\nauthor (.*)\n.*\nauthor-time (-?\d+)(?:.*\n)+?\t(.*)", re.MULTILINE
)
_MERGE_MARK = re.compile(r"\s*<!-- mem (?:rival|rev)=\w+ -->\s*")


@dataclass(frozen=True, slots=True)
class LastChange:
    at: dt.datetime
    author: str | None = None  # None if it is not committed
    rev: str | None = None


class Blame:
    """An instance serves one request. All methods block."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._lines = functools.cache(self._read)

    def of(self, memory: Memory) -> LastChange | None:
        """A line that is not committed has the time of its file."""
        lines = self._lines(memory.path)
        found = [lines.get(number) for number in range(memory.start_line, memory.end_line + 1)]
        if found and all(found):
            return max(filter(None, found), key=lambda change: change.at)
        with contextlib.suppress(OSError):
            saved = (self._history.workspace.root / memory.path).stat().st_mtime
            return LastChange(dt.datetime.fromtimestamp(saved, dt.UTC))
        return None

    def branch_of(self, memory: Memory) -> str | None:
        change, git = self.of(memory), self._repository(memory.path)
        return git.branch_of(change.rev) if git and change and change.rev else None

    def _repository(self, path: str) -> Repository | None:
        return next((git for git in self._history.repositories if git.holds(path)), None)

    def _read(self, path: str) -> dict[int, LastChange]:
        git = self._repository(path)
        found: dict[int, LastChange] = {}
        with contextlib.suppress(GitError, ValueError, OverflowError):  # git may not know the file
            for rev, line, author, time, text in _LINE.findall(git.blame(path) if git else ""):
                if _MERGE_MARK.fullmatch(text) and int(line) - 1 in found:  # a merge wrote it, and no person
                    found[int(line)] = found[int(line) - 1]
                elif rev.strip("0"):
                    found[int(line)] = LastChange(dt.datetime.fromtimestamp(int(time), dt.UTC), author, rev)
        return found
