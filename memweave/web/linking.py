"""Follow a link between notes, in both directions."""

from __future__ import annotations

import posixpath
import re
from collections.abc import Collection
from urllib.parse import unquote

from memweave.core.protocols import IndexView
from memweave.core.records import Record, Selection
from memweave.markdown.links import name_key
from memweave.markdown.note import Note
from memweave.text.words import normalize

_SUFFIX = re.compile(r"\.(?:md|markdown|mdx)$")


async def target_of(view: IndexView, link: str, source: str, paths: Collection[str]) -> str | None:
    """The file that `link` in the note `source` means: by its path, else its name, else a title or alias."""
    beside = _key(posixpath.normpath(posixpath.join(posixpath.dirname(source), link)))
    wanted, keys = _key(link).lstrip("/"), {path: _key(path) for path in paths}
    found = [path for path, key in keys.items() if key == beside]
    found = found or [path for path, key in keys.items() if f"/{key}".endswith(f"/{wanted}")]
    if not found:
        named = await view.records(Selection(("name", "entity"), objects=(name_key(link),)))
        found = [record.memory.path for record in named]

    def distance(path: str) -> tuple[int, int, str]:
        return -posixpath.commonprefix([path, source]).count("/"), path.count("/"), path

    return min(found, key=distance, default=None)


async def backlinks(view: IndexView, note: Note) -> list[Record]:
    """The lines of other notes that link to this one, the newest first."""
    names = (_key(note.path).rpartition("/")[2], note.title, *note.front.values.get("aliases", ()))
    linking = Selection(("mention", "relation", "memory"), objects=tuple(map(name_key, names)))
    found = {(r.memory.path, r.memory.start_line): r for r in await view.records(linking)}
    return [record for record in found.values() if record.memory.path != note.path]


def _key(path: str) -> str:
    # Logseq stores the page a/b as a___b.md, or earlier as a%2Fb.md.
    return _SUFFIX.sub("", normalize(unquote(path)).casefold()).replace("___", "/")
