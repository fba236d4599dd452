"""Settings. docs/configuration.md describes each one."""

from __future__ import annotations

import dataclasses
import datetime as dt
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from memweave.core.filters import checked_name
from memweave.core.names import AUTO_MODEL
from memweave.core.names import DEFAULT_MODEL as DEFAULT_MODEL
from memweave.core.validation import (
    MAX_RESULTS,
    MAX_TURN_CHARS,
    as_duration,
    between,
    boolean,
    is_never,
    nonempty_text,
    positive,
    require,
    suggestion,
    whole_number,
)
from memweave.exceptions import ConfigError

DEFAULT_RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
DEFAULT_CONTEXT_TOKENS = 1500
DEFAULT_CONFLICTS = 20
DEFAULT_DISTILLED = 10
BACKENDS = ("sqlite", "postgres")
LAYOUTS = ("auto", "memory", "tree")
SECRET_POLICIES = ("redact", "refuse")
STATE_FOLDER = ".memweave"
SETTINGS_FILE = "memweave.toml"


class _Settings:
    """Remembers which fields a program set, since those override the settings file even at their default."""

    _chosen: set[str]

    def __new__(cls, *values: Any, **named: Any) -> Self:
        settings, names = super().__new__(cls), list(getattr(cls, "__dataclass_fields__", ()))
        chosen = {*names[: len(values)], *named}
        # `dataclasses.replace` names every field. A person does that only for a small section.
        vars(settings)["_chosen"] = set() if len(chosen) == len(names) > 3 else chosen
        return settings

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)["_chosen"] = {*self._chosen, name}
        super().__setattr__(name, value)


@dataclass
class EmbeddingConfig(_Settings):
    model: str = AUTO_MODEL
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 60.0
    batch_size: int = 64
    max_retries: int = 2
    query_prefix: str | None = None
    document_prefix: str | None = None
    background_download: bool = True  # whether "auto" may fetch its second model without a call of `index`

    def __post_init__(self) -> None:
        nonempty_text("embedding.model", self.model)
        _check_server("embedding", self)
        boolean("embedding.background_download", self.background_download)
        whole_number("embedding.batch_size", self.batch_size, 1)
        for name in ("query_prefix", "document_prefix"):
            value = getattr(self, name)
            require(isinstance(value, str | None), f"embedding.{name}", "a text", value)


@dataclass
class ChunkingConfig(_Settings):
    tokens: int = 400
    overlap: int = 80

    def __post_init__(self) -> None:
        whole_number("chunking.tokens", self.tokens, 1)
        whole_number("chunking.overlap", self.overlap, 0)
        below = f"below chunking.tokens ({self.tokens})"
        require(self.overlap < self.tokens, "chunking.overlap", below, self.overlap)


@dataclass
class HybridConfig(_Settings):
    """How keywords and vectors are weighed. The weights sum to 1, so one of them is enough."""

    vector_weight: float | None = None
    text_weight: float | None = None
    candidate_multiplier: int = 4

    def __post_init__(self) -> None:
        for name in ("vector_weight", "text_weight"):
            if getattr(self, name) is not None:
                between(f"query.hybrid.{name}", getattr(self, name))
        if self.vector_weight is not None and self.text_weight is not None:
            total = self.vector_weight + self.text_weight
            require(abs(total - 1) < 1e-6, "query.hybrid.vector_weight + text_weight", "1", total)
        whole_number("query.hybrid.candidate_multiplier", self.candidate_multiplier, 1)

    @property
    def vector_share(self) -> float:
        if self.vector_weight is not None:
            return self.vector_weight
        return 0.5 if self.text_weight is None else 1 - self.text_weight


@dataclass
class MMRConfig(_Settings):
    enabled: bool = False
    lambda_param: float = 0.7

    def __post_init__(self) -> None:
        boolean("query.mmr.enabled", self.enabled)
        between("query.mmr.lambda_param", self.lambda_param)

    @property
    def active_lambda(self) -> float | None:
        """`lambda_param` if MMR is enabled, and otherwise None."""
        return self.lambda_param if self.enabled else None


