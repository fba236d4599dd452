"""Finding secrets in text: keys, tokens, private keys and passwords."""

from __future__ import annotations

import functools
import re
from typing import Any

from memweave.exceptions import SecretError

_WORD_START = r"(?<![A-Za-z0-9])"
_NAME = (
    r"(?:pass(?:word|wd|phrase)|pwd|secret|(?:api|access|secret|private|account|license)[ _-]?key|token"
    r"|mật khẩu|mat khau|密码|密碼|密钥|令牌)"
)
_VALUE = r"""(?P<secret>(?<=")[^"\n]{4,200}(?=")|(?<=')[^'\n]{4,200}(?=')|[!#-&(-+\--:<-_a-~]{6,})"""
_PATTERNS = (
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
    ("password", r"://[^\s:/@]{0,200}:(?P<secret>(?!\d{1,5}/)[^\s]{1,200})@(?=[\w\[])"),
    (
        "key",
        _WORD_START
        + r"(?:(?:AKIA|ASIA)[A-Z0-9]{16}|sk-(?=[\w-]{0,200}[A-Z0-9])[A-Za-z0-9_-]{20,}|AIza[A-Za-z0-9_-]{35}"
        r"|[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{20,}|gsk_[A-Za-z0-9]{30,}"
        r"|SG\.[\w-]{16,60}\.[\w-]{16,}|AGE-SECRET-KEY-1[A-Z0-9]{50,})",
    ),
    (
        "token",
        _WORD_START + r"(?:gh[pousr]_[A-Za-z0-9]{30,}|github_pat_[A-Za-z0-9_]{22,}|glpat-[A-Za-z0-9_-]{20,}"
        r"|(?:xox[abeprs]|xapp)-[A-Za-z0-9-]{10,}|(?:npm|hf|shpat|dop_v1)_[A-Za-z0-9]{30,}|pypi-Ag[\w-]{30,}"
        r"|ya29\.[\w-]{20,}|(?<![_-])eyJ[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]{8,}\.[A-Za-z0-9_-]*|\d{8,10}:AA[\w-]{33})",
    ),
    ("token", r"(?:hooks\.slack\.com/services|discord(?:app)?\.com/api/webhooks)/(?P<secret>[\w/-]{20,})"),
    ("token", r"(?i:\bbearer|authorization: basic) (?P<secret>(?=\S{0,40}[\d=])[A-Za-z0-9._~+/=-]{16,})"),
    (
        "secret",
        rf"""(?i:(?P<name>{_NAME})["'`*]{{0,2}}(?: (?:for|of|cho|của)(?: [\w.-]{{1,30}}){{1,3}})?"""
        rf"""(?:[ \t]{{0,9}}(?P<assigned>[:=：])=?\*{{0,2}}| is:?| là|是|为)[ \t]{{0,9}})"""
        rf"""(?P<quote>["'`]?){_VALUE}""",
    ),
)
# What follows "password:" in a note is often where to find it, or what it is like.
_REFERENCE = re.compile(
    r"[$<{\[%(]|~?\.?/|[a-z]+://|[A-Z_]+$|[A-Za-z_.]+[(\[]|\*+$|[a-z_.-]+(?:/[a-z_.-]+)+$"
)
_WORDS = re.compile(r"[A-Z]?[a-z]+(?:[-_.][a-z]+)*|\d+-[a-z]+")
_HASH_OR_UUID = re.compile(r"[0-9a-f]{7,40}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


def redact(text: str) -> tuple[str, list[str]]:
    """The text with a placeholder for each secret, and the kinds that were found."""
    kinds: list[str] = []

    def hide(kind: str, found: re.Match[str]) -> str:
        start, end = found.span("secret" if "secret" in found.re.groupindex else 0)
        if "name" in found.re.groupindex:
            end = end if found["quote"] else start + len(found["secret"].rstrip(".)"))
            if not _is_value(found, found.string[start:end]):
                return found[0]
        if found.string.startswith(("[REDACTED", "$", "<", "{"), start):
            return found[0]
        kinds.append(kind)
        return f"{found.string[found.start() : start]}[REDACTED {kind}]{found.string[end : found.end()]}"

    for kind, pattern in _patterns():
        text = pattern.sub(functools.partial(hide, kind), text)
    return text, kinds


class SecretFilter:
    """Cleans all that one write stores, and keeps the kinds that it found."""

    def __init__(self, policy: str) -> None:
        self._policy = policy
        self.found: list[str] = []

    def clean(self, value: Any, key: str = "") -> Any:
        """A value under a `key` such as "password" is a secret by that alone."""
        if isinstance(value, dict):
            return {name: self.clean(item, name) for name, item in value.items()}
        if isinstance(value, list):
            return [self.clean(item, key) for item in value]
        if not isinstance(value, str):
            return value
        cleaned, kinds = redact(value)
        if key and not kinds and (kinds := redact(f"{key}={value}")[1]):
            cleaned = f"[REDACTED {kinds[0]}]"
        if kinds and self._policy == "refuse":
            raise SecretError(
                f"the text holds a {kinds[0]}, and the secrets setting is 'refuse'; nothing was stored"
            )
        self.found += kinds
        return cleaned


def _is_value(found: re.Match[str], value: str) -> bool:
    if _REFERENCE.match(value):
        return False
    assigned = found["assigned"] == "=" or bool(found["assigned"] and found["quote"])
    if found["name"].lower() == "token":  # also a word of parsers and language models
        return (
            len(value) >= 12
            and not _WORDS.fullmatch(value)
            and (assigned or not _HASH_OR_UUID.fullmatch(value))
        )
    return assigned or found["quote"] in ("'", '"') or not _WORDS.fullmatch(value)


@functools.cache
def _patterns() -> list[tuple[str, re.Pattern[str]]]:
    return [(kind, re.compile(pattern, re.ASCII if kind != "secret" else 0)) for kind, pattern in _PATTERNS]
