"""Recovery from a damaged index."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

from memweave.core.protocols import Index
from memweave.exceptions import CorruptIndexError

T = TypeVar("T")


async def with_recovery(index: Index, work: Callable[[], Awaitable[T]]) -> T:
    """Run `work`. If it finds the index damaged, replace the index with an empty one and run it again."""
    try:
        return await work()
    except CorruptIndexError:
        await index.recover()
        return await work()