@dataclass
class TemporalDecayConfig(_Settings):
    """How dated notes fade.

    By default a note loses little; with a half-life its score is multiplied by 0.5 ** (age / half-life).
    """

    enabled: bool = True
    half_life_days: float | None = None

    def __post_init__(self) -> None:
        boolean("query.temporal_decay.enabled", self.enabled)
        if self.half_life_days is not None:
            positive("query.temporal_decay.half_life_days", self.half_life_days)


@dataclass
class RerankConfig(_Settings):
    enabled: bool = False
    model: str = DEFAULT_RERANKER

    def __post_init__(self) -> None:
        boolean("query.rerank.enabled", self.enabled)
        nonempty_text("query.rerank.model", self.model)


@dataclass
class QueryConfig(_Settings):
    strategy: str = "hybrid"
    max_results: int = 6
    min_score: float = 0.35
    snippet_max_chars: int = 700
    hybrid: HybridConfig = field(default_factory=HybridConfig)
    mmr: MMRConfig = field(default_factory=MMRConfig)
    temporal_decay: TemporalDecayConfig = field(default_factory=TemporalDecayConfig)
    rerank: RerankConfig = field(default_factory=RerankConfig)

    def __post_init__(self) -> None:
        nonempty_text("query.strategy", self.strategy)
        whole_number("query.max_results", self.max_results, 1, MAX_RESULTS)
        between("query.min_score", self.min_score)
        whole_number("query.snippet_max_chars", self.snippet_max_chars, 1)


@dataclass
class CacheConfig(_Settings):
    enabled: bool = True
    max_entries: int | None = None

    def __post_init__(self) -> None:
        boolean("cache.enabled", self.enabled)
        if self.max_entries is not None:
            whole_number("cache.max_entries", self.max_entries, 1)

    @property
    def capacity(self) -> int | None:
        return self.max_entries if self.enabled else 0


@dataclass
class SyncConfig(_Settings):
    on_search: bool = True
    watch: bool = False
    watch_debounce_ms: int = 1500
    interval_minutes: int = 0

    def __post_init__(self) -> None:
        boolean("sync.on_search", self.on_search)
        boolean("sync.watch", self.watch)
        whole_number("sync.watch_debounce_ms", self.watch_debounce_ms, 0)
        whole_number("sync.interval_minutes", self.interval_minutes, 0)


@dataclass
class FlushConfig(_Settings):
    enabled: bool = True
    model: str = "gpt-4o-mini"
    max_tokens: int = 1024
    temperature: float = 0.0
    system_prompt: str | None = None

    def __post_init__(self) -> None:
        boolean("flush.enabled", self.enabled)
        nonempty_text("flush.model", self.model)
        whole_number("flush.max_tokens", self.max_tokens, 1)
        between("flush.temperature", self.temperature, 0, 2)


@dataclass
class LanguageModelConfig(_Settings):
    """The language model that `learn` uses. Without one, `learn` stores the messages as they are."""

    model: str | None = None
    api_base: str | None = None
    api_key: str | None = field(default=None, repr=False)
    timeout: float = 120.0
    max_retries: int = 2
    max_tokens: int = 2048
    entity_similarity: float = 0.85

    def __post_init__(self) -> None:
        if self.model is not None:
            nonempty_text("llm.model", self.model)
        _check_server("llm", self)
        whole_number("llm.max_tokens", self.max_tokens, 1)
        between("llm.entity_similarity", self.entity_similarity)


@dataclass
class CaptureConfig(_Settings):
    """What the agents' hooks record. With no `retention`, such as "90d", captured turns are kept."""

    enabled: bool = True
    max_chars: int = 2000
    retention: str | None = None

    def __post_init__(self) -> None:
        boolean("capture.enabled", self.enabled)
        whole_number("capture.max_chars", self.max_chars, 1, MAX_TURN_CHARS)
        if self.retention is not None and not is_never(self.retention):
            as_duration("capture.retention", self.retention)

    @property
    def kept_for(self) -> dt.timedelta | None:
        """`retention` as a length of time, or None if turns are kept for good."""
        lasting = self.retention is None or is_never(self.retention)
        return None if lasting else as_duration("capture.retention", self.retention)


@dataclass
class VectorConfig(_Settings):
    enabled: bool = True
    extension_path: str | None = None

    def __post_init__(self) -> None:
        boolean("vector.enabled", self.enabled)


