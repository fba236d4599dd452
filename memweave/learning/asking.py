"""Asking the language model, and reading what it says."""

from __future__ import annotations

import json
import re
from typing import Any

from memweave.core.protocols import LanguageModel
from memweave.exceptions import BadReplyError, LanguageModelError, MemWeaveError
from memweave.text.redaction import redact
from memweave.types import ModelReply

_FENCED = re.compile(r"```(?:json)?\s*(?=[\[{])", re.IGNORECASE)


class Asker:
    """Counts the tokens of all that it asks."""

    def __init__(self, model: LanguageModel) -> None:
        self._model = model
        self.tokens_used = 0

    async def text(self, instructions: str, material: Any) -> str:
        return without_thinking((await self._ask(instructions, material, None)).text).strip()

    async def values(self, instructions: str, material: Any, tool: dict[str, Any]) -> dict[str, Any]:
        reply = await self._ask(instructions, material, tool)
        return read_object(reply.tool_arguments or reply.text)

    async def _ask(self, instructions: str, material: Any, tool: dict[str, Any] | None) -> ModelReply:
        # As JSON, so that no text in it can pose as a part of the prompt. Typed notes may hold secrets.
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
    """Some servers leave out the opening tag; an answer that was cut off has no closing one."""
    return text if text.lstrip().startswith("{") else text.rpartition("</think>")[2].partition("<think>")[0]


def read_object(said: str) -> dict[str, Any]:
    """The first JSON object. One inside an object that was cut off is not taken for the whole."""
    text = without_thinking(said)
    fence = None if text.lstrip().startswith("{") else _FENCED.search(text)
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, fence.end() if fence else text.index("{"))
    except (ValueError, RecursionError):
        value = None
    if not isinstance(value, dict):
        raise BadReplyError(
            f"the model's answer is not a whole JSON object: {' '.join(said.split())[:120]!r}"
        )
    # A server with no tool parser passes on the call as the model wrote it.
    wrapped = value.get("arguments") or value.get("parameters") if "name" in value else None
    return wrapped if isinstance(wrapped, dict) else value


def _redacted(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_redacted, value))
    return redact(value)[0] if isinstance(value, str) else value
