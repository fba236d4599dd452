"""Stream the JSON records of files, folders and archives, holding one record at a time."""

from __future__ import annotations

import contextlib
import io
import json
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any, NamedTuple

from memweave.core.validation import MAX_LOG_LINE_CHARS
from memweave.exceptions import StorageError
from memweave.text.encoding import encoding_of
from memweave.transcripts.base import SUBAGENTS

INVALID = "lines that are not valid JSON"

_TOO_LONG = f"is longer than the limit of {MAX_LOG_LINE_CHARS:,} characters"
_SUFFIXES = (".json", ".jsonl", ".ndjson", ".jsonl.zst", ".zip")
_HEAD_BYTES = 1 << 16
_LISTS = ("results", "memories", "conversations")  # keys under which an export may wrap its items
_SHAPE_CHARS = 2000
_DEEPEST = 500
_DEPTH_STEPS = {"start_map": 1, "start_array": 1, "end_map": -1, "end_array": -1}
_INDENTED = re.compile(r"\{\s*\n")


class _TooLongError(Exception):
    """Its message names what is too long."""


class Source(NamedTuple):
    """A file, or a member of a zip archive."""

    path: Path
    size: int
    members: tuple[str, ...] = ()  # several, for an archive in an archive

    def __str__(self) -> str:
        return ":".join([str(self.path), *self.members])

    @property
    def stem(self) -> str:
        return Path(self.members[-1] if self.members else self.path).name.partition(".json")[0]


def sources_in(path: Path, skipped: Counter[str]) -> Iterator[Source]:
    """The file itself, whatever its name, or the JSON files in a folder or an archive."""
    try:
        if path.is_dir():
            for folder, subfolders, names in os.walk(path):
                subfolders.sort()
                for file in (Path(folder, name) for name in sorted(names) if name.endswith(_SUFFIXES)):
                    if "subagents" in file.relative_to(path).parts:
                        skipped[SUBAGENTS] += 1
                    elif file.is_file():
                        yield from sources_in(file, skipped)
        elif not path.is_file():
            raise StorageError(
                f"{path}: {'not a regular file' if path.exists() else 'no such file or folder'}"
            )
        elif zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                yield from _members(archive, Source(path, 0), skipped)
        else:
            yield Source(path, path.stat().st_size)
    except (OSError, zipfile.BadZipFile) as error:
        raise StorageError(f"{path}: cannot be read ({getattr(error, 'strerror', None) or error})") from None


def _members(archive: zipfile.ZipFile, outer: Source, skipped: Counter[str]) -> Iterator[Source]:
    for item in sorted(archive.infolist(), key=lambda item: item.filename):
        source = Source(outer.path, item.file_size, (*outer.members, item.filename))
        if item.filename.endswith(_SUFFIXES[:3]):
            yield source
        elif item.filename.endswith(".zip") and not outer.members:
            try:
                with archive.open(item) as file, zipfile.ZipFile(file) as inner:
                    yield from _members(inner, source, skipped)
            except (zipfile.BadZipFile, RuntimeError, zlib.error, EOFError):
                skipped["archives in the archive that cannot be read"] += 1
        elif not item.is_dir():
            skipped["other files in archives, such as images"] += 1


