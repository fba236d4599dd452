"""Changes as Markdown for a pull request's comment, in which no memory's text can format, link or mention."""

from __future__ import annotations

import re
from collections.abc import Sequence

from memweave.cli import render
from memweave.text.display import count, printable
from memweave.types import Change

_MOST_CHARS = 60_000  # GitHub refuses a comment of over 65,536
_TEXT_CHARS = 1000
_ACTIVE = re.compile(r"[\\`*_\[\]<>~|$&]|(?<!\w)[@#!](?=\w)|:(?=//)|(?<=\bwww)\.")


def as_markdown(changes: Sequence[Change]) -> str:
    if not changes:
        return ""
    lines, size, shown = [f"### Memory: {count(len(changes), 'change')}"], 0, 0
    for kind in ("added", "changed", "forgotten"):
        items = [_item(change) for change in changes if change.kind == kind]
        lines += [f"\n**{kind.title()}**\n"] * bool(items)
        for item in items:
            if (size := size + len(item)) <= _MOST_CHARS:
                lines.append(item)
                shown += 1
    rest = len(changes) - shown
    return "\n".join(lines + [f"\nAnd {count(rest, 'more change')}, which `mem diff` lists."] * bool(rest))


def _item(change: Change) -> str:
    latest = change.after or change.before
    assert latest
    about = [
        change.id,
        change.path,
        latest.author and f"by {latest.author}",
        latest.status == "pending" and "pending",
    ]
    source = ", ".join(_inert(part) for part in about if part)
    if any(memory and (memory.user or memory.agent) for memory in (change.before, change.after)):
        return f"- A private memory, which is not quoted here ({source})"  # a comment is read more widely
    text = _inert(render.worded(latest))
    head = f"- ~~{text}~~ ({source})" if change.kind == "forgotten" else f"- “{text}” ({source})"
    return "\n".join([head, *(f"  - {name}: {_inert(said)}" for name, said in render.remarks(change))])


def _inert(text: str) -> str:
    """A backslash does not stop a mention or a bare link, so those get a word joiner instead."""
    line = " ".join(printable(text).split())
    line = line if len(line) <= _TEXT_CHARS else f"{line[:_TEXT_CHARS]}…"
    return _ACTIVE.sub(lambda found: f"{found[0]}&#8288;" if found[0] in "@#!:." else f"\\{found[0]}", line)
