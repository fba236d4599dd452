"""A released import path. The code is in `memweave.api.store`."""

from memweave.api.store import MemWeave

__all__ = ["MemWeave"]
