"""Edit another program's JSON settings, and keep every byte that the edit is not about, comments too."""

from __future__ import annotations

import json
import re
from typing import Any, NamedTuple

Keys = tuple[str | int, ...]

_STRING_OR_COMMENT = re.compile(r'"(?:[^"\\\n]|\\.)*+"|(//[^\r\n]*|/\*.*?\*/)', re.DOTALL)
_SPACE = re.compile(r"\s*")
_SEPARATORS = re.compile(r"[\s,:]*")
_skip = json.JSONDecoder().raw_decode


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
