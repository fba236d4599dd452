"""Settings. docs/configuration.md describes each one."""

from __future__ import annotations

import dataclasses
import datetime as dt
import functools
import itertools
import os
from collections.abc import Callable, Mapping
from dataclasses import InitVar, dataclass, field
from pathlib import Path
from typing import Any, Self, TypeVar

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
PATH_LISTS = ("extra_paths", "bootstrap_files", "also")
STATE_FOLDER = ".memweave"
SETTINGS_FILE = "memweave.toml"


T = TypeVar("T")


def _setting(default: T, check: Callable[..., object], *bounds: object, secret: bool = False) -> T:
    """Declare a field whose value must pass `check(name, value, *bounds)`."""
    return field(default=default, repr=not secret, metadata={"check": (check, *bounds)})


def _string(name: str, value: Any) -> None:
    require(isinstance(value, str), name, "a string", type(value))  # the value may be a secret


def _address(name: str, value: Any) -> None:
    if not str(value).startswith(("http://", "https://")):
        raise ConfigError(f"{name} must start with http:// or https://")


def _one_of(name: str, value: Any, choices: tuple[str, ...]) -> None:
    require(value in choices, name, " or ".join(choices), value)


def _retention(name: str, value: Any) -> dt.timedelta | None:
    return None if value is None or is_never(value) else as_duration(name, value)


@dataclass
class _Settings:
    """A section of the settings. A field that the program has not set is unset: it reads as its default,
    and variables and memweave.toml may override it.
    """

    # The fields that are set. `dataclasses.replace` passes it on, after the fields that it changes.
    _set: InitVar[frozenset[str]] = field(default=frozenset(), kw_only=True)

    def __new__(cls, *values: Any, **named: Any) -> Self:
        settings, names = super().__new__(cls), [item.name for item in dataclasses.fields(cls)]
        given = (*names[: len(values)], *itertools.takewhile(lambda name: name != "_set", named))
        vars(settings)["_set"] = frozenset({*given, *named.get("_set", ())})
        return settings

    def __setattr__(self, name: str, value: Any) -> None:
        if name in vars(self):
            vars(self)["_set"] |= {name}
        super().__setattr__(name, value)

    def __post_init__(self, _set: frozenset[str]) -> None:
        prefix = next((name for name, kind in _all_sections().items() if isinstance(self, kind)), "")
        for item in dataclasses.fields(self):
            value = getattr(self, item.name)
            if item.metadata and not (value is None and item.default is None):
                check, *bounds = item.metadata["check"]
                check(prefix + item.name, value, *bounds)
        for name, kind in _sections(type(self)).items():
            value = getattr(self, name)
            require(isinstance(value, kind), prefix + name, f"a {kind.__name__}", value)


@dataclass
class EmbeddingConfig(_Settings):
    model: str = _setting(AUTO_MODEL, nonempty_text)
    api_base: str | None = _setting(None, _address)
    api_key: str | None = _setting(None, _string, secret=True)
    timeout: float = _setting(60.0, positive)
    batch_size: int = _setting(64, whole_number, 1)
    max_retries: int = _setting(2, whole_number, 0)
    query_prefix: str | None = _setting(None, _string)
    document_prefix: str | None = _setting(None, _string)
    background_download: bool = _setting(True, boolean)  # and move an older index, while watching


@dataclass
class ChunkingConfig(_Settings):
    tokens: int = _setting(400, whole_number, 1)
    overlap: int = _setting(80, whole_number, 0)

    def __post_init__(self, _set: frozenset[str]) -> None:
        super().__post_init__(_set)
        below = f"below chunking.tokens ({self.tokens})"
        require(self.overlap < self.tokens, "chunking.overlap", below, self.overlap)


@dataclass
class HybridConfig(_Settings):
    vector_weight: float = _setting(0.5, between)  # keywords get the rest


@dataclass
class MMRConfig(_Settings):
    enabled: bool = _setting(False, boolean)
    lambda_param: float = _setting(0.7, between)

    @property
    def active_lambda(self) -> float | None:
        """`lambda_param` if MMR is enabled, and otherwise None."""
        return self.lambda_param if self.enabled else None


@dataclass
class TemporalDecayConfig(_Settings):
    """How dated notes fade.

    By default a note loses little; with a half-life its score is multiplied by 0.5 ** (age / half-life).
    """

    enabled: bool = _setting(True, boolean)
    half_life_days: float | None = _setting(None, positive)


@dataclass
class RerankConfig(_Settings):
    enabled: bool = _setting(False, boolean)
    model: str = _setting(DEFAULT_RERANKER, nonempty_text)


@dataclass
class QueryConfig(_Settings):
    strategy: str = _setting("hybrid", nonempty_text)
    max_results: int = _setting(6, whole_number, 1, MAX_RESULTS)
    min_score: float = _setting(0.35, between)
    snippet_max_chars: int = _setting(700, whole_number, 1)
    hybrid: HybridConfig = field(default_factory=HybridConfig)
    mmr: MMRConfig = field(default_factory=MMRConfig)
    temporal_decay: TemporalDecayConfig = field(default_factory=TemporalDecayConfig)
    rerank: RerankConfig = field(default_factory=RerankConfig)


@dataclass
class SyncConfig(_Settings):
    on_search: bool = _setting(True, boolean)
    watch_debounce_ms: int = _setting(1500, whole_number, 0)


