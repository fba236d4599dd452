"""Put our hooks and our MCP server into an agent's settings, or take them out, and keep every other byte."""

from __future__ import annotations

import contextlib
import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from memweave.agents.adapters.base import Adapter
from memweave.exceptions import ConfigError, StorageError
from memweave.transcripts.base import dig
from memweave.workspace.atomic import Save, contents

Keys = tuple[str | int, ...]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(//[^\r\n]*|/\*.*?\*/)', re.DOTALL)
_SPACE = re.compile(r"\s*")
_SEPARATORS = re.compile(r"[\s,:]*")
_skip = json.JSONDecoder().raw_decode

SERVER = "memweave"

_TOML_TABLE = re.compile(rf"(?:\r?\n|\A)\[mcp_servers\.{SERVER}\]\r?\n(?:\w+ = .*(?:\n|\Z))*")


class _Item(NamedTuple):
    key: str | int
    start: int  # of its key, if it has one
    value: int
    end: int


class JsonText:
    """Raises ValueError for a text that is not JSON. `remove` is the exact opposite of `add`."""

    def __init__(self, text: str, *, comments: bool = False) -> None:
        self._comments, self._newline = comments, "\r\n" if "\r\n" in text else "\n"
        indented = re.search(r'\n([ \t]+)"', text)
        self._step = indented[1] if indented else "  "
        self._take(text)

    def get(self, keys: Keys) -> Any:
        """The value under `keys`, or None."""
        value = self._value
        for key in keys:
            value = (
                value.get(key) if isinstance(value, dict) else value[key] if isinstance(key, int) else None
            )
        return value

    def add(self, keys: Keys, name: str | None, value: Any) -> None:
        """Add a member to the object under `keys`, or with no `name` an item to the array there."""
        opener, items, closer = self._container(keys)
        outer = self._indent_of(keys)
        inner = (self._indent_of((*keys, items[-1].key)) if items else "") or outer + self._step
        new = self._newline + inner + (f"{json.dumps(name)}: " if name else "") + self._written(value, inner)
        place = len(self.text[:closer].rstrip())  # after any comment
        if items:
            end = items[-1].end
            self._take(f"{self.text[:end]},{self.text[end:place]}{new}{self.text[place:]}")
        else:
            closing = self._newline + outer if place == opener + 1 else ""
            self._take(self.text[:place] + new + closing + self.text[place:])

    def replace(self, keys: Keys, value: Any) -> None:
        item = self._item(keys)
        self._take(
            self.text[: item.value] + self._written(value, self._indent_of(keys)) + self.text[item.end :]
        )

    def remove(self, keys: Keys) -> None:
        (opener, items, _), item, text = self._container(keys[:-1]), self._item(keys), self.text
        before, after = text[: item.start].rstrip(), text[item.end :]
        if item != items[-1]:
            comma = self._bare.index(",", item.end)
            after = text[item.end : comma] + text[comma + 1 :]
            before = before if after.lstrip(" \t")[:1] in "\r\n" else text[: item.start]
        elif len(items) > 1:
            comma = self._bare.index(",", items[-2].end)
            before = before[:comma] + before[comma + 1 :]
        elif len(before) == opener + 1:
            after = after.removeprefix(self._newline + self._indent_of(keys[:-1]))
        self._take(before + after)

    def _take(self, text: str) -> None:
        # Comments and a byte order mark become spaces, so that places are the same in both texts.
        bare = " " + text[1:] if text.startswith("\ufeff") else text
        if self._comments:
            bare = _STRING_OR_COMMENT.sub(
                lambda found: re.sub(r"[^\r\n]", " ", found[1]) if found[1] else found[0], bare
            )
        self._value = json.loads(bare)
        self.text, self._bare = text, bare

    def _item(self, keys: Keys) -> _Item:
        return next(item for item in reversed(self._container(keys[:-1])[1]) if item.key == keys[-1])

    def _container(self, keys: Keys) -> tuple[int, list[_Item], int]:
        """The places of a container's brackets, and its items."""
        opener = self._item(keys).value if keys else self._past(_SPACE, 0)
        items: list[_Item] = []
        start = self._past(_SPACE, opener + 1)
        while self._bare[start] not in "]}":
            key, value = _skip(self._bare, start) if self._bare[opener] == "{" else (len(items), start)
            value = self._past(_SEPARATORS, value)
            items.append(_Item(key, start, value, _skip(self._bare, value)[1]))
            start = self._past(_SEPARATORS, items[-1].end)
        return opener, items, start

    def _past(self, pattern: re.Pattern[str], start: int) -> int:
        found = pattern.match(self._bare, start)
        assert found
        return found.end()

    def _indent_of(self, keys: Keys) -> str:
        """The indent of an item that starts a line, or else none."""
        lead = self.text[: self._item(keys).start].rpartition("\n")[2] if keys else ""
        return lead if lead.isspace() else ""

    def _written(self, value: Any, indent: str) -> str:
        return json.dumps(value, indent=self._step).replace("\n", self._newline + indent)


class Registration:
    """Edits are collected in memory, so that nothing is written if one file is refused.

    `made` names the files and keys that setup has created. Only those go when they become empty.
    """

    def __init__(self, adapter: Adapter, project: Path | None, made: set[str] | None) -> None:
        self._adapter = adapter
        self.hooks_file, self.server_file = adapter.files(project)
        self._made_all, self.made = made is None, made or set()  # with no record, whatever is empty goes
        self._old = {file: read_settings(file) for file in (self.hooks_file, self.server_file)}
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
                self.made.update(str(path) for path in (file, *file.parents[:2]) if not path.exists())
                saves.append(Save(file, old, None if not new and self._was_made(file, None) else new))
        return saves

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


def read_settings(file: Path) -> bytes | None:
    try:
        return contents(file)
    except OSError as error:
        raise StorageError(f"cannot read {file}: {error.strerror}; nothing was changed") from None
