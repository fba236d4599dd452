"""Bytes into text, however the file was saved."""

from __future__ import annotations

import codecs
import re
from dataclasses import dataclass

# UTF-32's marks start like UTF-16's, so they come first.
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF8, "utf-8"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
)
_WESTERN = "cp1252"
_LEGACY = (
    *(f"cp{number}" for number in (874, 932, 949, 1250, 1251, 1252, 1253, 1254, 1255, 1256, 1258)),
    *("gb18030", "big5", "euc-jp", "koi8-r"),
)
_DOUBT = 0.1  # chardet's confidence in its wrong guesses on short notes stays below this
_SAMPLE_BYTES = 64 * 1024
_LINE_END = re.compile(r"\r\n|\r|\n")
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_STRAY_BYTE = re.compile("[\udc80-\udcff]")


class NotTextError(ValueError):
    """The bytes are not text in any encoding."""


@dataclass(frozen=True, slots=True)
class Decoded:
    text: str
    encoding: str
    mark: bytes = b""
    warning: str | None = None


def decode(data: bytes) -> Decoded:
    mark, encoding = next(((m, name) for m, name in _MARKS if data.startswith(m)), (b"", None))
    body = data[len(mark) :]
    encoding = encoding or _unmarked_utf16(body) or "utf-8"
    if encoding == "utf-8" and _is_binary(body):
        raise NotTextError("it holds binary data, not text")
    try:
        return Decoded(body.decode(encoding), encoding, mark)
    except UnicodeDecodeError:
        if encoding != "utf-8":
            warning = f"some bytes are not valid {encoding.upper()} and were replaced"
            return Decoded(body.decode(encoding, "replace"), encoding, mark, warning)
    return _decode_legacy(body, mark)


def split_lines(text: str) -> list[str]:
    """Split where editors and git count a line; `str.splitlines` also splits at form feeds and more."""
    lines = _LINE_END.split(text)
    return lines[:-1] if lines[-1] == "" else lines


def unfenced(text: str) -> str:
    """Data as it was copied from a chat, less its code fence. Line numbers stay."""
    lines = split_lines(text.rstrip())
    is_fenced = len(lines) > 1 and lines[0].startswith("```") and lines[-1] == "```"
    return "\n".join(["", *lines[1:-1]]) if is_fenced else text


def _is_binary(data: bytes) -> bool:
    # A crash can leave a run of zeros at the end of a file that is still good text.
    sample = data.rstrip(b"\0")[:_SAMPLE_BYTES]
    return b"\0" in sample and len(_CONTROL_BYTE.findall(sample)) > max(3, len(sample) // 20)


def _unmarked_utf16(data: bytes) -> str | None:
    """Spaces, digits and line ends put UTF-16's zero bytes on one side of each pair."""
    sample = data[:_SAMPLE_BYTES]
    even, odd = sample[0::2].count(0), sample[1::2].count(0)
    if len(data) % 2 or max(even, odd) < max(2, len(sample) // 40, 4 * min(even, odd)):
        return None
    encoding = "utf-16-le" if odd > even else "utf-16-be"
    return encoding if any(blank.encode(encoding) in sample for blank in " \n") else None


def _decode_legacy(data: bytes, mark: bytes) -> Decoded:
    lenient = data.decode("utf-8", "surrogateescape")
    stray = len(_STRAY_BYTE.findall(lenient))
    sound = len(lenient) - len(lenient.encode("ascii", "ignore")) - stray
    if mark or sound >= stray:
        return _mend_utf8(lenient, mark)

    import chardet

    start = max(0, data.rfind(b"\n", 0, len(lenient) - len(lenient.lstrip(_ASCII))))
    guess = chardet.detect(data[start : start + _SAMPLE_BYTES], include_encodings=_LEGACY)
    encoding = guess["encoding"] if guess["encoding"] and guess["confidence"] >= _DOUBT else _WESTERN
    encoding = codecs.lookup(encoding).name
    if encoding == _WESTERN and sound:
        return _mend_utf8(lenient, mark)
    warning = f"not UTF-8; read as {encoding} (save it as UTF-8 if that is wrong)"
    return Decoded(data.decode(encoding, "replace"), encoding, b"", warning)


def _mend_utf8(lenient: str, mark: bytes) -> Decoded:
    """UTF-8 to which an older tool has added a few bytes of its own."""
    text = _STRAY_BYTE.sub(lambda byte: bytes([ord(byte[0]) - 0xDC00]).decode(_WESTERN, "replace"), lenient)
    return Decoded(text, "utf-8", mark, f"some bytes are not UTF-8 and were read as {_WESTERN}")


_ASCII = "".join(map(chr, range(128)))
