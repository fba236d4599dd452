"""Write default commit messages.

A message is shown widely and outlives its files. It never quotes text that is gone, unapproved or private.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Sequence

from memweave.history.changes import Pair, describe, is_private
from memweave.text.display import count, one_line
from memweave.types import Change, Commit

_LISTED = 20
_VERBS = {"added": "add", "changed": "change", "forgotten": "forget"}


def commit_message(changed: Sequence[Pair], title: str | None, filtered: Collection[str]) -> str:
    """Sum up the changes. Files in `filtered` are not quoted, since their filter may encrypt them."""
    changes = list(map(describe, changed))
    shown = [_is_public(pair, filtered) for pair in changed]
    withheld = {_words(change.text) for change, public in zip(changes, shown, strict=True) if not public}

    def detail(change: Change, public: bool) -> str:
        is_active = change.after and change.after.status == "active"
        if is_active and any(m and (m.user or m.agent) for m in (change.before, change.after)):
            return f"(private, in {one_line(change.path)})"
        if not public or _repeats(change.text, withheld):
            return ""
        text = one_line(" ".join(change.text.split()))
        return text if len(text) <= 80 else f"{text[:79]}…"

    return _message(title or "Memory", changes, list(map(detail, changes[:_LISTED], shown)))


def revert_message(undone: Commit, changes: Sequence[Change]) -> str:
    """Quote no memory, because a revert takes text out or brings back text that was taken out."""
    subject = undone.message.partition("\n")[0]
    texts = {_words(m.text) for change in changes for m in (change.before, change.after) if m}
    name = (undone.rev or "")[:8] if _repeats(subject, texts) else f'"{subject}"'
    return _message(f"Revert {name}", changes, [""] * min(len(changes), _LISTED))


def _message(title: str, changes: Sequence[Change], details: Sequence[str]) -> str:
    numbers: Counter[str] = Counter(change.kind for change in changes)
    deeds = ", ".join(f"{verb} {numbers[kind]}" for kind, verb in _VERBS.items() if numbers[kind])
    lines = [
        f"{change.kind} {change.id}" + (f": {detail}" if detail else "")
        for change, detail in zip(changes, details, strict=False)
    ]
    if rest := len(changes) - len(lines):
        lines.append(f"and {count(rest, 'more change')}")
    return "\n".join([f"{title}: {deeds or 'edit the files'}", "", *lines])


def _is_public(pair: Pair, filtered: Collection[str]) -> bool:
    after = pair[1]
    if after is None or after.memory.status != "active" or after.memory.path in filtered:
        return False
    return after.block.kind != "heading" and not is_private(pair)


def _repeats(text: str, others: Collection[str]) -> bool:
    words = _words(text)
    return any(other and other in words for other in others)


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))
