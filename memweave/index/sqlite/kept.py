"""What a process keeps in memory about an index file, for all who have it open."""

from __future__ import annotations

import os
import weakref
from dataclasses import dataclass, field
from pathlib import Path

from memweave.core.forking import PerProcess
from memweave.index.sqlite.postings import Postings
from memweave.index.sqlite.sketches import Sketches


@dataclass(frozen=True)
class Kept:
    sketches: Sketches = field(default_factory=Sketches)
    postings: Postings = field(default_factory=Postings)


_by_file = PerProcess(weakref.WeakValueDictionary[str, Kept])


def kept_for(index: Path) -> Kept:
    return _by_file.get().setdefault(os.path.realpath(index), Kept())
