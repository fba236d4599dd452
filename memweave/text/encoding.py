"""Turn a file's bytes into text, and text into lines."""

from __future__ import annotations

import re
from typing import NamedTuple

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
_WINDOWS = tuple(f"cp{number}" for number in (874, 932, 949, 1250, 1251, 1252, 1253, 1254, 1255, 1256, 1258))
_ENCODINGS = (*_UNICODE, *_WINDOWS, "gb18030", "big5", "euc-jp", "koi8-r")
_PLAIN = re.compile(rb"[\t\n\r -~]*")
_LINE_END = re.compile(r"\r\n|\r|\n")


class NotTextError(ValueError):
    """The bytes are not text in any encoding that is read here."""


class Decoded(NamedTuple):
    text: str
    encoding: str

    @property
    def warning(self) -> str | None:
        if self.encoding in _UNICODE:
            return None
        return f"not UTF-8; read as {self.encoding} (save it as UTF-8 if that is wrong)"


def _detected(data: bytes) -> str:
    import chardet

    found = chardet.detect(data, max_bytes=len(data) or 1, include_encodings=_ENCODINGS, compat_names=False)
    return found["encoding"] or "utf-8"  # the detector names none for text with a terminal's colour codes


def encoding_of(head: bytes) -> str:
    """The encoding of a stream that starts with these bytes. What follows plain ASCII is taken for UTF-8."""
    return "utf-8" if _PLAIN.fullmatch(head) or (found := _detected(head)) == "ascii" else found


def decode(data: bytes) -> Decoded:
    encoding = _detected(data)
    try:
        return Decoded(data.decode(encoding), encoding)
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise NotTextError(f"it holds binary data, or damaged {encoding} text at line {line}") from None


def decode_settings(data: bytes) -> Decoded:
    """Like `decode`, for the files that every search reads: loading the detector would add 90 ms to each."""
    return Decoded(data.decode(), "ascii") if _PLAIN.fullmatch(data) else decode(data)


def split_lines(text: str) -> list[str]:
    """Split at the line ends that editors and git count. `str.splitlines` also splits at form feeds."""
    lines = _LINE_END.split(text)
    return lines[:-1] if lines[-1] == "" else lines
