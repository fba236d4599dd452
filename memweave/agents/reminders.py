"""Tell an agent what is worth storing, and remind it at the moments when it has most likely learned some."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from memweave.context.budget import inert
from memweave.core.filters import Filters
from memweave.core.protocols import Index
from memweave.core.records import Selection
from memweave.text.display import count
from memweave.text.errors import signature
from memweave.text.fingerprint import fact_key

_COMMIT = re.compile(r"(?:^|[;&|(\n])\s*(?:git(?:\s+-[Cc]\s+\S+)*|jj|hg)\s+commit\b(?!.{0,200}--dry-run)")
_ALSO = "and any decision, cause or trap from the work since the last reminder that will matter again."


class Reminder(NamedTuple):
    reason: str  # as `mem sessions` shows it
    text: str

    @property
    def line(self) -> str:
        return f"<memory-reminder>{inert(self.text)}</memory-reminder>"


ON_CORRECTION = Reminder(
    "a correction",
    f"If the user's correction holds beyond this task, memory_remember can store it as a rule, {_ALSO}",
)
ON_COMMIT = Reminder(
    "a commit",
    "This work is committed. memory_remember can store any decision, cause or trap from it that the commit "
    "does not show and that will matter again.",
)


def is_commit(command: str) -> bool:
    return _COMMIT.search(command) is not None


async def on_repeated_error(
    index: Index, filters: Filters, session: str, errors: Sequence[str]
) -> Reminder | None:
    """For the first of these errors that other sessions have met. The agent cannot know of that."""
    async with index.view(filters) as view:
        for error in errors:
            met = await view.records(Selection(("failure",), facts=(fact_key(signature(error)),), limit=1000))
            if others := {record.memory.origin for record in met} - {session}:
                times = f"{len(others) + 1} sessions ({count(len(others), 'earlier one')})"
                return Reminder(
                    "a repeated error",
                    f"The error “{error}” has now come up in {times}, and no memory covers it. Once it is "
                    "solved, memory_remember can store a lesson that quotes it and gives its cause and fix, "
                    f"{_ALSO}",
                )
    return None