@dataclass
class LanguageModelConfig(_Settings):
    """The language model that `learn` uses. Without one, `learn` stores the messages as they are."""

    model: str | None = _setting(None, nonempty_text)
    api_base: str | None = _setting(None, _address)
    api_key: str | None = _setting(None, _string, secret=True)
    timeout: float = _setting(120.0, positive)
    max_retries: int = _setting(2, whole_number, 0)
    max_tokens: int = _setting(2048, whole_number, 1)
    entity_similarity: float = _setting(0.85, between)


@dataclass
class CaptureConfig(_Settings):
    """What the agents' hooks record. With no `retention`, such as "90d", captured turns are kept."""

    enabled: bool = _setting(True, boolean)
    max_chars: int = _setting(2000, whole_number, 1, MAX_TURN_CHARS)
    retention: str | None = _setting(None, _retention)

    @property
    def kept_for(self) -> dt.timedelta | None:
        """`retention` as a length of time, or None if turns are kept for good."""
        return _retention("capture.retention", self.retention)


@dataclass
class RecallConfig(_Settings):
    """What the agents' hooks add after the briefing."""

    prompts: bool = _setting(True, boolean)
    tools: bool = _setting(True, boolean)
    reminders: bool = _setting(True, boolean)


@dataclass
class PostgresConfig(_Settings):
    m: int = _setting(24, whole_number, 2, 100)
    ef_construction: int = 200
    ef_search: int = _setting(200, whole_number, 1, 1000)
    pool_size: int = _setting(8, whole_number, 2)
    timeout: float = _setting(10.0, positive)
    read_only: bool = _setting(False, boolean)
    checkout: str | None = _setting(None, checked_name)

    def __post_init__(self, _set: frozenset[str]) -> None:
        super().__post_init__(_set)
        whole_number("postgres.ef_construction", self.ef_construction, 2 * self.m, 1000)


@dataclass
class MemoryConfig(_Settings):
    """All settings. With `inherit`, a field that is not set comes from MEMWEAVE_* or memweave.toml."""

    workspace_dir: str | Path = "~/.memweave/default"
    db_path: str | Path | None = None
    timezone: str | None = None
    embedding: EmbeddingConfig = field(default_factory=EmbeddingConfig)
    chunking: ChunkingConfig = field(default_factory=ChunkingConfig)
    query: QueryConfig = field(default_factory=QueryConfig)
    sync: SyncConfig = field(default_factory=SyncConfig)
    progress: bool = _setting(True, boolean)
    extra_paths: list[str] = field(default_factory=list)
    bootstrap_files: list[str] = field(default_factory=lambda: ["MEMORY.md"])
    layout: str = _setting("auto", _one_of, LAYOUTS)
    secrets: str = _setting("redact", _one_of, SECRET_POLICIES)
    also: list[str] = field(default_factory=list)
    backend: str = _setting("sqlite", _one_of, BACKENDS)
    database_url: str | None = _setting(None, _string, secret=True)
    workspace_id: str | None = _setting(None, checked_name)
    postgres: PostgresConfig = field(default_factory=PostgresConfig)
    llm: LanguageModelConfig = field(default_factory=LanguageModelConfig)
    inherit: bool = True
    trust: bool = _setting(False, boolean)
    lock_timeout: float = _setting(60.0, positive)
    capture: CaptureConfig = field(default_factory=CaptureConfig)
    recall: RecallConfig = field(default_factory=RecallConfig)
    unattended: bool = _setting(False, boolean)  # as in a hook: no download, and no long wait
    separate_files: bool = _setting(True, boolean)  # in git, branches append to different files
    commit_private: bool | None = _setting(None, boolean)  # None: not in a repository that has a remote
    require_user: bool | None = _setting(None, boolean)  # None: of writes, once there are several users

    def __post_init__(self, _set: frozenset[str]) -> None:
        super().__post_init__(_set)
        self._withheld: tuple[str, ...] = ()  # what an untrusted settings file asked for
        self.workspace_dir = _path("workspace_dir", self.workspace_dir)
        if self.db_path is not None:
            self.db_path = _path("db_path", self.db_path)
        for name in PATH_LISTS:
            paths = getattr(self, name)
            listed = isinstance(paths, list | tuple) and all(map(_is_path, paths))
            require(listed, name, "a list of paths", paths)
            vars(self)[name] = [os.fspath(path) for path in paths]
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
                vars(section)["_set"] = frozenset()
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


def setting_types() -> dict[str, str]:
    """Map every setting's dotted name, such as "query.min_score", to its type annotation."""
    return {
        prefix + item.name: str(item.type)
        for prefix, kind in _all_sections().items()
        for item in dataclasses.fields(kind)
        if item.name not in _sections(kind)
    }


def chosen_settings(config: MemoryConfig) -> dict[str, Any]:
    """The settings that a program has set or changed, by dotted name. None counts as not set."""
    return {
        prefix + name: value
        for prefix, section in _each_section(config).items()
        for name, default in vars(type(section)()).items()
        if name[0] != "_" and not isinstance(value := getattr(section, name), _Settings | None)
        if name in vars(section)["_set"] or value != default
    }


def _each_section(section: _Settings, prefix: str = "") -> dict[str, _Settings]:
    found = {prefix: section}
    for name in _sections(type(section)):
        found |= _each_section(getattr(section, name), f"{prefix}{name}.")
    return found


@functools.cache
def _all_sections(kind: type = MemoryConfig, prefix: str = "") -> dict[str, type]:
    """Map each section's prefix, such as "query.mmr.", to its class."""
    found = {prefix: kind}
    for name, section in _sections(kind).items():
        found |= _all_sections(section, f"{prefix}{name}.")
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


def _path(name: str, value: Any) -> Path:
    require(_is_path(value), name, "a path", value)
    return Path(os.path.expanduser(value))


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike) and "\0" not in str(value)
