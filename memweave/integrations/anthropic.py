"""Anthropic's memory tool, on one user's folder of Markdown files."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from pathlib import Path
from typing import Any

from memweave.api.lifecycle import with_store
from memweave.api.memweave import MemWeave
from memweave.api.sync import SyncMemWeave, wait_for
from memweave.core import paths, validation
from memweave.core.filters import is_name, make_filters, require_user
from memweave.exceptions import ConfigError, MemoryNotFoundError, MemWeaveError, ScopeError, StorageError
from memweave.markdown.mark import find_marks
from memweave.markdown.note import Note
from memweave.memories.request import announce, scope_opening
from memweave.memories.store import Store
from memweave.text.encoding import split_lines
from memweave.text.redaction import SecretFilter
from memweave.workspace.discovery import HIDDEN, NEVER_NOTES
from memweave.workspace.splice import Lines
from memweave.workspace.transaction import ChangeSet, FileEdit

_MOST_CHARS = 1_000_000
_MOST_PARTS, _LONGEST_PART = 10, 200
_NOT_IN_A_NAME = frozenset('\\:*?"<>|%')


class FileStore:
    """Names are relative, and "" is the folder itself. Front matter that makes a file private is hidden."""

    def __init__(self, edit: ChangeSet, user: str | None) -> None:
        self._edit, self._user = edit, user
        self._folder = edit.privacy.settled(paths.tool_folder(user), (user, None))

    def names(self, under: str) -> dict[str, int]:
        """The files in the folder `under` and below it, each with its size."""
        top = self._located(self._path(under, is_file=False))
        files = (file for file in top.rglob("*.md") if file.is_file() and not file.is_symlink())
        base = self._located(self._folder)
        named = {_name_of(file.relative_to(base).as_posix()): file.stat().st_size for file in files}
        return {name: size for name, size in sorted(named.items()) if "/." not in f"/{name}"}

    def exists(self, name: str) -> bool:
        return bool(name) and self._located(self._path(name)).is_file()

    def read(self, name: str) -> str:
        if not self.exists(name):
            raise MemoryNotFoundError("there is no such file")
        note = self._draft(name).note
        return "".join(f"{line}\n" for line in note.lines[self._hidden_lines(note) :])

    def write(self, name: str, text: str) -> None:
        if len(text) > _MOST_CHARS:
            raise ConfigError(f"the file would have {len(text):,} characters; the limit is {_MOST_CHARS:,}")
        if not name or self.names(name) or any(self.exists(str(up)) for up in Path(name).parents[:-1]):
            raise ConfigError("a file and a folder cannot have the same name")
        draft, secrets = self._draft(name), SecretFilter(self._edit.workspace.config.secrets)
        self._edit.findable(draft.path)
        old = Lines(draft.data or b"")
        hidden = self._hidden_lines(draft.note)
        body = split_lines(secrets.clean(_without_new_marks(text, draft.note)))
        new = old.spliced(
            {(hidden, len(old)): body if hidden else [*scope_opening((self._user, None)), *body]}
        )
        self._require_own(self._edit.workspace.note(draft.path, new))
        draft.whole = (new,)
        announce(secrets)

    def move(self, name: str, to: str) -> None:
        if self.exists(to):
            raise ConfigError(f"{to} exists already")
        self._edit.findable(self._path(to)).whole = (self._draft(name).data,)
        self.delete(name)

    def delete(self, name: str) -> None:
        self._draft(name).whole = (None,)

    def _draft(self, name: str) -> FileEdit:
        self._located(path := self._path(name))
        draft = self._edit.draft(path)
        if draft.data:
            self._require_own(draft.note)
        return draft

    def _hidden_lines(self, note: Note) -> int:
        return note.front.end if self._user else 0

    def _require_own(self, note: Note) -> None:
        owners = {note.owner, *(part.owner for part in note.parts)}
        if owners != {(self._user, None)} or note.hidden or any(part.hidden for part in note.parts):
            raise ScopeError("the file names another user or agent in its front matter or in a comment")

    def _path(self, name: str, *, is_file: bool = True) -> str:
        parts = name.split("/") if name else []
        if len(parts) > _MOST_PARTS or not all(map(_is_plain, parts)):
            raise ConfigError(
                f"that is no usable name: use up to {_MOST_PARTS} plain parts, none starting with a dot"
            )
        return "/".join([self._folder, *parts[:-1], *(map(_stored, parts[-1:]) if is_file else parts[-1:])])

    def _located(self, path: str) -> Path:
        """Where a path is. Links are followed only above the user's folder."""
        location = self._edit.workspace.locate(path)
        top = paths.PERSONAL if paths.is_personal(path) else paths.MEMORY
        real_top = os.path.realpath(self._edit.workspace.locate(top))
        if Path(os.path.realpath(location)) != Path(real_top, path.removeprefix(f"{top}/")):
            raise ScopeError("the path leads through a link, which is not followed")
        return location


def _is_plain(part: str) -> bool:
    is_safe = is_name(part) and part == part.strip() and _NOT_IN_A_NAME.isdisjoint(part)
    is_skipped = part.startswith(HIDDEN) or part.endswith(".") or part in NEVER_NOTES
    return is_safe and not is_skipped and len(part.encode()) <= _LONGEST_PART


