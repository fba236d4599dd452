"""Pick a few records out of an agent's log, without reading all of it."""

from __future__ import annotations

import contextlib
import json
import mmap
import os
from typing import Any


def new_records(transcript: str, start: int, cue: str) -> tuple[list[Any], int]:
    """The records from the byte `start` on that hold `cue`, and where to go on next time."""
    records = []
    if not (cue and os.path.isfile(transcript)):
        return [], start
    with (
        contextlib.suppress(OSError, ValueError),  # an empty file cannot be mapped
        open(transcript, "rb") as file,
        mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as log,
    ):
        while (found := log.find(cue.encode(), start)) >= 0:
            first, last = log.rfind(b"\n", 0, found) + 1, log.find(b"\n", found) + 1
            try:
                records.append(json.loads(log[first : last or len(log)]))
            except (ValueError, RecursionError):
                if not last:  # it is still being written
                    return records, first
            start = last or len(log)
        start = max(start, log.rfind(b"\n") + 1)
    return records, start
