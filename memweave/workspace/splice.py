"""A file's lines as bytes, so that an edit leaves every other byte alone."""

from __future__ import annotations

import codecs
import re
from collections import Counter
from collections.abc import Mapping, Sequence

from memweave.markdown.mark import OPENER, in_ascii
from memweave.text.encoding import decode

Splices = Mapping[tuple[int, int], Sequence[str]]  # new lines for a range: 0-based, its end excluded

_LINE = r"([^\r\n]*)(\r\n|\r|\n|\Z)"
_MARKED = {
    "utf-8-sig": [(codecs.BOM_UTF8, "utf-8")],
    "utf-16": [(codecs.BOM_UTF16_LE, "utf-16-le"), (codecs.BOM_UTF16_BE, "utf-16-be")],
    "utf-32": [(codecs.BOM_UTF32_LE, "utf-32-le"), (codecs.BOM_UTF32_BE, "utf-32-be")],
}


class Lines:
    def __init__(self, data: bytes) -> None:
        encoding = decode(data).encoding
        # A codec that reads a byte order mark would write the machine's own, so the mark is kept apart.
        self._mark, self._encoding = next(
            ((mark, codec) for mark, codec in _MARKED.get(encoding, ()) if data.startswith(mark)),
            (b"", "utf-8" if encoding == "ascii" else encoding),
        )
        self._wide = self._encoding.startswith(("utf-16", "utf-32"))
        # Other encodings never use a line end's byte inside a character, and Latin-1 keeps every byte.
        self._codec = self._encoding if self._wide else "latin-1"
        text = data[len(self._mark) :].decode(self._codec)
        self._lines: list[tuple[str, str]] = [line for line in re.findall(_LINE, text) if line != ("", "")]
        ends = Counter(end for _, end in self._lines if end)
        self._newline = ends.most_common(1)[0][0] if ends else "\n"

    def __len__(self) -> int:
        return len(self._lines)

    def spliced(self, splices: Splices, *, ascii_only: bool = False) -> bytes:
        lines, position = [], 0
        for (start, end), new in sorted(splices.items()):
            lines += self._lines[position:start]
            last_end = self._lines[end - 1][1] if end > start else self._newline
            ends = [last_end or self._newline] * (len(new) - 1) + [last_end]
            lines += [
                (self._encoded(line, ascii_only), ending) for line, ending in zip(new, ends, strict=False)
            ]
            position = end
        lines += self._lines[position:]
        pieces = []
        for number, (line, ending) in enumerate(lines, 1):
            pieces.append(line + (ending or (self._newline if number < len(lines) else "")))
        return self._mark + "".join(pieces).encode(self._codec, "surrogatepass")

    def _encoded(self, line: str, ascii_only: bool) -> str:
        if self._wide:
            return line
        if ascii_only or self._encoding != "utf-8":
            text, opener, mark = line.rpartition(OPENER)
            line = text + opener + (in_ascii(mark) if opener else mark)
        return line.encode("ascii" if ascii_only else self._encoding, "xmlcharrefreplace").decode(self._codec)
