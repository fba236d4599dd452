"""Cut a message down to what its speaker said and wants kept, without secrets or private passages."""

from __future__ import annotations

import hashlib
import itertools
import re
from collections.abc import Iterable, Iterator

from memweave.config import MemoryConfig
from memweave.core.validation import MAX_TURN_CHARS
from memweave.exceptions import SecretError
from memweave.text.display import storable, uncoloured
from memweave.text.redaction import SecretFilter
from memweave.text.tokenizer import UNSPACED, WORD_MARKS, Word, fold, is_function_word, normalize
from memweave.text.utterances import is_plan

MASK = "[private]"

# A number keeps its separators, since an answer may write 91000 as 91,000.
_TOKEN = re.compile(rf"[{UNSPACED}]|\d+(?:[,.]\d+)*(?!\w)|(?:[^\W{UNSPACED}_]|[{WORD_MARKS}])+")
_ONE_CHARACTER = re.compile(f"[{UNSPACED}]")
_MOST_KEPT = 20_000  # digests; a pasted file must not make each later hook slow
# Words that any talk has. Alone they give nothing away, so they are hidden only as part of a phrase.
_COMMON = """
add already always ask back bad big branch bug build call change check code come commit day done error file
files find first fix get give go going good got help home just keep know last let like line look made make
mean name need new next note now number old one only open part people put read really right run said same
say see set show start still sure take tell test tests thing think time today try two use used user using
value want way week well work works write year yes
biết cần dùng đi đây làm lên mới nói năm ngày người phải thấy việc xem
"""
_COMMON_WORDS = frozenset(_COMMON.split())

_PRIVATE = re.compile(r"<\s*(/?)\s*private(?:\s[^<>]{0,200})?>", re.IGNORECASE)
# The tags in which agents add their own text to a message. Our block opens with a line of its own.
_INJECTED = re.compile(
    r"<(system[-_]reminder|command-(?:name|message|args)|local-command-\w+|ide_\w+|session-start-hook"
    r"|user-prompt-submit-hook|bash-(?:input|stdout|stderr)|task-notification|hook_context|session_context"
    r"|state_snapshot|environment_context|user_instructions|turn_aborted|hook_prompt|think(?:ing)?"
    r"|(?:teammate|cross-session)-message|persisted-output|system[-_]notification|scheduled[-_]task"
    r"|memory-reminder|memory(?=>[ \t]*(?:\r?\n|Stored notes)))(?:\s[^<>]{0,500})?>"
)
_QUERY = re.compile(r"<user_query>(.*)</user_query>", re.DOTALL)  # Cursor
_REQUEST = "## My request for Codex:"
_ATTACHMENTS = "--- Content from referenced files ---"  # Gemini
_COMMAND = re.compile(r"<command-name>([^<]{1,200})</command-name>.{0,500}?<command-args>", re.DOTALL)
_NOT_SAID = re.compile(
    r"\[Request interrupted by user[^\]\n]*\]|\A\s*/[\w:-]+\s*\Z"
    r"|\A\s*(?:# AGENTS\.md instructions|Operation stopped by hook|\[SYSTEM NOTIFICATION|\w+ hook feedback:"
    r"|Another Claude session sent a message|This session is being continued from a previous).*",
    re.DOTALL,
)

_FENCED = re.compile(r"^```[^\n`]*\n(.*?)(?:^```[ \t]*$|\Z)", re.DOTALL | re.MULTILINE)
_LONGEST_CODE = 500  # characters; longer code is a file's contents, which the repository holds anyway
_PLAN_TURNS = 25  # a plan may be this many times as long as another turn
_SECRET_REACH = 8000  # characters past the limit that are checked, so that a cut never leaves half a key


class PrivateWords:
    """It holds digests and not the words, since hooks keep it on disk between two events."""

    def __init__(self, salt: str = "", digests: Iterable[str] = ()) -> None:
        self._salt, self._digests = salt, dict.fromkeys(digests)

    @property
    def digests(self) -> list[str]:
        return list(self._digests)[-_MOST_KEPT:]

    def note(self, passages: Iterable[str], public: str) -> None:
        """`public` is the rest of their message, whose words are no secret."""
        if hidden := [key for passage in passages for _, _, key in _keys(passage)]:
            said = {key for _, _, key in _keys(public)}
            self._digests |= dict.fromkeys(self._digest(key) for key in hidden if key not in said)

    def masked(self, text: str) -> str:
        if not self._digests:
            return text
        pieces: list[str] = []
        position = 0
        for start, end in sorted((a, b) for a, b, key in _keys(text) if self._digest(key) in self._digests):
            if not pieces or text[position:start].strip():
                pieces += [text[position:start], MASK]
            position = max(position, end)
        return "".join([*pieces, text[position:]])

    def _digest(self, key: str) -> str:
        return hashlib.blake2b(f"{self._salt}\n{key}".encode(errors="replace"), digest_size=6).hexdigest()


def _keys(text: str) -> Iterator[tuple[int, int, str]]:
    """Each rare word, and each pair of neighbours that is more than grammar, with its start and end."""
    tokens = [(found, re.sub("[,.]", "", fold(normalize(found[0])))) for found in _TOKEN.finditer(text)]
    for found, key in tokens:
        is_short = len(key) < (3 if key.isdigit() else 2) or _ONE_CHARACTER.fullmatch(found[0])
        if not (is_short or _is_grammar(found[0]) or normalize(found[0]).lower() in _COMMON_WORDS):
            yield *found.span(), key
    for (one, first), (other, second) in itertools.pairwise(tokens):
        if not (_is_grammar(one[0]) and _is_grammar(other[0])):
            yield one.start(), other.end(), f"{first} {second}"


def _is_grammar(written: str) -> bool:
    return is_function_word(Word(normalize(written), ""))


def own_words(text: str, private: PrivateWords | None = None, *, is_answer: bool = False) -> str:
    """A message without private passages, recalled memories, attachments and what an agent has added.

    `private` follows a conversation: it takes note of each passage, and masks its words in later answers.
    """
    public, passages = _split_private(uncoloured(text))
    text = _without_injected(public if is_answer else _as_typed(public))
    if private:
        private.note(passages, "" if is_answer else text)
        text = private.masked(text) if is_answer else text
    if "</user_query>" in text and (query := _QUERY.search(text)):
        text = query[1]
    text = text.rpartition(_REQUEST)[2].partition(_ATTACHMENTS)[0]
    return storable(_NOT_SAID.sub("", text)).replace("\r\n", "\n").strip()


def _as_typed(text: str) -> str:
    """Claude Code logs a slash command and its arguments in tags."""
    command = _COMMAND.search(text) if text.lstrip().startswith("<command-") else None
    return f"{command[1]} {text[command.end() :].partition('</command-args>')[0]}" if command else text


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


def keepable(text: str, config: MemoryConfig) -> str:
    """A turn's text as it is stored: without long code, redacted and within `capture.max_chars`.

    A plan may be far longer, since later sessions go back to it. The result is empty if the text holds a
    secret and the settings refuse those.
    """

    def shortened(code: re.Match[str]) -> str:
        return code[0] if len(code[1]) <= _LONGEST_CODE else "[code left out]"

    most = config.capture.max_chars
    if is_plan(text):
        most = min(_PLAN_TURNS * most, MAX_TURN_CHARS)
    else:
        text = _FENCED.sub(shortened, text)
    try:
        text = SecretFilter(config.secrets).clean(text[: most + _SECRET_REACH])
    except SecretError:
        return ""
    return text.strip() if len(text) <= most else f"{text[: most - 1].rstrip()}…"
