"""Where settings come from: the caller, then MEMWEAVE_* variables, then memweave.toml."""

from __future__ import annotations

import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from memweave.config import SETTINGS_FILE, STATE_FOLDER, MemoryConfig, setting_types
from memweave.core.naming import is_remote
from memweave.core.validation import suggestion
from memweave.exceptions import ConfigError
from memweave.text.encoding import NotTextError, decode_settings

log = logging.getLogger(__name__)

_CALLER_ONLY = ("workspace_dir", "inherit")
# memweave.toml may come with a cloned repository. These would let it send notes or keys away,
# run code, write outside the workspace, or pass for the checkout that indexes it.
_NOT_IN_FILE = (
    "embedding.api_base",
    "embedding.api_key",
    "llm.api_base",
    "llm.api_key",
    "vector.extension_path",
    "db_path",
    "database_url",
    "postgres.checkout",
)
_WEIGHTS = ("query.hybrid.vector_weight", "query.hybrid.text_weight")
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "on"), True) | dict.fromkeys(
    ("0", "false", "no", "off"), False
)

Settings = dict[str, Any]  # by dotted name


def find_workspace(named: str | os.PathLike[str] | None = None, *, upward: bool = True) -> Path:
    """Find the workspace: `named`, else MEMWEAVE_WORKSPACE, else the nearest parent with .memweave/ or
    memweave.toml, else the current folder.
    """
    named = named or os.environ.get("MEMWEAVE_WORKSPACE")
    if named:
        return Path(os.path.abspath(os.path.expanduser(named)))
    here, home = Path.cwd(), Path(os.path.realpath(os.path.expanduser("~")))
    if here == home:
        raise ConfigError("the home folder is never used as a workspace by default; name one with -w DIR")
    for folder in (here, *here.parents) if upward else ():
        if folder != home and (
            os.path.isdir(folder / STATE_FOLDER) or os.path.isfile(folder / SETTINGS_FILE)
        ):
            return folder
    return here


def load_config(
    workspace: str | os.PathLike[str] | None = None, overrides: Mapping[str, Any] | None = None
) -> MemoryConfig:
    """Load a workspace's settings as `mem` does: from `overrides`, then variables, then memweave.toml.

    `overrides` has dotted names, such as "query.min_score". Raises `ConfigError` for a bad setting.
    """
    root = find_workspace(workspace)
    given = _from_environment() | dict(overrides or {})
    stored = _from_file(root / SETTINGS_FILE)
    for section, is_openais in (
        ("embedding", is_remote),
        ("llm", lambda name: not name.startswith("ollama/")),
    ):
        model = stored.get(f"{section}.model")
        if (
            model
            and is_openais(model)
            and given.keys().isdisjoint({f"{section}.model", f"{section}.api_base"})
        ):
            raise ConfigError(
                f"{root / SETTINGS_FILE}: the model {model} would send notes to OpenAI, which this file "
                f"cannot ask for; to agree, set {variable(f'{section}.model')}={model}"
            )
    if not given.keys().isdisjoint(_WEIGHTS):  # they sum to 1, so they come from one source
        stored = {name: value for name, value in stored.items() if name not in _WEIGHTS}
    return _config(stored | given | {"workspace_dir": root, "inherit": False})


def with_inherited(config: MemoryConfig) -> MemoryConfig:
    """Fill the fields that `config` leaves at their defaults from variables and memweave.toml."""
    if not config.inherit:
        return config
    defaults = _flatten(MemoryConfig().to_dict())
    chosen = {name: value for name, value in _flatten(config.to_dict()).items() if value != defaults[name]}
    return load_config(config.workspace_dir, chosen)


def variable(setting: str) -> str:
    return "MEMWEAVE_" + setting.replace(".", "_").upper()


def _from_environment() -> Settings:
    found: Settings = {}
    for name, annotation in setting_types().items():
        text = os.environ.get(variable(name), "").strip()
        if text and name not in _CALLER_ONLY:
            found[name] = _typed(variable(name), text, annotation.removesuffix(" | None"))
    try:
        _check_each(found)
    except ConfigError as error:
        culprit = next((variable(name) for name in found if name in str(error)), "MEMWEAVE_* variables")
        raise ConfigError(f"{culprit}: {error}") from None
    return found


def _typed(name: str, text: str, annotation: str) -> Any:
    try:
        if annotation == "bool":
            return _BOOLEANS[text.lower()]
        if annotation in ("int", "float"):
            return int(text) if annotation == "int" else float(text)
    except (KeyError, ValueError):
        expected = {"bool": "true or false", "int": "a whole number", "float": "a number"}[annotation]
        raise ConfigError(f"{name} must be {expected}, not {text!r}") from None
    return [item for item in text.split(os.pathsep) if item] if annotation == "list[str]" else text


def _from_file(path: Path) -> Settings:
    if not os.path.isfile(path):
        return {}
    import tomllib

    try:
        decoded = decode_settings(path.read_bytes())
        if decoded.warning:
            log.warning("%s: %s", path, decoded.warning)
        found = _flatten(tomllib.loads(decoded.text))
        for name in found:
            if name in _NOT_IN_FILE:
                raise ConfigError(f"{name} cannot be set in a file that may be shared; set {variable(name)}")
            if name not in setting_types() or name in _CALLER_ONLY:
                raise ConfigError(f"unknown setting {name}{suggestion(name, setting_types())}")
        _check_each(found)
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}") from error
    except (tomllib.TOMLDecodeError, NotTextError, RecursionError) as error:
        raise ConfigError(f"{path} is not valid TOML: {error}") from None
    except ConfigError as error:
        raise ConfigError(f"{path}: {error}") from None
    return found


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