@dataclass
class PostgresConfig(_Settings):
    m: int = 16
    ef_construction: int = 64
    ef_search: int = 200
    pool_size: int = 8
    timeout: float = 10.0
    read_only: bool = False
    checkout: str | None = None

    def __post_init__(self) -> None:
        whole_number("postgres.m", self.m, 2, 100)
        whole_number("postgres.ef_construction", self.ef_construction, 2 * self.m, 1000)
        whole_number("postgres.ef_search", self.ef_search, 1, 1000)
        whole_number("postgres.pool_size", self.pool_size, 2)
        positive("postgres.timeout", self.timeout)
        boolean("postgres.read_only", self.read_only)
        checked_name("postgres.checkout", self.checkout)


@dataclass
class MemoryConfig(_Settings):
    """All settings. With `inherit`, a field that is not set comes from MEMWEAVE_* or memweave.toml."""

    workspace_dir: str | Path = "~/.memweave/default"
    db_path: str | Path | None = None
    timezone: str | None = None
    embedding: EmbeddingConfig = field(default_factory=EmbeddingConfig)
    chunking: ChunkingConfig = field(default_factory=ChunkingConfig)
    query: QueryConfig = field(default_factory=QueryConfig)
    cache: CacheConfig = field(default_factory=CacheConfig)
    sync: SyncConfig = field(default_factory=SyncConfig)
    flush: FlushConfig = field(default_factory=FlushConfig)
    vector: VectorConfig = field(default_factory=VectorConfig)
    progress: bool = True
    extra_paths: list[str] = field(default_factory=list)
    bootstrap_files: list[str] = field(default_factory=lambda: ["MEMORY.md"])
    evergreen_patterns: list[str] = field(default_factory=lambda: ["MEMORY.md", "memory.md"])
    layout: str = "auto"
    secrets: str = "redact"
    also: list[str] = field(default_factory=list)
    backend: str = "sqlite"
    database_url: str | None = field(default=None, repr=False)
    workspace_id: str | None = None
    postgres: PostgresConfig = field(default_factory=PostgresConfig)
    llm: LanguageModelConfig = field(default_factory=LanguageModelConfig)
    inherit: bool = True
    trust: bool = False
    lock_timeout: float = 60.0
    capture: CaptureConfig = field(default_factory=CaptureConfig)
    unattended: bool = False  # as in a hook: no download, and no long wait
    separate_files: bool = True  # in git, checkouts and branches that would collide append to different files
    commit_private: bool | None = None  # None keeps users' memories out of a repository that has a remote
    require_user: bool | None = None  # None requires it of writes, once the workspace has several users

    def __post_init__(self) -> None:
        self._withheld: tuple[str, ...] = ()  # what an untrusted settings file asked for
        self.workspace_dir = _path("workspace_dir", self.workspace_dir)
        if self.db_path is not None:
            self.db_path = _path("db_path", self.db_path)
        for name in ("extra_paths", "bootstrap_files", "evergreen_patterns", "also"):
            paths = getattr(self, name)
            listed = isinstance(paths, list | tuple) and all(map(_is_path, paths))
            require(listed, name, "a list of paths", paths)
            vars(self)[name] = [os.fspath(path) for path in paths]
        for name, kind in _sections(MemoryConfig).items():
            require(isinstance(getattr(self, name), kind), name, f"a {kind.__name__}", getattr(self, name))
        boolean("progress", self.progress)
        for name in ("trust", "unattended", "separate_files"):
            boolean(name, getattr(self, name))
        for name in ("commit_private", "require_user"):
            if getattr(self, name) is not None:
                boolean(name, getattr(self, name))
        positive("lock_timeout", self.lock_timeout)
        require(self.layout in LAYOUTS, "layout", " or ".join(LAYOUTS), self.layout)
        require(self.secrets in SECRET_POLICIES, "secrets", " or ".join(SECRET_POLICIES), self.secrets)
        require(self.backend in BACKENDS, "backend", " or ".join(BACKENDS), self.backend)
        require(isinstance(self.database_url, str | None), "database_url", "a text", type(self.database_url))
        checked_name("workspace_id", self.workspace_id)
        self.zone()

    @property
    def resolved_db_path(self) -> Path:
        """The SQLite index: `db_path`, or .memweave/index.sqlite in the workspace."""
        return Path(self.db_path or Path(self.workspace_dir) / STATE_FOLDER / "index.sqlite")

    @property
    def memory_dir(self) -> Path:
        """The workspace's memory/ folder, where new memories are written."""
        return Path(self.workspace_dir) / "memory"

    def now(self) -> dt.datetime:
        """Return the current time in `timezone`, or in the system's time zone if none is set."""
        return dt.datetime.now(dt.UTC).astimezone(self.zone())

    def to_dict(self) -> dict[str, Any]:
        """Return the settings as nested dictionaries, which `from_dict` takes."""
        values = dataclasses.asdict(self)
        return {key: str(value) if isinstance(value, Path) else value for key, value in values.items()}

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> MemoryConfig:
        """Build settings from nested dictionaries. Raises `ConfigError` for an unknown or bad one."""
        config: MemoryConfig = _build(cls, data, "")
        if "inherit" in data and data.keys() >= _sections(cls).keys():  # made by `to_dict`, so all is named
            for section in _each_section(config).values():
                section._chosen.clear()
        return config

    def zone(self) -> dt.tzinfo | None:
        """Return the time zone that `timezone` names, or None for the system's own."""
        if self.timezone is None:
            return None
        import zoneinfo

        try:
            return dt.UTC if self.timezone == "UTC" else zoneinfo.ZoneInfo(self.timezone)
        except (zoneinfo.ZoneInfoNotFoundError, OSError, TypeError, ValueError):
            message = f"timezone must be a name such as Asia/Ho_Chi_Minh, not {self.timezone!r}"
            raise ConfigError(message) from None


