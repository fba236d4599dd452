"""Replace the secrets in text: keys, tokens, private keys, passwords and card numbers."""

from __future__ import annotations

from typing import Any

from memweave.exceptions import SecretError
from memweave.text.secret_rules import by_look, by_place, by_shape, labels_an_id


def secrets_in(text: str, *, is_id: bool = False) -> list[tuple[int, int, str]]:
    """The start, end and kind of each secret, in order. A text that `is_id` may look random."""
    findings = [*by_shape(text), *by_place(text), *(() if is_id else by_look(text))]
    found: list[tuple[int, int, str]] = []
    # Findings that overlap become one, of the kind of the first. A shape names the kind best.
    for start, end, kind in sorted(findings, key=lambda secret: secret[0]):
        if found and start < found[-1][1]:
            found[-1] = (found[-1][0], max(found[-1][1], end), found[-1][2])
        else:
            found.append((start, end, kind))
    return found


def redact(text: str, *, is_id: bool = False) -> tuple[str, list[str]]:
    """The text with a placeholder for each secret, and the kinds that were found."""
    pieces, done, found = [], 0, secrets_in(text, is_id=is_id)
    for start, end, kind in found:
        pieces += [text[done:start], f"[REDACTED {kind}]"]
        done = end
    return "".join([*pieces, text[done:]]), [kind for _, _, kind in found]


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
        is_id = key == "key" or labels_an_id(key)  # in data, most keys are those of tables
        cleaned, kinds = redact(value, is_id=is_id)
        if key and not kinds and (kinds := redact(f"{key}={value}", is_id=is_id)[1]):
            cleaned = f"[REDACTED {kinds[0]}]"
        if kinds and self._policy == "refuse":
            raise SecretError(
                f"the text holds a {kinds[0]}, and the secrets setting is 'refuse'; nothing was stored"
            )
        self.found += kinds
        return cleaned
