"""Errors. Each message says what happened, where, and what to do."""


class MemWeaveError(Exception):
    """The base of every error that memweave raises on purpose."""


class ConfigError(MemWeaveError, ValueError):
    """A setting or an argument has a value that cannot be used."""


class SecretError(ConfigError):
    """A text holds a secret, and the `secrets` setting says to refuse it."""


class MemoryNotFoundError(MemWeaveError, LookupError):
    """No memory that the caller may see has this id."""


class ScopeError(MemWeaveError):
    """The caller may read this memory, but not change it."""


class UserRequiredError(ScopeError, ConfigError):
    """A call named no user where one is required, and did not say that none is meant."""


class GitError(MemWeaveError):
    """git is missing, the workspace is in no repository, or a git command failed."""


class StorageError(MemWeaveError):
    """The workspace, a file or the index cannot be read or written."""


class CorruptIndexError(StorageError):
    """The index is damaged. It holds nothing that the files cannot restore."""


class IndexUnavailableError(StorageError):
    """The index cannot be reached or written now. The files are unharmed."""


class LockTimeoutError(IndexUnavailableError):
    """Another process has held a lock for longer than `lock_timeout`."""


class OutdatedError(StorageError):
    """What a change was based on has changed since it was read. Nothing was written."""


class PurgedError(OutdatedError):
    """A purge erased the user or the conversation that a call was still working on."""


class UntrustedError(StorageError):
    """A link or a setting leads to a path outside the workspace, and `mem trust` has not allowed it."""


class ReadOnlyError(StorageError):
    """This process may search the index, but not change it."""


class LanguageModelError(MemWeaveError):
    """The language model cannot be reached, or refused the request."""


class BadReplyError(LanguageModelError):
    """The language model answered with something that cannot be used."""


class EmbeddingError(MemWeaveError):
    """The embedding model gave no usable vector."""


class ModelUnavailableError(EmbeddingError):
    """The model cannot be reached or loaded, so smaller input would not help."""


class SearchError(MemWeaveError):
    """A search failed."""


class StrategyError(SearchError):
    """A search strategy is unknown."""
