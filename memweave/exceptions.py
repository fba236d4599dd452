"""Errors. Each message says what happened, where, and what to do."""


class MemWeaveError(Exception):
    """The base of every error that memweave raises on purpose."""


class ConfigError(MemWeaveError, ValueError):
    """A setting or an argument has a value that cannot be used."""


class StorageError(MemWeaveError):
    """The workspace, a file or the index cannot be read or written."""


class CorruptIndexError(StorageError):
    """The index is damaged. It holds nothing that the files cannot restore."""


class FlushError(MemWeaveError):
    """A conversation could not be turned into memories."""


class IndexError(MemWeaveError):
    """Indexing failed."""


class EmbeddingError(IndexError):
    """The embedding model gave no usable vector."""


class ModelUnavailableError(EmbeddingError):
    """The model cannot be reached or loaded, so smaller input would not help."""


class SearchError(MemWeaveError):
    """A search failed."""


class StrategyError(SearchError):
    """A search strategy is unknown or failed."""