def setting_types(kind: type = MemoryConfig, prefix: str = "") -> dict[str, str]:
    """Map every setting's dotted name, such as "query.min_score", to its type annotation."""
    sections = _sections(kind)
    types: dict[str, str] = {}
    for item in dataclasses.fields(kind):
        if item.name in sections:
            types |= setting_types(sections[item.name], f"{prefix}{item.name}.")
        else:
            types[prefix + item.name] = str(item.type)
    return types


def chosen_settings(config: MemoryConfig) -> dict[str, Any]:
    """The settings that a program has set or changed, by dotted name. None counts as not set."""
    return {
        prefix + name: value
        for prefix, section in _each_section(config).items()
        for name, default in vars(type(section)()).items()
        if name[0] != "_" and not isinstance(value := getattr(section, name), _Settings | None)
        if name in section._chosen or value != default
    }


def _each_section(section: _Settings, prefix: str = "") -> dict[str, _Settings]:
    found = {prefix: section}
    for name in _sections(type(section)):
        found |= _each_section(getattr(section, name), f"{prefix}{name}.")
    return found


def _sections(kind: type) -> dict[str, type]:
    factories: dict[str, Any] = {item.name: item.default_factory for item in dataclasses.fields(kind)}
    return {name: f for name, f in factories.items() if isinstance(f, type) and dataclasses.is_dataclass(f)}


def _build(kind: type, data: Mapping[str, Any], prefix: str) -> Any:
    require(isinstance(data, Mapping), prefix.rstrip(".") or "settings", "a table of settings", data)
    sections, names = _sections(kind), {item.name for item in dataclasses.fields(kind)}
    values = {}
    for key, value in data.items():
        if key not in names:
            raise ConfigError(f"unknown setting {prefix}{key}{suggestion(f'{prefix}{key}', setting_types())}")
        values[key] = _build(sections[key], value, f"{prefix}{key}.") if key in sections else value
    return kind(**values)


def _check_server(section: str, config: EmbeddingConfig | LanguageModelConfig) -> None:
    if config.api_base is not None and not str(config.api_base).startswith(("http://", "https://")):
        raise ConfigError(f"{section}.api_base must start with http:// or https://")
    positive(f"{section}.timeout", config.timeout)
    whole_number(f"{section}.max_retries", config.max_retries, 0)


def _path(name: str, value: Any) -> Path:
    require(_is_path(value), name, "a path", value)
    return Path(os.path.expanduser(value))


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and "\0" not in str(value)