class Reading:
    """Iterate over a source's records. Raises StorageError at a fault from which there is no going on."""

    def __init__(self, source: Source, skipped: Counter[str]) -> None:
        self._source, self._skipped = source, skipped
        self._raw: IO[bytes] | None = None

    @property
    def position(self) -> int:
        """How many of the source's bytes have been read."""
        return 0 if self._raw is None else self._source.size if self._raw.closed else self._raw.tell()

    def __iter__(self) -> Iterator[Any]:
        import ijson
        import zstandard

        # zipfile raises RuntimeError for a member that is encrypted or packed in an unknown way.
        unreadable = (OSError, EOFError, RuntimeError, zlib.error, zipfile.BadZipFile, zstandard.ZstdError)
        try:
            with self._opened() as file:
                head = file.read(_HEAD_BYTES)
            encoding = encoding_of(head)
            is_document = _is_document(head.decode(encoding, "ignore").lstrip()[:_SHAPE_CHARS])
            with self._opened() as file:
                text = io.TextIOWrapper(file, encoding, "replace")
                yield from _items(text) if is_document else self._lines(text)
        except (ijson.JSONError, UnicodeError) as error:
            cause = " ".join(str(error).partition("\n")[0].split())[:80]
            raise StorageError(f"{self._source}: the JSON is damaged or cut off ({cause})") from None
        except _TooLongError as error:
            raise StorageError(f"{self._source}: {error} {_TOO_LONG}") from None
        except unreadable as error:
            raise StorageError(
                f"{self._source}: cannot be read ({getattr(error, 'strerror', None) or error})"
            ) from None

    @contextlib.contextmanager
    def _opened(self) -> Iterator[IO[bytes]]:
        import zstandard

        path, _, members = self._source
        with contextlib.ExitStack() as stack:
            file: IO[bytes] = stack.enter_context(path.open("rb"))
            for member in members:
                file = stack.enter_context(stack.enter_context(zipfile.ZipFile(file)).open(member))
            self._raw = file
            if path.suffix == ".zst":
                file = zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True)
            yield file

    def _lines(self, text: IO[str]) -> Iterator[Any]:
        has_records = has_long_line = False
        while line := text.readline(MAX_LOG_LINE_CHARS + 1):
            if len(line) > MAX_LOG_LINE_CHARS and not line.endswith("\n"):
                has_long_line = True
                self._skipped[f"lines of over {MAX_LOG_LINE_CHARS:,} characters"] += 1
                while line and not line.endswith("\n"):
                    line = text.readline(_HEAD_BYTES)
            elif line.strip():
                try:
                    yield json.loads(line)
                    has_records = True
                except (ValueError, RecursionError):
                    self._skipped[INVALID] += 1
        if has_long_line and not has_records:  # such as a whole document on one line
            raise _TooLongError("a line")


class _Feed:
    """Hand text to ijson as bytes, and stop at a value that is too long."""

    def __init__(self, text: IO[str]) -> None:
        self._text = text
        self.unfinished = 0  # characters read since the parser last finished a value

    def read(self, size: int) -> bytes:
        room = MAX_LOG_LINE_CHARS + _HEAD_BYTES - self.unfinished
        if room <= 0:
            raise _TooLongError("a value in the JSON")
        # The parser scans an unfinished value again with each piece, so the pieces must grow with it.
        piece = self._text.read(min(size + self.unfinished // 4, room))
        self.unfinished += len(piece)
        return piece.encode()


def _is_document(head: str) -> bool:
    """Whether a file is one JSON value, as against one on each line."""
    import ijson

    if head.startswith("[") or _INDENTED.match(head):
        return True
    with contextlib.suppress(ijson.JSONError, UnicodeError):  # the head ends anywhere
        for prefix, event, _ in ijson.parse(head.encode(errors="replace"), buf_size=64):
            if event == "start_array" and prefix in _LISTS:
                return True
    return False


def _items(text: IO[str]) -> Iterator[Any]:
    """The items of an array or of an export's list, or else the whole object.

    `ijson.items` would do this, but it takes gigabytes for a file of opening brackets.
    """
    import ijson

    feed = _Feed(text)
    depth, level, key, builder = 0, 0, None, ijson.ObjectBuilder()  # items stand at the depth `level`
    for event, value in ijson.basic_parse(feed, use_float=True, multiple_values=True):
        feed.unfinished = 0
        depth += _DEPTH_STEPS.get(event, 0)
        if depth > _DEEPEST:
            raise ijson.JSONError(f"it is nested more than {_DEEPEST} deep")
        if event == "start_array" and level == 0 and (depth == 1 or (depth == 2 and key in _LISTS)):
            level, builder = depth, ijson.ObjectBuilder()
        elif depth < level:
            return
        else:
            builder.event(event, value)
            key = value if event == "map_key" else None
            if depth == level:
                yield builder.value
                builder = ijson.ObjectBuilder()
