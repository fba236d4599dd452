"""One user's folder of whole files, for a model that manages its own notes. Every method blocks."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path

from memweave.core import places
from memweave.core.scope import is_name
from memweave.exceptions import ConfigError, MemoryNotFoundError, ScopeError
from memweave.markdown.marks import find_marks
from memweave.markdown.note import Note
from memweave.memories.request import announce, scope_opening
from memweave.text.encoding import split_lines
from memweave.text.redaction import SecretFilter
from memweave.workspace.edit import Draft, Edit
from memweave.workspace.lines import Lines
from memweave.workspace.rules import HIDDEN, NEVER_NOTES

_MOST_CHARS = 1_000_000
_MOST_PARTS, _LONGEST_PART = 10, 200
_NOT_IN_A_NAME = frozenset('\\:*?"<>|%')


class Shelf:
    """Names are relative, and "" is the folder itself. Front matter that makes a file private is hidden."""

    def __init__(self, edit: Edit, user: str | None) -> None:
        self._edit, self._user = edit, user
        self._folder = edit.privacy.settled(places.tool_folder(user), (user, None))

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

    def _draft(self, name: str) -> Draft:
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
        top = places.PERSONAL if places.is_personal(path) else places.MEMORY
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
