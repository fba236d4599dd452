"""Where settings come from: the caller, then MEMWEAVE_* variables, then memweave.toml."""

from __future__ import annotations

import itertools
import logging
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from memweave.config import (
    PATH_LISTS,
    SETTINGS_FILE,
    STATE_FOLDER,
    MemoryConfig,
    chosen_settings,
    setting_types,
)
from memweave.core.names import NO_MODEL, is_ollama, is_remote
from memweave.core.request_context import absolute, variables, working_folder
from memweave.core.switches import BOOLEANS
from memweave.core.validation import suggestion
from memweave.exceptions import ConfigError
from memweave.text.encoding import NotTextError, decode_settings
from memweave.workspace.git import checkout_of, in_main_worktree
from memweave.workspace.trust import Boundary

log = logging.getLogger(__name__)

_CALLER_ONLY = ("workspace_dir", "inherit")
# memweave.toml may come with a cloned repository, so it may hold only these. The other settings would let
# it send notes or keys away, write outside the workspace, or pass for the checkout that indexes it.
_ALLOWED_IN_FILE = frozenset(
    """also backend bootstrap_files commit_private extra_paths layout lock_timeout progress require_user
    secrets separate_files timezone workspace_id
    recall.prompts recall.reminders recall.tools
    capture.enabled capture.max_chars capture.retention chunking.overlap chunking.tokens
    embedding.background_download embedding.batch_size embedding.document_prefix embedding.max_retries
    embedding.model embedding.query_prefix embedding.timeout
    llm.entity_similarity llm.max_retries llm.max_tokens llm.model llm.timeout
    postgres.ef_construction postgres.ef_search postgres.m postgres.pool_size postgres.read_only
    postgres.timeout query.hybrid.vector_weight query.max_results query.min_score query.mmr.enabled
    query.mmr.lambda_param query.rerank.enabled query.rerank.model query.snippet_max_chars query.strategy
    query.temporal_decay.enabled query.temporal_decay.half_life_days sync.on_search sync.watch_debounce_ms
    """.split()  # noqa: SIM905
)
# Settings of version 1, which stored files may still name.
_REMOVED = frozenset(
    """cache.enabled cache.max_entries evergreen_patterns flush.enabled flush.max_tokens flush.model
    flush.system_prompt flush.temperature query.hybrid.candidate_multiplier query.hybrid.text_weight
    sync.interval_minutes sync.watch vector.enabled vector.extension_path""".split()  # noqa: SIM905
)
_MODELS = ("embedding.model", "query.rerank.model")  # each may name a folder

Settings = dict[str, Any]  # by dotted name


def find_workspace(named: str | os.PathLike[str] | None = None, *, upward: bool = True) -> Path:
    """Find the workspace: `named`, else MEMWEAVE_WORKSPACE, else the nearest parent with .memweave/ or
    memweave.toml, else the current folder.
    """
    if given := named_workspace(named):
        return given
    if (here := working_folder()) == home_folder():
        raise ConfigError("the home folder is never used as a workspace by default; name one with -w DIR")
    if not upward:
        return here
    main = in_main_worktree(here)
    return nearest_workspace(here) or (main if main.is_dir() else here)


def named_workspace(named: str | os.PathLike[str] | None) -> Path | None:
    named = named or variables().get("MEMWEAVE_WORKSPACE")
    return Path(os.path.abspath(absolute(os.path.expanduser(named)))) if named else None


def nearest_workspace(start: Path, *, own_checkout: bool = False) -> Path | None:
    """The nearest workspace from `start` upward. The home folder is never one.

    A linked worktree has the workspace of its main one, unless `own_checkout` is set.
    """
    home, checkout = home_folder(), checkout_of(start)
    if checkout and checkout.is_linked and not own_checkout:
        shared = nearest_workspace(in_main_worktree(start), own_checkout=True)
        own = nearest_workspace(start, own_checkout=True)
        is_own_nearer = own and own.is_relative_to(checkout.top) and not is_workspace(in_main_worktree(own))
        return own if is_own_nearer or not shared else shared
    for folder in (start, *start.parents):
        # An index alone, which a search may have left, does not make one memory of the repositories below it.
        is_above = checkout and not folder.is_relative_to(checkout.top) and not checkout.is_submodule
        if folder != home and (os.path.isfile(folder / SETTINGS_FILE) if is_above else is_workspace(folder)):
            return folder
    return None


def is_workspace(folder: Path) -> bool:
    return os.path.isdir(folder / STATE_FOLDER) or os.path.isfile(folder / SETTINGS_FILE)


def forbids_capture(folder: Path, workspace: Path) -> bool:
    """Whether a settings file between `folder` and its `workspace` turns capture off.

    This one setting is honoured even where nothing is trusted, since it can only forbid.
    """
    import tomllib

    real, own = Path(os.path.realpath(folder)), Path(os.path.realpath(workspace))
    for place in itertools.takewhile(lambda place: place not in (own, home_folder()), (real, *real.parents)):
        try:
            data = Boundary(place).contents(SETTINGS_FILE) if os.path.lexists(place / SETTINGS_FILE) else None
            if data and _flatten(tomllib.loads(decode_settings(data).text)).get("capture.enabled") is False:
                return True
        except (OSError, ValueError, RecursionError):
            return True
    return False


def home_folder() -> Path:
    return Path(os.path.realpath(os.path.expanduser("~")))


