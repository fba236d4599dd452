"""Take out of a message what its speaker did not say, or does not want kept."""

from __future__ import annotations

import re

from memweave.text.display import storable, uncoloured
from memweave.text.private_words import PrivateWords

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


def own_words(text: str, private: PrivateWords | None = None, *, is_answer: bool = False) -> str:
    """A message without private passages, recalled memories, attachments and what an agent has added.

    `private` follows a conversation: it takes note of each passage, and masks its words in later answers.
    """
    public, passages = _split_private(uncoloured(text))
    text = _without_injected(public)
    if private:
        private.note(passages, "" if is_answer else text)
        text = private.masked(text) if is_answer else text
    if "</user_query>" in text and (query := _QUERY.search(text)):
        text = query[1]
    text = text.rpartition(_REQUEST)[2].partition(_ATTACHMENTS)[0]
    return storable(_NOT_SAID.sub("", text)).replace("\r\n", "\n").strip()


def _split_private(text: str) -> tuple[str, list[str]]:
    """The public text and the private passages. They may be nested, and an unclosed one runs to the end."""
    public: list[str] = []
    passages: list[str] = []
    depth = position = 0
    for tag in _PRIVATE.finditer(text):
        (passages if depth else public).append(text[position : tag.start()])
        depth, position = max(depth - 1, 0) if tag[1] else depth + 1, tag.end()
    (passages if depth else public).append(text[position:])
    return "".join(public), passages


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
