"""A file's lines as bytes, so that an edit leaves every other byte alone."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence

from memweave.markdown.marks import OPENER, in_ascii
from memweave.text.encoding import NotTextError, decode

Splices = Mapping[tuple[int, int], Sequence[str]]  # new lines for a range: 0-based, its end excluded

_LINE = r"([^\r\n]*)(\r\n|\r|\n|\Z)"


class Lines:
    def __init__(self, data: bytes) -> None:
        """Raises NotTextError for bytes that cannot be cut into lines safely."""
        decoded = decode(data)
        self._encoding, self._mark = decoded.encoding, decoded.mark
        self._wide = self._encoding.startswith(("utf-16", "utf-32"))
        # In the narrow encodings a byte of a line end is never part of another character.
        self._codec = self._encoding if self._wide else "latin-1"
        try:
            text = data[len(self._mark) :].decode(self._codec, "surrogatepass")
        except UnicodeDecodeError:
            raise NotTextError(f"it is not valid {self._encoding.upper()}; save it again") from None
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
