"""The names that `memweave` exports."""

import logging

from memweave.api.memweave import MemWeave as MemWeave
from memweave.api.sync import SyncMemWeave as SyncMemWeave
from memweave.config import CaptureConfig as CaptureConfig
from memweave.config import ChunkingConfig as ChunkingConfig
from memweave.config import EmbeddingConfig as EmbeddingConfig
from memweave.config import HybridConfig as HybridConfig
from memweave.config import LanguageModelConfig as LanguageModelConfig
from memweave.config import MemoryConfig as MemoryConfig
from memweave.config import MMRConfig as MMRConfig
from memweave.config import PostgresConfig as PostgresConfig
from memweave.config import QueryConfig as QueryConfig
from memweave.config import RecallConfig as RecallConfig
from memweave.config import RerankConfig as RerankConfig
from memweave.config import SyncConfig as SyncConfig
from memweave.config import TemporalDecayConfig as TemporalDecayConfig
from memweave.core.protocols import EmbeddingProvider as EmbeddingProvider
from memweave.core.protocols import LanguageModel as LanguageModel
from memweave.core.protocols import PostProcessor as PostProcessor
from memweave.exceptions import ConfigError as ConfigError
from memweave.exceptions import EmbeddingError as EmbeddingError
from memweave.exceptions import GitError as GitError
from memweave.exceptions import IndexUnavailableError as IndexUnavailableError
from memweave.exceptions import LanguageModelError as LanguageModelError
from memweave.exceptions import MemoryNotFoundError as MemoryNotFoundError
from memweave.exceptions import MemWeaveError as MemWeaveError
from memweave.exceptions import ReadOnlyError as ReadOnlyError
from memweave.exceptions import ScopeError as ScopeError
from memweave.exceptions import SearchError as SearchError
from memweave.exceptions import SecretError as SecretError
from memweave.exceptions import StorageError as StorageError
from memweave.exceptions import StrategyError as StrategyError
from memweave.exceptions import UntrustedError as UntrustedError
from memweave.exceptions import UserRequiredError as UserRequiredError
from memweave.types import AgentExchange as AgentExchange
from memweave.types import AgentSession as AgentSession
from memweave.types import Change as Change
from memweave.types import Commit as Commit
from memweave.types import Conflict as Conflict
from memweave.types import DistillResult as DistillResult
from memweave.types import Entity as Entity
from memweave.types import Excerpt as Excerpt
from memweave.types import Failure as Failure
from memweave.types import Fault as Fault
from memweave.types import FileInfo as FileInfo
from memweave.types import Finding as Finding
from memweave.types import Graph as Graph
from memweave.types import HookAddition as HookAddition
from memweave.types import ImportResult as ImportResult
from memweave.types import IndexResult as IndexResult
from memweave.types import LearnResult as LearnResult
from memweave.types import Memory as Memory
from memweave.types import ModelReply as ModelReply
from memweave.types import Operation as Operation
from memweave.types import RawSearchRow as RawSearchRow
from memweave.types import Relation as Relation
from memweave.types import Removal as Removal
from memweave.types import Resolution as Resolution
from memweave.types import SearchResult as SearchResult
from memweave.types import SearchResults as SearchResults
from memweave.types import Session as Session
from memweave.types import StoreStatus as StoreStatus
from memweave.types import TidyResult as TidyResult
from memweave.workspace.settings import load_config as load_config


def enable_logging(level: int = logging.DEBUG) -> None:
    """Print memweave's log from `level` up on standard error. Warnings appear without this."""
    log = logging.getLogger("memweave")
    log.setLevel(level)
    if not log.handlers:
        handler = logging.StreamHandler()
        handler.setFormatter(logging.Formatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
        log.addHandler(handler)
