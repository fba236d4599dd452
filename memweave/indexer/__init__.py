"""Keep the index up to date with the files: first their text, then its vectors."""

from memweave.indexer.indexer import Indexer

__all__ = ["Indexer"]
