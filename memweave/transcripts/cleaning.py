"""Take out of a message what its speaker did not say, or does not want kept."""

from __future__ import annotations

import re

from memweave.text.display import storable, uncoloured

_PRIVATE = re.compile(r"<\s*(/?)\s*private(?:\s[^<>]{0,200})?>", re.IGNORECASE)
# The tags in which agents add their own text to a message. Our block opens with a line of its own.
_INJECTED = re.compile(
    r"<(system[-_]reminder|command-(?:name|message|args)|local-command-\w+|ide_\w+|session-start-hook"
    r"|user-prompt-submit-hook|bash-(?:input|stdout|stderr)|task-notification|hook_context|session_context"
    r"|state_snapshot|environment_context|user_instructions|turn_aborted|hook_prompt|think(?:ing)?"
    r"|memory(?=>[ \t]*(?:\r?\n|Stored notes)))(?:\s[^<>]{0,500})?>"
)
_QUERY = re.compile(r"<user_query>(.*)</user_query>", re.DOTALL)  # Cursor
_REQUEST = "## My request for Codex:"
_ATTACHMENTS = "--- Content from referenced files ---"  # Gemini
_NOT_SAID = re.compile(
    r"\[Request interrupted by user[^\]\n]*\]|\A\s*/[\w:-]+\s*\Z|\A\s*# AGENTS\.md instructions.*", re.DOTALL
)


def own_words(text: str) -> str:
    """A message without private passages, recalled memories, attachments and what an agent has added."""
    text = _without_injected(_without_private(uncoloured(text)))
    if "</user_query>" in text and (query := _QUERY.search(text)):
        text = query[1]
    text = text.rpartition(_REQUEST)[2].partition(_ATTACHMENTS)[0]
    return storable(_NOT_SAID.sub("", text)).replace("\r\n", "\n").strip()


def _without_private(text: str) -> str:
    """Passages may be nested, and one that is never closed runs to the end."""
    kept, depth, position = [], 0, 0
    for tag in _PRIVATE.finditer(text):
        if depth == 0:
            kept.append(text[position : tag.start()])
        depth, position = max(depth - 1, 0) if tag[1] else depth + 1, tag.end()
    return "".join([*kept, "" if depth else text[position:]])


def _without_injected(text: str) -> str:
    """A tag that is never closed stays, since someone is only talking about it."""
    kept, position, unclosed = [], 0, set()
    for tag in _INJECTED.finditer(text):
        closer = f"</{tag[1]}>"
        if tag.start() < position or closer in unclosed:
            continue
        if (end := text.find(closer, tag.end())) < 0:
            unclosed.add(closer)
        else:
            kept.append(text[position : tag.start()])
            position = end + len(closer)
    return "".join([*kept, text[position:]])
