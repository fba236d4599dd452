"""Make users' text safe to show in a terminal and to store in a database."""

from __future__ import annotations

import re

# Escape sequences drive a terminal, and direction overrides disguise what it shows.
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
_UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_COLOUR = re.compile(r"\x1b\[[0-9;]{0,40}[mK]")


def printable(text: str) -> str:
    return _UNPRINTABLE.sub("\ufffd", text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", "\ufffd")


def storable(text: str) -> str:
    """Without the characters that databases and tokenizers refuse."""
    return _UNSTORABLE.sub(" ", text)


def uncoloured(text: str) -> str:
    """Without the colour codes that come with text copied from a terminal."""
    return _COLOUR.sub("", text)


def count(number: int, noun: str) -> str:
    plural = f"{noun[:-1]}ies" if noun.endswith("y") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"
