"""A released import path. The code is in `memweave.api.memweave`."""

from memweave.api.memweave import MemWeave

__all__ = ["MemWeave"]
