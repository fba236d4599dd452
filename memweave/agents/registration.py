"""Put our hooks and our MCP server into an agent's settings, or take exactly those out again."""

from __future__ import annotations

import contextlib
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from memweave.agents.adapter import Adapter
from memweave.agents.json_text import JsonText, Keys
from memweave.exceptions import ConfigError, StorageError
from memweave.transcripts.log import dig
from memweave.workspace.saving import Save, contents

SERVER = "memweave"

_TOML_TABLE = re.compile(rf"(?:\r?\n|\A)\[mcp_servers\.{SERVER}\]\r?\n(?:\w+ = .*(?:\n|\Z))*")


class Registration:
    """Edits are collected in memory, so that nothing is written if one file is refused.

    `made` names the files and keys that setup has created. Only those go when they become empty.
    """

    def __init__(self, adapter: Adapter, project: Path | None, made: set[str] | None) -> None:
        self._adapter = adapter
        self.hooks_file, self.server_file = adapter.files(project)
        self._made_all, self.made = made is None, made or set()  # with no record, whatever is empty goes
        self._old = {file: _read(file) for file in (self.hooks_file, self.server_file)}
        self._texts = {
            file: (data or b"").decode(errors="surrogateescape") for file, data in self._old.items()
        }

    def hook_commands(self) -> dict[str, str]:
        """Our command for each event that has one."""
        with self._json(self.hooks_file) as settings:
            return {str(keys[1]): settings.get((*keys, "command")) for keys in self._our_hooks(settings)}

    def server(self) -> dict[str, Any] | None:
        """The entry under our name, which may also be one that the user wrote."""
        if self.server_file.suffix == ".toml":
            return dig(self._toml(self._texts[self.server_file]), dict, "mcp_servers", SERVER) or None
        with self._json(self.server_file) as settings:
            return dig(settings.get(()), dict, "mcpServers", SERVER) or None

    def server_command(self) -> list[str] | None:
        """The words that start the server, if its entry is ours."""
        server = self.server() or {}
        return [str(server.get("command")), *map(str, server["args"])] if self._is_ours(server) else None

    def _is_ours(self, server: Mapping[str, Any]) -> bool:
        return f" mcp --author {self._adapter.name} " in f" {' '.join(map(str, dig(server, list, 'args')))} "

    def set_hooks(self, entries: Mapping[str, dict[str, Any]]) -> None:
        """Leave exactly these entries of ours, by the name of their event."""
        file, missing = self.hooks_file, dict(entries)
        with self._json(file) as settings:
            for keys in reversed(self._our_hooks(settings)):
                if entry := missing.pop(str(keys[1]), None):
                    _update(settings, keys, entry.get("hooks", [entry])[0])
                    continue
                is_alone = len(keys) > 3 and len(settings.get(keys[:-1])) == 1
                settings.remove(keys[:3] if is_alone else keys)
                self._prune(file, settings, keys[:2])
            for key, value in self._adapter.hooks_header.items():
                if entries and settings.get((key,)) is None:
                    self._create(file, settings, (key,), value)
                elif (
                    not entries
                    and key in settings.get(())
                    and "hooks" not in settings.get(())
                    and self._was_made(file, (key,))
                ):
                    settings.remove((key,))
            for event, entry in missing.items():
                self._create(file, settings, ("hooks",), {})
                self._create(file, settings, ("hooks", event), [])
                settings.add(("hooks", event), None, entry)

    def set_server(self, entry: dict[str, Any] | None) -> None:
        """What the user has added to our entry, such as variables, stays until the entry is removed."""
        file, old = self.server_file, self.server()
        if (old and not self._is_ours(old)) or old == (new := entry and (old or {}) | entry):
            return
        if file.suffix == ".toml":
            self._texts[file] = self._with_toml_server(self._texts[file], new)
            return
        with self._json(file) as settings:
            if entry is None:
                settings.remove(("mcpServers", SERVER))
                self._prune(file, settings, ("mcpServers",))
            else:
                self._create(file, settings, ("mcpServers",), {})
                self._create(file, settings, ("mcpServers", SERVER), entry)
                _update(settings, ("mcpServers", SERVER), entry)

    def saves(self) -> list[Save]:
        saves = []
        for file, old in self._old.items():
            new: bytes | None = self._texts[file].encode(errors="surrogateescape")
            if new != (old or b""):
                self.made.update(str(path) for path in (file, file.parent) if not path.exists())
                saves.append(Save(file, old, None if not new and self._was_made(file, None) else new))
        return saves

    def remove_folders(self) -> None:
        for folder in {file.parent for file in self._old if self._was_made(file.parent, None)}:
            with contextlib.suppress(OSError):  # it holds something else
                folder.rmdir()

    @contextlib.contextmanager
    def _json(self, file: Path) -> Iterator[JsonText]:
        """A missing or blank file reads as an empty object, and becomes blank again once that is empty."""
        text = self._texts[file]
        is_blank = not text.strip("\ufeff \t\r\n")
        try:
            settings = JsonText(
                before := f"{text}{{}}\n" if is_blank else text, comments=self._adapter.allows_comments
            )
            if not isinstance(settings.get(()), dict):
                raise ValueError("it does not hold an object")
            yield settings
        except (ValueError, RecursionError) as error:
            raise ConfigError(f"{file} is not valid JSON in UTF-8 ({error}); nothing was changed") from None
        if settings.text != before:
            self.made.update([_name(file, ())] * is_blank)
            is_over = settings.text.endswith("{}\n") and not settings.get(()) and self._was_made(file, ())
            self._texts[file] = settings.text.removesuffix("{}\n") if is_over else settings.text

    def _our_hooks(self, settings: JsonText) -> list[Keys]:
        ours = re.compile(rf"""\bmem(?:weave)?(?:\.exe)?["']? hook {self._adapter.name}\b""")
        found: list[Keys] = []
        for event, groups in dig(settings.get(()), dict, "hooks").items():
            for number, group in enumerate(groups if isinstance(groups, list) else ()):
                inner: dict[Keys, Any] = {
                    ("hooks", n): hook for n, hook in enumerate(dig(group, list, "hooks"))
                }
                hooks = inner or {(): group}
                found += [
                    ("hooks", event, number, *k)
                    for k, h in hooks.items()
                    if ours.search(dig(h, str, "command"))
                ]
        return found

    def _create(self, file: Path, settings: JsonText, keys: Keys, value: Any) -> None:
        if keys[-1] not in settings.get(keys[:-1]):
            settings.add(keys[:-1], str(keys[-1]), value)
            self.made.add(_name(file, keys))
        elif not isinstance(settings.get(keys), type(value)):
            kind = (
                "an object"
                if isinstance(value, dict)
                else "a list"
                if isinstance(value, list)
                else "a number"
            )
            raise ConfigError(f"{file}: {'.'.join(map(str, keys))} must be {kind}; nothing was changed")

    def _prune(self, file: Path, settings: JsonText, keys: Keys) -> None:
        while keys and not settings.get(keys) and self._was_made(file, keys):
            settings.remove(keys)
            keys = keys[:-1]

    def _was_made(self, file: Path, keys: Keys | None) -> bool:
        return self._made_all or (str(file) if keys is None else _name(file, keys)) in self.made

    def _toml(self, text: str) -> dict[str, Any]:
        try:
            values = tomllib.loads(text.removeprefix("\ufeff"))
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise ConfigError(
                f"{self.server_file} is not valid TOML in UTF-8 ({error}); nothing was changed"
            ) from None
        if not isinstance(values.get("mcp_servers", {}), dict):
            raise ConfigError(f"{self.server_file}: mcp_servers must be a table; nothing was changed")
        return {**values, "mcp_servers": values.get("mcp_servers", {})}

    def _with_toml_server(self, text: str, entry: dict[str, Any] | None) -> str:
        """Add or cut our table as text, which keeps every other byte. tomlkit edits any other layout."""
        import tomlkit

        wanted = self._toml(text)
        wanted["mcp_servers"].pop(SERVER, None)
        wanted["mcp_servers"] |= {SERVER: entry} if entry else {}
        rest, newline = _TOML_TABLE.sub("", text, count=1), "\r\n" if "\r\n" in text else "\n"
        table = "\n" * bool(rest) + f"[mcp_servers.{SERVER}]\n{tomlkit.dumps(entry)}" if entry else ""
        with contextlib.suppress(ConfigError):
            if self._toml(new := rest + table.replace("\n", newline)) == wanted:
                return new
        document = tomlkit.parse(text.removeprefix("\ufeff"))
        servers = document.setdefault("mcp_servers", tomlkit.table(is_super_table=True))
        servers.pop(SERVER, None)
        servers.update({SERVER: entry} if entry else {})
        return "\ufeff" * text.startswith("\ufeff") + tomlkit.dumps(document)


def _update(settings: JsonText, keys: Keys, values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        if key not in settings.get(keys):
            settings.add(keys, key, value)
        elif settings.get((*keys, key)) != value:
            settings.replace((*keys, key), value)


def _name(file: Path, keys: Keys) -> str:
    return f"{file}#{'.'.join(map(str, keys))}"


def _read(file: Path) -> bytes | None:
    try:
        return contents(file)
    except OSError as error:
        raise StorageError(f"cannot read {file}: {error.strerror}; nothing was changed") from None