def _stored(name: str) -> str:
    """Every file is Markdown on disk: a.md stays, a.txt becomes a.txt.md, and a becomes a..md."""
    stem, dot, suffix = name.rpartition(".")
    return name if suffix == "md" and dot and "." not in stem else f"{name}.md" if dot else f"{name}..md"


def _name_of(path: str) -> str:
    stem = path.removesuffix(".md")
    return stem.removesuffix(".") if "." in stem.rpartition("/")[2] else path


def _without_new_marks(text: str, old: Note) -> str:
    """A mark sets a line's scope and id, so only those that the file has already stay marks."""
    allowed = Counter(mark for part in old.parts for mark in part.block.marks)
    pieces, position = [], 0
    for start, end in find_marks(text):
        allowed[text[start:end]] -= 1
        if allowed[text[start:end]] < 0:
            pieces += [text[position:start], "&lt;"]
            position = start + 1
    return "".join([*pieces, text[position:]])


try:
    from anthropic.lib.tools import BetaAbstractMemoryTool, BetaAsyncAbstractMemoryTool, ToolError
except ImportError as error:
    raise ImportError("the memory tool needs the extra `anthropic`: pip install '.[anthropic]'") from error

_ROOT = "/memories"
_VIEW_CHARS = 16_000  # as the description of the tool tells the model
_CUT = "…\nThe rest was cut; view_range shows later lines."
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

        async def work(store: Store) -> str:
            user = require_user(store.config.require_user, self._caller).user

            def change(edit: ChangeSet) -> str:
                return _COMMANDS[name](FileStore(edit, user), command)

            if name == "view":
                return (await store.preview(change)).value
            await store.check_user(self._caller)
            async with store.transaction(sync=False) as tx:
                written = await tx.apply(change)
            with contextlib.suppress(StorageError):  # the next search embeds it
                await store.indexer.embed_new()
            return written.value

        name = str(getattr(command, "command", None))
        try:
            validation.require(name in _COMMANDS, "command", " or ".join(_COMMANDS), name)
            return await with_store(self._memory, work)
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


def _view(shelf: FileStore, command: Any) -> str:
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
    text = "\n".join([f"{_ROOT}/{name}, with line numbers:", *(f"{n:>6}\t{line}" for n, line in shown)])
    return text if len(text) <= _VIEW_CHARS else text[: _VIEW_CHARS - len(_CUT)] + _CUT


def _listing(shelf: FileStore, folder: str) -> str:
    sizes: dict[str, int] = {}
    depth = _LISTED_LEVELS + len(folder.split("/")) * bool(folder)
    for name, size in (_files(shelf, folder) if folder else shelf.names("")).items():
        parts = name.split("/")
        shown = "/".join(parts[:depth]) + "/" * (len(parts) > depth)
        sizes[shown] = sizes.get(shown, 0) + size
    head = f"{_ROOT}/{folder}".rstrip("/") + (" holds, with sizes in bytes:" if sizes else " is empty.")
    return "\n".join([head, *(f"{size}\t{_ROOT}/{name}" for name, size in sizes.items())])


def _create(shelf: FileStore, command: Any) -> str:
    shelf.write(name := _name(command), _text(command, "file_text"))
    return f"Saved {_ROOT}/{name}."


def _replace(shelf: FileStore, command: Any) -> str:
    text, old = shelf.read(name := _name(command)), _text(command, "old_str")
    if not old or (found := text.count(old)) != 1:
        raise ConfigError(f"old_str must stand in the file exactly once, not {found if old else 0} times")
    shelf.write(name, text.replace(old, _text(command, "new_str", "")))
    return f"Edited {_ROOT}/{name}."


def _insert(shelf: FileStore, command: Any) -> str:
    lines, at = split_lines(shelf.read(name := _name(command))), getattr(command, "insert_line", None)
    validation.whole_number("insert_line", at, 0, len(lines))
    lines[at:at] = split_lines(_text(command, "insert_text")) or [""]
    shelf.write(name, "".join(f"{line}\n" for line in lines))
    return f"Edited {_ROOT}/{name}."


def _delete(shelf: FileStore, command: Any) -> str:
    for name in _files(shelf, top := _name(command)):
        shelf.delete(name)
    return f"Deleted {_ROOT}/{top}."


def _rename(shelf: FileStore, command: Any) -> str:
    old, new = _name(command, "old_path"), _name(command, "new_path")
    if not new or shelf.names(new) or shelf.exists(new) or f"{new}/".startswith(f"{old}/"):
        raise ConfigError("new_path exists already, or is inside old_path")
    for name in _files(shelf, old):
        shelf.move(name, new + name.removeprefix(old))
    return f"Renamed {_ROOT}/{old} to {_ROOT}/{new}."


def _files(shelf: FileStore, name: str) -> dict[str, int]:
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
    validation.require(isinstance(value, str), field, "a string", value)
    return str(value).replace("\r\n", "\n")


_COMMANDS = {
    "view": _view,
    "create": _create,
    "str_replace": _replace,
    "insert": _insert,
    "delete": _delete,
    "rename": _rename,
}
