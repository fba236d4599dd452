"""Find the secrets that show by their own shape, such as a vendor's prefix."""

from __future__ import annotations

import re
from collections.abc import Iterator

from memweave.text.secret_values import is_literal, is_random

Found = tuple[int, int, str]  # start, end and kind

_WORD_START = r"(?<![A-Za-z0-9])"
_SHAPES = (
    (
        "private key",
        r"-----BEGIN [A-Z0-9 ]{0,30}PRIVATE KEY(?: BLOCK)?-----"
        r"(?:(?:(?!-----BEGIN)[\s\S]){0,20000}?-----END [A-Z0-9 ]{0,50}-----|(?:\s+[A-Za-z0-9+/=]{16,})*)",
    ),
    # A key's body, cut off from its first line.
    (
        "private key",
        r"(?<!\S)(?=\S{0,69}[g-z])(?:[A-Za-z0-9+/]{64}(?:[A-Za-z0-9+/]{6})?\s+){2,}[A-Za-z0-9+/=]{16,}",
    ),
    (
        "key",
        _WORD_START
        + r"(?:(?:AKIA|ASIA)[A-Z0-9]{16}|sk-(?=[\w-]{0,200}[A-Z0-9])[A-Za-z0-9_-]{20,}|AIza[A-Za-z0-9_-]{35}"
        r"|[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{20,}|(?:gsk_|xai-|pplx-|r8_)[A-Za-z0-9]{30,}"
        r"|SG\.[\w-]{16,60}\.[\w-]{16,}|AGE-SECRET-KEY-1[A-Z0-9]{50,}|GOCSPX-[\w-]{20,})",
    ),
    (
        "token",
        _WORD_START + r"(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{22,}|glpat-[A-Za-z0-9_-]{20,}"
        r"|(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}|(?:npm|hf|shpat|dop_v1)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}"
        r"|(?:ya29\.|hv[sb]\.|dckr_pat_)[\w-]{20,}|\d{8,10}:AA[\w-]{33}"
        r"|(?<![_-])eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*)",
    ),
    ("token", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{20,})"),
)
_IN_ADDRESSES = (
    ("password", r"://[^\s:/@]{0,200}:(?!\d{1,5}/)(\S{1,200})@(?=[\w\[])", is_literal),
    ("password", r"(?<=\w):([^\s:]{1,200})@(?:tcp|unix)\(", is_literal),  # Go's MySQL driver
    ("token", r"://([\w-]{16,200})(?::x-oauth-basic|:)?@(?=\w)", is_random),
)


def by_shape(text: str) -> Iterator[Found]:
    for kind, pattern in _SHAPES:
        for found in re.finditer(pattern, text, re.ASCII):
            yield *found.span(found.lastgroup or 0), kind
    for kind, pattern, is_secret in _IN_ADDRESSES if "@" in text else ():
        for found in re.finditer(pattern, text, re.ASCII):
            if is_secret(found[1]):
                yield *found.span(1), kind