def load_config(
    workspace: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> MemoryConfig:
    """Load a workspace's settings as `mem` does: from `overrides`, then variables, then memweave.toml.

    `overrides` has dotted names, such as "query.min_score". Raises `ConfigError` for a bad setting.
    """
    root = find_workspace(workspace)
    given = _from_environment() | dict(overrides or {})
    boundary = Boundary(root, trust_all=given.get("trust") is True)
    stored = _from_file(boundary, root / SETTINGS_FILE)
    _refuse_remote_models(stored, given, root / SETTINGS_FILE)
    stored = {name: value for name, value in stored.items() if name not in given}
    withheld = tuple(_withhold(stored, given, boundary))
    config = _config(stored | given | {"workspace_dir": root, "inherit": False})
    config._withheld = withheld
    return config


def with_inherited(config: MemoryConfig) -> MemoryConfig:
    """Fill the fields that `config` does not set from variables and memweave.toml."""
    return load_config(config.workspace_dir, chosen_settings(config)) if config.inherit else config


def _refuse_remote_models(stored: Settings, given: Settings, file: Path) -> None:
    # A hook asks no language model.
    for section in ("embedding",) if given.get("unattended") is True else ("embedding", "llm"):
        name = f"{section}.model"
        if name not in stored or name in given or f"{section}.api_base" in given:
            continue
        if is_remote(stored[name]) if section == "embedding" else not is_ollama(stored[name]):
            raise ConfigError(
                f"{file}: the model {stored[name]} would send notes to OpenAI, which this file cannot ask "
                f"for; to agree, set {variable(name)}={stored[name]}"
            )


def _withhold(stored: Settings, given: Settings, boundary: Boundary) -> Iterator[str]:
    """Remove from `stored` what needs trust and lacks it, and yield each such request."""
    yield from filter(None, [boundary.blocked(SETTINGS_FILE)])
    for name in stored.keys() & PATH_LISTS:
        blocked = {path: boundary.blocked(path, listed=True) for path in stored[name]}
        stored[name] = [path for path, request in blocked.items() if not request]
        yield from filter(None, blocked.values())
    requests = {name: boundary.blocked(stored[name], listed=True) for name in stored.keys() & _MODELS}
    # These choose rows in a database of the user's.
    risky = {"backend", "workspace_id"} if (stored | given).get("backend") == "postgres" else set()
    requests |= {name: boundary.withheld(f"{name} = {stored[name]}") for name in stored.keys() & risky}
    for name, request in requests.items():
        if request:
            del stored[name]
            yield request


def variable(setting: str) -> str:
    return "MEMWEAVE_" + setting.replace(".", "_").upper()


def _from_environment() -> Settings:
    found: Settings = {}
    for name, annotation in setting_types().items():
        text = variables().get(variable(name), "").strip()
        if text and name not in _CALLER_ONLY:
            found[name] = _typed(variable(name), text, annotation.removesuffix(" | None"))
    removed = {name: text for name in _REMOVED if (text := variables().get(variable(name), "").strip())}
    found = _without_removed(
        found | {name: BOOLEANS.get(v.lower(), v) for name, v in removed.items()}, variable
    )
    try:
        _check_each(found)
    except ConfigError as error:
        culprit = next((variable(name) for name in found if name in str(error)), "MEMWEAVE_* variables")
        raise ConfigError(f"{culprit}: {error}") from None
    return found


def _typed(name: str, text: str, annotation: str) -> Any:
    try:
        if annotation == "bool":
            return BOOLEANS[text.lower()]
        if annotation in ("int", "float"):
            return int(text) if annotation == "int" else float(text)
    except (KeyError, ValueError):
        expected = {"bool": "true or false", "int": "a whole number", "float": "a number"}[annotation]
        raise ConfigError(f"{name} must be {expected}, not {text!r}") from None
    return [item for item in text.split(os.pathsep) if item] if annotation == "list[str]" else text


def _from_file(boundary: Boundary, path: Path) -> Settings:
    try:
        data = boundary.contents(SETTINGS_FILE)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    if data is None:
        return {}
    import tomllib

    try:
        decoded = decode_settings(data)
        if decoded.warning:
            log.warning("%s: %s", path, decoded.warning)
        found = _without_removed(_flatten(tomllib.loads(decoded.text)), lambda name: f"{path}: {name}")
        for name in found:
            if name not in setting_types() or name in _CALLER_ONLY:
                raise ConfigError(f"unknown setting {name}{suggestion(name, setting_types())}")
            if name not in _ALLOWED_IN_FILE:
                raise ConfigError(f"{name} cannot be set in a file that may be shared; set {variable(name)}")
        _check_each(found)
    except (tomllib.TOMLDecodeError, NotTextError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return found


def _without_removed(settings: Settings, shown: Callable[[str], str]) -> Settings:
    for name in sorted(settings.keys() & _REMOVED):
        log.warning("%s is no longer a setting; memweave's CHANGELOG.md says what replaces it", shown(name))
    kept = {name: value for name, value in settings.items() if name not in _REMOVED}
    if settings.get("vector.enabled") is False:
        kept["embedding.model"] = NO_MODEL
    return kept


def _check_each(settings: Settings) -> None:
    # The chunk sizes are checked against each other only once all sources are merged.
    _config({name: value for name, value in settings.items() if not name.startswith("chunking.")})


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Settings:
    flat: Settings = {}
    for key, value in table.items():
        flat |= _flatten(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
    return flat


def _config(settings: Settings) -> MemoryConfig:
    nested: dict[str, Any] = {}
    for name, value in settings.items():
        *sections, key = name.split(".")
        table = nested
        for section in sections:
            table = table.setdefault(section, {})
        table[key] = value
    return MemoryConfig.from_dict(nested)
