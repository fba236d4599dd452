"""The code that a memory is about: paths that it applies to, and citations that go stale with their text.

A citation is `PATH[:FIRST-LAST]@DIGEST`. The line numbers are for the reader. Only the digest decides.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import itertools
import os
import posixpath
import re
import textwrap
import zlib
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from memweave.core import validation
from memweave.core.request_context import working_folder
from memweave.core.validation import MAX_CITATIONS, MAX_PATHS
from memweave.exceptions import ConfigError, StorageError
from memweave.text.display import storable
from memweave.text.encoding import NotTextError, decode_settings, split_lines
from memweave.workspace.git import checkout_of
from memweave.workspace.workspace import read_bytes

if TYPE_CHECKING:
    import pathspec

_GLOB_CHARS, _MOST_STARS = 300, 6  # each star multiplies the time that a match can take
_PLACE = re.compile(r"(.+?)(?::(\d{1,9})(?:-(\d{1,9}))?)?", re.DOTALL)


def split_place(place: str) -> tuple[str, tuple[int, int] | None]:
    """Split `PATH[:FIRST-LAST]` into the path and the range of lines, if it has one."""
    found = _PLACE.fullmatch(place)
    if not found or not found[2]:
        return place, None
    return found[1], (int(found[2]), int(found[3] or found[2]))


def code_root(workspace: Path) -> Path:
    """The folder that cited paths start from: the workspace's git repository, or else the workspace."""
    real = Path(os.path.realpath(workspace))
    if (checkout := checkout_of(real)) is None:
        return real
    with contextlib.suppress(OSError):  # worktrees share the memory, but each has its own code
        here = checkout_of(working_folder())
        if here and here.common == checkout.common and not checkout.is_linked:
            return here.top
    return checkout.top


def cite(workspace: Path, places: Any) -> tuple[str, ...]:
    """Turn each `PATH[:FIRST-LAST]` into a citation of the text that stands there now."""
    places = [places] if isinstance(places, str | Path) else places
    listed = isinstance(places, list | tuple) and all(isinstance(place, str | Path) for place in places)
    validation.require(
        listed and len(places) <= MAX_CITATIONS, "cite", f"up to {MAX_CITATIONS} paths", places
    )
    root = code_root(workspace)
    return tuple(dict.fromkeys(_citation(root, str(place)) for place in places))


def path_globs(workspace: Path, globs: Any) -> tuple[str, ...]:
    """Check the patterns of the files that a memory applies to, and make them relative to the repository."""
    globs = [globs] if isinstance(globs, str | Path) else globs
    listed = isinstance(globs, list | tuple) and all(isinstance(glob, str | Path) for glob in globs)
    validation.require(listed and len(globs) <= MAX_PATHS, "paths", f"up to {MAX_PATHS} paths", globs)
    return tuple(dict.fromkeys(_path_glob(workspace, str(glob)) for glob in globs))


def applies_to(globs: Iterable[str], path: str) -> bool:
    """Whether a pattern names the file or a folder above it. One like *.sql holds in every folder."""
    named = ((glob, re.split(r"[*?]", glob)[0].strip("/")) for glob in globs)
    return any(
        start in path and glob.count("*") <= _MOST_STARS and _matcher(glob).match_file(path)
        for glob, start in named
    )


@functools.lru_cache(maxsize=1024)
def _matcher(glob: str) -> pathspec.GitIgnoreSpec:
    import pathspec

    # Brackets are more often part of a name, as in app/[id]/page.tsx, than a class of characters.
    return pathspec.GitIgnoreSpec.from_lines([re.sub(r"[\[\]!#\\]", r"\\\g<0>", glob)])


def _path_glob(workspace: Path, glob: str) -> str:
    is_path = 0 < len(glob.strip()) <= _GLOB_CHARS and glob.isprintable() and glob.count("*") <= _MOST_STARS
    validation.require(is_path, "each of paths", "a file, a folder or a pattern such as src/**/*.sql", glob)
    path = glob.strip().replace("\\", "/")
    if os.path.isabs(path):
        path = Path(os.path.relpath(os.path.realpath(path), code_root(workspace))).as_posix()
    if (normal := posixpath.normpath(path)).partition("/")[0] == "..":
        raise ConfigError(f"the path {glob} is outside the repository; give it from the repository's root")
    return "*" if normal == "." else normal + "/" * path.endswith("/")


def is_stale(workspace: Path, citations: Iterable[str]) -> bool:
    """Whether some cited text is no longer anywhere in its file."""
    return not all(_holds(code_root(workspace), citation) for citation in citations)


def _citation(root: Path, place: str) -> str:
    written, span = split_place(place)
    file = _inside(root, written)
    path = file.relative_to(root).as_posix()
    try:
        lines = _lines(file)
    except (FileNotFoundError, StorageError) as error:
        raise ConfigError(f"cannot cite {path}: {error}") from None
    if span is None:
        return f"{path}@{_digest(lines)}"
    first, last = span
    if not 1 <= first <= last <= len(lines):
        raise ConfigError(f"cannot cite lines {first}-{last} of {path}, which has the lines 1-{len(lines)}")
    if not any(lines[first - 1 : last]):
        raise ConfigError(f"cannot cite lines {first}-{last} of {path}, which are blank")
    return f"{path}:{first}-{last}@{_digest(lines[first - 1 : last])}"


def _holds(root: Path, citation: str) -> bool:
    place, _, digest = citation.rpartition("@")
    path, span = split_place(place or citation)
    try:
        file = _inside(root, path)
        status = file.stat()
        version = (status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino)
        # A citation that was typed without a digest holds while its file exists.
        return not place or _is_in(file, version, abs(span[1] - span[0]) + 1 if span else None, digest)
    except (OSError, ConfigError, StorageError):
        return False


@functools.lru_cache(maxsize=1024)
def _is_in(file: Path, version: object, length: int | None, digest: str) -> bool:
    lines = _lines(file)
    if length is None:
        return _digest(lines) == digest
    # The digest starts with the sum of its lines' checksums, which can slide over the file in one pass.
    sums = [0, *itertools.accumulate(map(_checksum, lines))]
    return any(
        digest.startswith(_short(sums[end] - sums[end - length]))
        and _digest(lines[end - length : end]) == digest
        for end in range(length, len(lines) + 1)
    )


def _inside(root: Path, path: str) -> Path:
    if storable(path) != path:
        raise ConfigError(f"cannot cite {path!r}: it is not a path")
    file = Path(os.path.realpath(root / path))
    if not file.is_relative_to(root) or ".git" in map(str.lower, file.relative_to(root).parts):
        raise ConfigError(f"cannot cite {path}: it is outside the repository {root}")
    if not os.path.isfile(file):
        raise ConfigError(f"cannot cite {path}: there is no such file in {root}")
    return file


def _lines(file: Path) -> list[str]:
    try:
        text = decode_settings(read_bytes(file.name, str(file))).text
    except NotTextError as error:
        raise StorageError(str(error)) from None
    return [line.rstrip() for line in split_lines(text)]


def _digest(lines: Sequence[str]) -> str:
    """Code that was moved into a class or a block is indented as a whole, and keeps its digest."""
    text = textwrap.dedent("\n".join(lines)).encode(errors="replace")
    return _short(sum(map(_checksum, lines))) + hashlib.sha256(text).hexdigest()[:8]


def _checksum(line: str) -> int:
    return zlib.crc32(line.lstrip().encode(errors="replace"))


def _short(total: int) -> str:
    return f"{total & 0xFFFF:04x}"
