"""Send requests to the language model, and parse its answers."""

from __future__ import annotations

import json
import re
from typing import Any

from memweave.core.protocols import LanguageModel
from memweave.exceptions import BadReplyError, LanguageModelError, MemWeaveError
from memweave.text.redaction import redact
from memweave.types import ModelReply

_FENCED = re.compile(r"```(?:json)?\s*(?=[\[{])", re.IGNORECASE)
# What stands between two tool calls: in a reply's arguments, and in the text of a server with no tool parser.
_NEXT_ARGUMENTS = re.compile(r"\s*(?=\{)")
_NEXT_CALL = re.compile(r"\s*</tool_call>\s*<tool_call>\s*")


class Asker:
    """Asks one model, and counts the tokens used."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self.tokens_used = 0

    async def text(self, instructions: str, material: Any) -> str:
        return without_thinking((await self._ask(instructions, material, None)).text).strip()

    async def values(self, instructions: str, material: Any, tool: dict[str, Any]) -> dict[str, Any]:
        reply = await self._ask(instructions, material, tool)
        if reply.tool_arguments:
            return read_object(reply.tool_arguments, _NEXT_ARGUMENTS)
        return read_object(reply.text)

    async def _ask(self, instructions: str, material: Any, tool: dict[str, Any] | None) -> ModelReply:
        # JSON keeps notes from posing as instructions. They are redacted, since typed ones may hold secrets.
        data = json.dumps(_redacted(material), ensure_ascii=False, default=str)
        messages = [{"role": "system", "content": instructions}, {"role": "user", "content": data}]
        try:
            reply = await self._model.complete(messages, tool=tool)
        except MemWeaveError:
            raise
        except Exception as error:  # a user's model may raise anything
            raise LanguageModelError(
                f"the language model failed ({type(error).__name__}: {error})"
            ) from error
        reply = ModelReply(reply) if isinstance(reply, str) else reply
        if not isinstance(reply, ModelReply):
            raise LanguageModelError("the language model's complete() must return a text or a ModelReply")
        self.tokens_used += reply.tokens_used
        return reply


def without_thinking(text: str) -> str:
    """Remove a reasoning model's <think> block, even if its opening or closing tag is missing."""
    return text if text.lstrip().startswith("{") else text.rpartition("</think>")[2].partition("<think>")[0]


def read_object(said: str, separator: re.Pattern[str] = _NEXT_CALL) -> dict[str, Any]:
    """Parse the first JSON object in an answer, and merge into it those that follow after a `separator`."""
    text = without_thinking(said)
    fence = None if text.lstrip().startswith("{") else _FENCED.search(text)
    merged, end = _object_at(text, fence.end() if fence else max(text.find("{"), 0), said)
    while gap := separator.match(text, end):
        more, end = _object_at(text, gap.end(), said)
        for key, value in more.items():
            earlier = merged.setdefault(key, value)
            if isinstance(earlier, list) and isinstance(value, list):
                merged[key] = earlier + [item for item in value if item not in earlier]
            elif earlier != value:
                raise BadReplyError(f"the model made several tool calls that disagree on {key[:40]!r}")
    return merged


def _object_at(text: str, start: int, said: str) -> tuple[dict[str, Any], int]:
    """Parse one object, and return its end. If it is cut off, fail instead of taking an inner object."""
    try:
        value, end = json.JSONDecoder(strict=False).raw_decode(text, start)
    except (ValueError, RecursionError):
        value, end = None, start
    if not isinstance(value, dict):
        raise BadReplyError(
            f"the model's answer is not a whole JSON object: {' '.join(said.split())[:120]!r}"
        )
    # A server with no tool parser passes on the call as the model wrote it.
    wrapped = value.get("arguments") or value.get("parameters") if "name" in value else None
    return wrapped if isinstance(wrapped, dict) else value, end


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value)[0] if isinstance(value, str) else value
