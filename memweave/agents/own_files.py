"""The files that setup writes whole, such as a skill or a plugin, and the line that turns Hermes's on."""

from __future__ import annotations

import contextlib
from collections.abc import Mapping
from pathlib import Path

from memweave.agents.settings_files import SERVER, read_settings
from memweave.exceptions import ConfigError
from memweave.workspace.atomic import Save

_SIGNATURE = "`mem setup` rewrites this file. To keep your changes, delete this line."
_COMMENTS = {".md": "<!-- {} -->", ".js": "// {}", ".py": "# {}"}


def own_file_saves(texts: Mapping[Path, str], *, remove: bool) -> list[Save]:
    """A file without our last line is the user's own, and stays."""
    saves = []
    for file, text in texts.items():
        old, last = read_settings(file), _COMMENTS[file.suffix].format(_SIGNATURE).encode()
        new = None if remove else b"\n".join([text.encode(), last, b""])
        if new != old and (old is None or old.rstrip().endswith(last)):
            saves.append(Save(file, old, new))
    return saves


def provider_saves(file: Path, *, remove: bool) -> list[Save]:
    """Set or unset `memory.provider` in Hermes's settings, and keep every other byte."""
    import yaml

    old = read_settings(file)
    try:
        text = (old or b"").decode()
        values = yaml.safe_load(text) or {}
        chosen = (values.get("memory") or {}).get("provider")
    except (yaml.YAMLError, ValueError, AttributeError, RecursionError) as error:
        raise ConfigError(f"{file} is not valid YAML in UTF-8 ({error}); nothing was changed") from None
    if (chosen == SERVER) != remove:
        return []
    if chosen and not remove:
        raise ConfigError(
            f"Hermes takes one memory provider, and {file} names {chosen}; take that one out first"
        )
    wanted = values | {"memory": (values.get("memory") or {}) | {"provider": SERVER}}
    for new in _without_provider(text) if remove else _with_provider(text):
        with contextlib.suppress(yaml.YAMLError):
            now = yaml.safe_load(new) or {}
            if (now.get("memory") or {}).get("provider") != SERVER if remove else now == wanted:
                return [Save(file, old, new.encode() or None)]
    raise ConfigError(
        f"cannot edit {file}; run `hermes config set memory.provider {'' if remove else SERVER}`"
    )


def _with_provider(text: str) -> list[str]:
    """Edits of which one may fit the file's layout."""
    import yaml

    newline, root = "\r\n" if "\r\n" in text else "\n", yaml.compose(text)
    memory = next((value for key, value in (root.value if root else ()) if key.value == "memory"), None)
    if memory is None:
        return [
            f"{text}{newline * (text[-1:] not in ('', chr(10)))}memory:{newline}  provider: {SERVER}{newline}"
        ]
    if not isinstance(memory, yaml.MappingNode) or not memory.value:
        start, end = memory.start_mark.index, memory.end_mark.index
        return [f"{text[:start].rstrip(' ')}{newline}  provider: {SERVER}{text[end:]}"]
    if empty := next((value for key, value in memory.value if key.value == "provider"), None):
        return [f"{text[: empty.start_mark.index].rstrip(' ')} {SERVER}{text[empty.end_mark.index :]}"]
    first = memory.value[0][0].start_mark
    joins = (newline + " " * first.column, ", ")
    return [f"{text[: first.index]}provider: {SERVER}{join}{text[first.index :]}" for join in joins]


def _without_provider(text: str) -> list[str]:
    newline, setting = "\r\n" if "\r\n" in text else "\n", f"provider: {SERVER}"
    before, _, after = text.partition(setting)
    if before.endswith(f"memory:{newline}  ") and after == newline:
        return [before.removesuffix(f"memory:{newline}  ")]
    return [before.rstrip(" ") + after.removeprefix(newline), before + after.removeprefix(", ")]
