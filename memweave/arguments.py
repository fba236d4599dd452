"""A released import path. The code is in `memweave.core.records`."""

from memweave.core.records import Changes, RememberArguments

__all__ = ["Changes", "RememberArguments"]
