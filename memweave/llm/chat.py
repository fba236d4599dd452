"""Ask a language model on an OpenAI-compatible server, and parse its answers."""

from __future__ import annotations

import asyncio
import json
import logging
import re
import threading
from typing import Any

from memweave.config import LanguageModelConfig
from memweave.core.names import is_ollama, served
from memweave.core.protocols import LanguageModel
from memweave.exceptions import BadReplyError, LanguageModelError, MemWeaveError
from memweave.llm.endpoint import Endpoint, unless_error
from memweave.text.redaction import redact
from memweave.text.splitter import estimate_tokens
from memweave.types import ModelReply

log = logging.getLogger(__name__)

FINGERPRINT = "fp_ollama"

_SMALLEST_DEFAULT = 2048
_KEPT_TOKENS = 8  # a cut leaves the context, or half of it, full to within this
_ADVICE = "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise num_ctx in the model's Modelfile"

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

_FENCED = re.compile(r"```(?:json)?\s*(?=[\[{])", re.IGNORECASE)
# What stands between two tool calls: in a reply's arguments, and in the text of a server with no tool parser.
_NEXT_ARGUMENTS = re.compile(r"\s*(?=\{)")
_NEXT_CALL = re.compile(r"\s*</tool_call>\s*<tool_call>\s*")


class ContextCheck:
    def __init__(self, model: str) -> None:
        self._model = model
        self._warned = False

    def after(self, client: Any, prompt: str, usage: Any) -> None:
        """Raise `BadReplyError` if the model did not see all of `prompt`. `usage` is from its reply."""
        sent, size = estimate_tokens(prompt), self._context_size(client)
        read, total = (getattr(usage, name, None) or 0 for name in ("prompt_tokens", "total_tokens"))
        if size:
            is_halved = sent > size * 3 // 4 and abs(read - size // 2) <= _KEPT_TOKENS
            if total >= size - _KEPT_TOKENS or is_halved:
                raise BadReplyError(
                    f"the prompt and its answer do not fit the {size:,} tokens of context that Ollama "
                    f"gives {self._model}; {_ADVICE}"
                )
        elif sent > _SMALLEST_DEFAULT and not self._warned:
            self._warned = True
            log.warning(
                "Ollama does not report its context size, and may have cut a prompt of about %d tokens; %s",
                sent,
                _ADVICE,
            )

    def _context_size(self, client: Any) -> int | None:
        import openai

        address = str(client.base_url).rstrip("/").removesuffix("/v1") + "/api/ps"
        names = (self._model.lower(), f"{self._model.lower()}:latest")
        try:
            running = client.with_options(max_retries=0).get(address, cast_to=object)["models"]
            return next((int(m["context_length"]) for m in running if m["name"].lower() in names), None)
        except (openai.OpenAIError, LookupError, TypeError, ValueError):  # an old version, or a proxy
            return None


class ChatModel:
    def __init__(self, config: LanguageModelConfig, temperature: float = 0.0) -> None:
        self._name, address = served(config.model or "", config.api_base)
        self._endpoint = Endpoint(self._name, address, config)
        self._options: dict[str, Any] = {"temperature": temperature, "max_tokens": config.max_tokens}
        self._is_ollama, self._context = is_ollama(config.model or ""), ContextCheck(self._name)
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
            if self._is_ollama or getattr(completion, "system_fingerprint", None) == FINGERPRINT:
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


class LlmClient:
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
