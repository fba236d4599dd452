"""A back end for Anthropic's memory tool, over one user's Markdown."""

from __future__ import annotations

import contextlib
from typing import Any

from memweave.api.blocking import SyncMemWeave, wait_for
from memweave.api.calls import within
from memweave.api.operations import Operations
from memweave.api.runtime import Runtime
from memweave.api.store import MemWeave
from memweave.core import validation
from memweave.core.scope import make_filters, require_user
from memweave.exceptions import ConfigError, MemoryNotFoundError, MemWeaveError, StorageError
from memweave.memories.shelf import Shelf
from memweave.text.encoding import split_lines
from memweave.workspace.edit import Edit

try:
    from anthropic.lib.tools import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool, ToolError
except ImportError as error:
    raise ImportError("the memory tool needs the extra `anthropic`: pip install '.[anthropic]'") from error

_ROOT = "/memories"
_LISTED_LEVELS = 2


class AsyncMemoryTool(BetaAsyncAbstractMemoryTool):
    """The tool for `AsyncAnthropic`. `all_scopes=True` says that no user is meant, for a shared folder."""

    def __init__(
        self, mem: MemWeave, user: str | None = None, *, all_scopes: bool = False, **options: Any
    ) -> None:
        super().__init__(**options)
        self._memory, self._caller = mem, make_filters(None, user=user, all_scopes=all_scopes)

    async def execute(self, command: Any) -> str:
        """Carry out any of the six commands. A fault goes back to the model as a `ToolError`."""

        async def work(parts: Operations) -> str:
            user = require_user(parts.workspace.config.require_user, self._caller).user

            def change(edit: Edit) -> str:
                return _COMMANDS[name](Shelf(edit, user), command)

            if name == "view":
                return (await parts.writer.apply(change, dry_run=True)).value
            await parts.check_user(self._caller)
            async with parts.writer.locked():
                written = await parts.writer.apply(change)
            with contextlib.suppress(StorageError):  # the next search embeds it
                await parts.indexer.embed_new()
            return written.value

        name = str(getattr(command, "command", None))
        try:
            validation.require(name in _COMMANDS, "command", " or ".join(_COMMANDS), name)
            return await within(self._memory, Runtime.operations, work)
        except (MemWeaveError, OSError) as error:
            cause = error.strerror if isinstance(error, OSError) else error
            raise ToolError(f"{name} failed: {cause}") from error

    view = create = str_replace = insert = delete = rename = execute


class MemoryTool(BetaAbstractMemoryTool):
    """The tool for `Anthropic`. Given a `MemWeave`, and not a `SyncMemWeave`, it is the async tool."""

    def __new__(cls, mem: SyncMemWeave | MemWeave, user: str | None = None, **options: Any) -> Any:
        return AsyncMemoryTool(mem, user, **options) if isinstance(mem, MemWeave) else super().__new__(cls)

    def __init__(
        self, mem: SyncMemWeave, user: str | None = None, *, all_scopes: bool = False, **options: Any
    ) -> None:
        validation.require(isinstance(mem, SyncMemWeave), "mem", "a MemWeave or a SyncMemWeave", mem)
        super().__init__(**options)
        self._tool = AsyncMemoryTool(mem._memory, user, all_scopes=all_scopes)

    def execute(self, command: Any) -> str:
        return wait_for(self._tool.execute(command))

    view = create = str_replace = insert = delete = rename = execute


def _view(shelf: Shelf, command: Any) -> str:
    name = _name(command)
    if not shelf.exists(name):
        return _listing(shelf, name)
    lines = split_lines(shelf.read(name))
    wanted = getattr(command, "view_range", None) or [1, -1]
    is_range = isinstance(wanted, list) and [type(number) for number in wanted] == [int, int]
    is_range = (
        is_range and 1 <= wanted[0] <= max(len(lines), 1) and (wanted[1] == -1 or wanted[1] >= wanted[0])
    )
    validation.require(is_range, "view_range", f"a first and a last line from 1 to {len(lines)}", wanted)
    shown = enumerate(lines[wanted[0] - 1 : None if wanted[1] == -1 else wanted[1]], wanted[0])
    return "\n".join([f"{_ROOT}/{name}, with line numbers:", *(f"{n:>6}\t{line}" for n, line in shown)])


def _listing(shelf: Shelf, folder: str) -> str:
    sizes: dict[str, int] = {}
    depth = _LISTED_LEVELS + len(folder.split("/")) * bool(folder)
    for name, size in (_files(shelf, folder) if folder else shelf.names("")).items():
        parts = name.split("/")
        shown = "/".join(parts[:depth]) + "/" * (len(parts) > depth)
        sizes[shown] = sizes.get(shown, 0) + size
    head = f"{_ROOT}/{folder}".rstrip("/") + (" holds, with sizes in bytes:" if sizes else " is empty.")
    return "\n".join([head, *(f"{size}\t{_ROOT}/{name}" for name, size in sizes.items())])


def _create(shelf: Shelf, command: Any) -> str:
    shelf.write(name := _name(command), _text(command, "file_text"))
    return f"Saved {_ROOT}/{name}."


def _replace(shelf: Shelf, command: Any) -> str:
    text, old = shelf.read(name := _name(command)), _text(command, "old_str")
    if not old or (found := text.count(old)) != 1:
        raise ConfigError(f"old_str must stand in the file exactly once, not {found if old else 0} times")
    shelf.write(name, text.replace(old, _text(command, "new_str", "")))
    return f"Edited {_ROOT}/{name}."


def _insert(shelf: Shelf, command: Any) -> str:
    lines, at = split_lines(shelf.read(name := _name(command))), getattr(command, "insert_line", None)
    validation.whole_number("insert_line", at, 0, len(lines))
    lines[at:at] = split_lines(_text(command, "insert_text")) or [""]
    shelf.write(name, "".join(f"{line}\n" for line in lines))
    return f"Edited {_ROOT}/{name}."


def _delete(shelf: Shelf, command: Any) -> str:
    for name in _files(shelf, top := _name(command)):
        shelf.delete(name)
    return f"Deleted {_ROOT}/{top}."


def _rename(shelf: Shelf, command: Any) -> str:
    old, new = _name(command, "old_path"), _name(command, "new_path")
    if not new or shelf.names(new) or shelf.exists(new) or f"{new}/".startswith(f"{old}/"):
        raise ConfigError("new_path exists already, or is inside old_path")
    for name in _files(shelf, old):
        shelf.move(name, new + name.removeprefix(old))
    return f"Renamed {_ROOT}/{old} to {_ROOT}/{new}."


def _files(shelf: Shelf, name: str) -> dict[str, int]:
    if not name:
        raise ConfigError(f"{_ROOT} itself must stay")
    if found := {name: 0} if shelf.exists(name) else shelf.names(name):
        return found
    raise MemoryNotFoundError(f"{_ROOT}/{name} does not exist")


def _name(command: Any, field: str = "path") -> str:
    path = _text(command, field)
    validation.require(f"{path}/".startswith(f"{_ROOT}/"), field, f"{_ROOT} or a path under it", path)
    return path.removeprefix(_ROOT).strip("/")


def _text(command: Any, field: str, default: str | None = None) -> str:
    value = default if (given := getattr(command, field, None)) is None else given
    validation.require(isinstance(value, str), field, "a text", value)
    return str(value).replace("\r\n", "\n")


_COMMANDS = {
    "view": _view,
    "create": _create,
    "str_replace": _replace,
    "insert": _insert,
    "delete": _delete,
    "rename": _rename,
}
