"""A language model on OpenAI or any server that speaks its API."""

from __future__ import annotations

import asyncio
import json
import threading
from typing import Any

from memweave.config import LanguageModelConfig
from memweave.core.naming import is_ollama, served
from memweave.exceptions import BadReplyError, LanguageModelError
from memweave.providers import ollama
from memweave.providers.endpoint import Endpoint, unless_error
from memweave.types import ModelReply

# Ways to ask for JSON of a given shape, best first. The first that the server accepts is kept.
_WAYS = ("tool", "json_schema", "json_object", "prompt")
_ABOUT_SHAPE = ("tool", "function", "jinja", "response_format", "json", "schema", "grammar")
# These refuse one prompt, so the next may still work.
_ABOUT_PROMPT = (
    "context length",
    "context size",
    "context window",
    "too long",
    "token count",
    "content_filter",
)


class ChatModel:
    def __init__(self, config: LanguageModelConfig, temperature: float = 0.0) -> None:
        self._name, address = served(config.model or "", config.api_base, "llm")
        self._endpoint = Endpoint(self._name, address, config)
        self._options: dict[str, Any] = {"temperature": temperature, "max_tokens": config.max_tokens}
        self._is_ollama, self._context = is_ollama(config.model or ""), ollama.ContextCheck(self._name)
        self._max_tokens = config.max_tokens
        self._way = 0
        self._client: Any = None
        self._opening = threading.Lock()

    async def complete(
        self, messages: list[dict[str, str]], *, tool: dict[str, Any] | None = None
    ) -> ModelReply:
        return await asyncio.to_thread(self._complete, messages, tool)

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _complete(self, messages: list[dict[str, str]], tool: dict[str, Any] | None) -> ModelReply:
        if self._endpoint.lacks_key:
            raise LanguageModelError(self._endpoint.lacks_key)
        with self._opening:
            self._client = self._client or self._endpoint.client()
        import openai

        spent = 0
        while True:
            way, options = self._way, self._options
            try:
                shape = _shape(_WAYS[way], tool) if tool else {}
                completions = self._client.chat.completions
                completion = completions.create(model=self._name, messages=messages, **options, **shape)
                reply = _read(unless_error(completion))
            except (openai.OpenAIError, AttributeError, LookupError, TypeError, ValueError) as error:
                said = self._endpoint.failure(error, "a chat completion")
                if getattr(error, "status_code", None) not in (400, 404, 422, 500, 501):
                    raise LanguageModelError(said) from None
                self._adapt(said, getattr(error, "body", None), way if tool else None, options)
                continue
            spent += reply.tokens_used
            if self._is_ollama or getattr(completion, "system_fingerprint", None) == ollama.FINGERPRINT:
                prompt = " ".join([*(message["content"] for message in messages), json.dumps(shape)])
                self._context.after(self._client, prompt, completion.usage)
            choice = completion.choices[0]
            self._check_allowed(choice)
            if tool and way == 0 and _ignores(reply, tool):
                self._way = 1
            elif choice.finish_reason == "length" and not (tool and _starts_with_json(reply.text)):
                raise BadReplyError(
                    f"the answer of {self._name} was cut off (finish_reason length); raise max_tokens, "
                    f"which is {self._max_tokens}, or the server's context size"
                )
            else:
                return ModelReply(reply.text, reply.tool_arguments, spent)

    def _check_allowed(self, choice: Any) -> None:
        if str(choice.finish_reason).startswith("content_filter"):  # Gemini adds its category
            raise BadReplyError(
                f"{self._endpoint.host} withheld the answer of {self._name} "
                f"(finish_reason {choice.finish_reason})"
            )
        if refusal := getattr(choice.message, "refusal", None):
            raise BadReplyError(f"the model {self._name} refused: {self._endpoint.reason(refusal)}")

    def _adapt(self, said: str, body: Any, way: int | None, options: dict[str, Any]) -> None:
        """Drop or rename the option that the server's error names, or raise if it names none."""
        reason = self._endpoint.reason(body).lower()
        if any(words in reason for words in _ABOUT_PROMPT):
            raise BadReplyError(said) from None
        if "max_completion_tokens" in reason and "max_tokens" in options:  # as reasoning models ask
            self._options = {
                ("max_completion_tokens" if key == "max_tokens" else key): v for key, v in options.items()
            }
        elif "temperature" in reason and "temperature" in options:
            self._options = {key: value for key, value in options.items() if key != "temperature"}
        elif way is not None and way + 1 < len(_WAYS) and any(word in reason for word in _ABOUT_SHAPE):
            self._way = max(self._way, way + 1)
        else:
            raise LanguageModelError(said) from None


def _ignores(reply: ModelReply, tool: dict[str, Any]) -> bool:
    """Detect a server that accepts a tool definition but does not make the model call it."""
    return reply.tool_arguments is None and f'"{tool["parameters"]["required"][0]}"' not in reply.text


def _starts_with_json(text: str) -> bool:
    """A small model may give its whole answer, and then ramble until it is cut off."""
    try:
        return isinstance(json.JSONDecoder(strict=False).raw_decode(text.lstrip())[0], dict)
    except (ValueError, RecursionError):
        return False


def _shape(way: str, tool: dict[str, Any]) -> dict[str, Any]:
    if way == "tool":
        return {"tools": [{"type": "function", "function": tool}], "tool_choice": "required"}
    if way == "json_schema":
        return {"response_format": {"type": way, way: {"name": tool["name"], "schema": tool["parameters"]}}}
    return {"response_format": {"type": way}} if way == "json_object" else {}


def _read(completion: Any) -> ModelReply:
    message, used = completion.choices[0].message, getattr(completion.usage, "total_tokens", 0)
    calls = [call.function.arguments for call in getattr(message, "tool_calls", None) or ()]
    # One call to a line. Some servers send the arguments parsed.
    arguments = "\n".join(call if isinstance(call, str) else json.dumps(call) for call in calls if call)
    content = getattr(message, "content", None) or ""  # a filtered choice may have no message
    if isinstance(content, list):  # Mistral's reasoning models answer in parts
        content = "".join(part["text"] for part in content if part["type"] == "text")
    return ModelReply(str(content), arguments or None, used if isinstance(used, int) else 0)
