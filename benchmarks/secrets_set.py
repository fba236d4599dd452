"""Measure how many secrets are redacted, and how many harmless lines are changed.

The lines in `secret_lines/` hold slots that are filled at run time, so that no scanner takes them for a leak.
«hex32» is 32 random characters of that alphabet, «password» and «symbols» are passwords without and with
punctuation, «uuid» is a UUID, and «=text» is that text. A backslash and n stand for a line break.
"""

import argparse
import json
import random
import re
import string
import uuid
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memweave.text.redaction import redact

LINES = Path(__file__).parent / "secret_lines"


_MIXED = string.ascii_letters + string.digits
_ALPHABETS = {
    "hex": "0123456789abcdef",
    "digits": string.digits,
    "upper": string.ascii_uppercase + string.digits,
    "mixed": _MIXED,
    "base": _MIXED + "+/",
}
_STEMS = ("hunter", "Saigon", "tr0ub", "Maple", "s3cr3t", "kiln", "Autumn")
_PIECE = 5  # a secret has leaked if this many of its characters in a row are left


@dataclass(frozen=True)
class Line:
    text: str
    values: list[str]


def read_lines(file: Path, seed: int = 0) -> list[Line]:
    chance = random.Random(seed)
    lines = []
    for template in file.read_text(encoding="utf-8").splitlines():
        if not template.startswith("# "):
            parts = re.split("«(.*?)»", template.replace("\\n", "\n"))
            parts[1::2] = [_value(slot, chance) for slot in parts[1::2]]
            lines.append(Line("".join(parts), parts[1::2]))
    return lines


def missed(lines: list[Line]) -> list[str]:
    """The lines of which some part of a secret is left."""
    return [
        line.text
        for line in lines
        for left in [re.sub(r"\[REDACTED [a-z ]+\]", " ", redact(line.text)[0])]
        if any(value[n : n + _PIECE] in left for value in line.values for n in range(len(value) - _PIECE + 1))
    ]


def changed(lines: list[Line]) -> list[str]:
    return [line.text for line in lines if redact(line.text)[0] != line.text]


def texts_in(file: Path) -> set[str]:
    """The distinct strings of a file of JSON or JSON Lines."""

    def strings(value: Any) -> Iterator[str]:
        if isinstance(value, str):
            yield value
        elif isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from strings(item)

    data = file.read_bytes()
    return set(strings([*map(json.loads, data.splitlines() if file.suffix == ".jsonl" else [data])]))


def report_texts(file: Path, *, show: bool) -> None:
    texts = sorted(texts_in(file))
    results = [(text, *redact(text)) for text in texts]
    found = sum(len(kinds) for _, _, kinds in results)
    print(f"{file.name}: {found} redactions in {len(texts):,} texts of {sum(map(len, texts)):,} characters")
    for text, cleaned, _ in results if show else ():
        for line in sorted(set(text.splitlines()) - set(cleaned.splitlines())):
            print(f"  {line[:200]!r}")


def _value(slot: str, chance: random.Random) -> str:
    if slot.startswith("="):
        return slot[1:]
    if slot == "uuid":
        return str(uuid.UUID(int=chance.getrandbits(128), version=4))
    if slot in ("password", "symbols"):
        mark = chance.choice("!#%&*@^") if slot == "symbols" else ""
        return f"{chance.choice(_STEMS)}{mark}{chance.randrange(10, 999)}{_value('mixed3', chance)}"
    alphabet = slot.rstrip(string.digits)
    return "".join(chance.choices(_ALPHABETS[alphabet], k=int(slot.removeprefix(alphabet))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--lines", type=Path, default=LINES, help="a folder with secret.txt and harmless.txt")
    parser.add_argument(
        "--texts", type=Path, nargs="+", help="JSON or JSON Lines of real text, to use instead"
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--show", action="store_true", help="print the lines that went wrong")
    options = parser.parse_args()
    if options.texts:
        for file in options.texts:
            report_texts(file, show=options.show)
        return
    secret, harmless = (
        read_lines(options.lines / f"{name}.txt", options.seed) for name in ("secret", "harmless")
    )
    leaks, damaged = missed(secret), changed(harmless)
    for label, count, total, wrong in (
        ("secrets redacted", len(secret) - len(leaks), len(secret), leaks),
        ("harmless lines changed", len(damaged), len(harmless), damaged),
    ):
        print(f"{label}: {count} of {total} ({count / total:.1%})")
        for text in wrong if options.show else ():
            print(f"  {text!r} -> {redact(text)[0]!r}")


if __name__ == "__main__":
    main()
