"""Fold the plain lists of a long file into a line each, so that an edit parses only what it can affect.

A bullet at the margin ends whatever block came before it, unless that is a fence, HTML or a `%%` comment.
So a run of such bullets means nothing to other lines, but for the headings inside it. Between lines of `§`
it may be part of an entry, so such a file is not folded.
"""

from __future__ import annotations

import bisect
import os
import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import NamedTuple

from memweave.markdown.frontmatter import read_front_matter
from memweave.markdown.note import Note
from memweave.text.encoding import split_lines

LEAST_BYTES = 1000  # of a fold; front matter may hold a shorter list
LEAST_FILE_BYTES = 32_000  # a shorter file is parsed whole in little more time
_MOST_KEPT = 100  # ids

_BULLET, _HEADING = rb"- [^\s-]", rb"\#{1,6}\ "
_ITEM = rb"""
    (?> (?: %(heading)b .*\n (?>(?:\r?\n)*) ){0,6} %(bullet)b .*\n
        (?>(?: (?:\ \ .* | \t.* | \ ?\r?) \n )*) (?= %(bullet)b | %(heading)b | \Z ) )
""" % {b"bullet": _BULLET.replace(b" ", rb"\ "), b"heading": _HEADING}
_STRETCH = re.compile(
    rb"""^(?: (?P<run> (?>(?:%b)+) )
    | (?P<fence> (?P<sign>[`~]) (?>(?P=sign){2,}) ) [^`\n]*\n
      (?:.*\n)*? \ {0,3} (?P=fence) (?P=sign)* \ *\r?\n
    | <!-- (?!\ openclaw:dreaming) (?:(?!-->|<!).)* --> \ *\r?\n
    | (?P<unclear> (?:\xef\xbb\xbf)? \ {0,3} (?:```|~~~|<|%%%%|\xc2\xa7\s*$) ) )"""
    % _ITEM,
    re.MULTILINE | re.VERBOSE,
)
_NEXT_BLOCK = re.compile(rb"\n(?=%b|%b)|\Z" % (_BULLET, _HEADING))
_HEADING_LINE = re.compile(rb"\n((#{1,6}) .*)")


class _Fold(NamedTuple):
    stand_in: bytes
    text: bytes


class Folded:
    """`data` is the file with a stand-in for each fold. It can be edited like the file, and then unfolded."""

    def __init__(self, whole: bytes, spans: list[tuple[int, int]]) -> None:
        self._folds, pieces, position, token = [], [], 0, os.urandom(8).hex()
        for number, (start, end) in enumerate(spans):
            text = whole[start:end]
            line_end = b"\r\n" if text.endswith(b"\r\n") else b"\n"
            stand_in = _open_headings(text) + f"- Fold {number} {token}".encode() + line_end
            self._folds.append(_Fold(stand_in, text))
            pieces += [whole[position:start], stand_in]
            position = end
        self.data = b"".join([*pieces, whole[position:]])
        self._lengths = [fold.text.count(b"\n") for fold in self._folds]

    def unfolded(self, data: bytes) -> bytes:
        texts = [*(fold.text for fold in self._folds), b""]
        return b"".join(piece for pair in zip(self._kept(data), texts, strict=True) for piece in pair)

    def line_numbers(self, data: bytes) -> list[int | None]:
        """For each line of `data`, its number in the unfolded file, from 0; None for a stand-in's."""
        numbers: list[int | None] = []
        line, (*kept, last) = 0, self._kept(data)
        for piece, fold, length in zip(kept, self._folds, self._lengths, strict=True):
            numbers += [*range(line, line := line + piece.count(b"\n")), *[None] * fold.stand_in.count(b"\n")]
            line += length
        return [*numbers, *range(line, line + last.count(b"\n") + 2)]  # with the places after the last line

    def renumbered(self, note: Note, data: bytes) -> Note:
        """The note of `data` with only the memories that are not folded, and their lines in the file."""
        numbers, parts = self.line_numbers(data), []
        for part in note.parts:
            if (start := numbers[part.block.start]) is not None:
                end = start + part.block.end - part.block.start
                parts.append(replace(part, memory=replace(part.memory, start_line=start + 1, end_line=end)))
        return replace(note, parts=parts)

    def _kept(self, data: bytes) -> Iterator[bytes]:
        position = 0
        for fold in self._folds:
            start = data.index(fold.stand_in, position)
            yield data[position:start]
            position = start + len(fold.stand_in)
        yield data[position:]


def fold(data: bytes, ids: Collection[str]) -> Folded | None:
    """Fold all but the items that mention one of `ids`. None if that is not safe, or would save little."""
    if len(data) < LEAST_FILE_BYTES or len(ids) > _MOST_KEPT or not _is_plain_utf8(data):
        return None
    runs = []
    for found in _STRETCH.finditer(data):
        if found["unclear"]:
            return None
        runs += [found.span()] if found.lastgroup == "run" else []
    mentions = sorted(m.start() for name in ids for m in re.finditer(re.escape(name.encode()), data))
    # The first item stays, since it may hold Logseq's properties of the page.
    places = sorted([data.index(b"\n", runs[0][0]), *mentions]) if runs else []
    spans = [span for run in runs for span in _around(data, run, places) if span[1] - span[0] >= LEAST_BYTES]
    if 2 * sum(end - start for start, end in spans) <= len(data):
        return None
    folded = Folded(data, spans)
    front = read_front_matter(split_lines(folded.data.decode("utf-8-sig")))
    return None if front.error or None in folded.line_numbers(folded.data)[: front.end] else folded


def _is_plain_utf8(data: bytes) -> bool:
    """Whether the file's lines and bullets are where its bytes say."""
    try:
        data.decode()
    except UnicodeDecodeError:
        return False
    has_lone_return = b"\r" in data and data.count(b"\r") != data.count(b"\r\n")
    return not (has_lone_return or b"\0" in data or b"\x1b" in data)


def _around(data: bytes, run: tuple[int, int], places: list[int]) -> Iterator[tuple[int, int]]:
    """The parts of a run that are left without the items in which `places` lie."""
    start, end = run
    for place in places[bisect.bisect_left(places, start) : bisect.bisect_left(places, end)]:
        if place >= start:
            following = _NEXT_BLOCK.search(data, place)
            assert following
            yield start, max(start, *(data.rfind(lead, start, place + 1) + 1 for lead in (b"\n- ", b"\n#")))
            start = following.end()
    yield start, end


def _open_headings(text: bytes) -> bytes:
    """The headings in `text` that later lines still stand under."""
    stack: list[tuple[bytes, bytes]] = []
    for line, level in _HEADING_LINE.findall(b"\n" + text):
        stack = [*(heading for heading in stack if heading[1] < level), (line, level)]
    return b"".join(line + b"\n" for line, _ in stack)
