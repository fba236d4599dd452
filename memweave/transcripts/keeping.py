"""Cut a turn down to what may be stored."""

from __future__ import annotations

import re

from memweave.config import MemoryConfig
from memweave.exceptions import SecretError
from memweave.text.redaction import SecretFilter

_FENCED = re.compile(r"^```[^\n`]*\n(.*?)(?:^```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)
_LONGEST_CODE = 500  # characters; longer code is a file's contents, which the repository holds anyway
_SECRET_REACH = 8000  # characters past the limit that are checked, so that a cut never leaves half a key


def keepable(text: str, config: MemoryConfig) -> str:
    """A turn's text as it is stored: without long code, redacted and within `capture.max_chars`.

    It is empty if the text holds a secret and the settings refuse those.
    """

    def shortened(code: re.Match[str]) -> str:
        return code[0] if len(code[1]) <= _LONGEST_CODE else "[code left out]"

    most = config.capture.max_chars
    try:
        text = SecretFilter(config.secrets).clean(_FENCED.sub(shortened, text)[: most + _SECRET_REACH])
    except SecretError:
        return ""
    return text.strip() if len(text) <= most else f"{text[: most - 1].rstrip()}…"
