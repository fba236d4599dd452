"""A released import path. The code is in `memweave.core.arguments`."""

from memweave.core.arguments import Changes, RememberArguments

__all__ = ["Changes", "RememberArguments"]
