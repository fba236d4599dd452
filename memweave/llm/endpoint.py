"""The client for an OpenAI-compatible server, and error messages that never hold the API key."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING, Any
from urllib.parse import parse_qsl, urlsplit

from memweave.config import EmbeddingConfig, LanguageModelConfig
from memweave.core.names import OPENAI_ADDRESS, is_ollama
from memweave.exceptions import ConfigError

if TYPE_CHECKING:
    import openai


class ErrorInReply(ValueError):
    """A reply that has the status 200 and an error for its body, as gateways such as OpenRouter send."""


def unless_error(reply: Any) -> Any:
    if error := getattr(reply, "error", None):
        raise ErrorInReply(error)
    return reply


class Endpoint:
    def __init__(self, model: str, address: str, config: EmbeddingConfig | LanguageModelConfig) -> None:
        self._model, self._address, self._config = model, address, config
        # Never send OpenAI's key to Ollama, which needs none.
        inherited = None if is_ollama(config.model or "") else os.environ.get("OPENAI_API_KEY")
        self._key = config.api_key or inherited
        try:
            self._parts = urlsplit(address)
        except ValueError as error:
            raise ConfigError(f"the address of the model {model} is not a URL ({error})") from None
        self.host = self._parts.netloc.rpartition("@")[2]

    @property
    def lacks_key(self) -> str | None:
        needed = not self._key and self._address == OPENAI_ADDRESS
        return f"the model {self._model} needs a key: set OPENAI_API_KEY" if needed else None

    @property
    def identity(self) -> tuple[object, ...]:
        """Equal for endpoints that can share a client. A forked child cannot share its parent's sockets."""
        return self._address, self._key, self._config.timeout, self._config.max_retries, os.getpid()

    def client(self) -> openai.OpenAI:
        """Create the client. It retries time-outs, 429 and 5xx, and waits as long as Retry-After asks."""
        import openai

        # The client adds the operation to the end of its address, even after a query. Azure's portal shows
        # addresses that have both.
        path = self._parts.path.rstrip("/").removesuffix("/embeddings").removesuffix("/chat/completions")
        query = dict(parse_qsl(self._parts.query))
        is_azure = "api-version" in query and not path.endswith("/v1")
        options: dict[str, Any] = {
            "base_url": f"{self._parts.scheme}://{self._parts.netloc}{path or '/openai' * is_azure}",
            "default_query": query,
            "api_key": self._key or "none",
            "timeout": self._config.timeout,
            "max_retries": self._config.max_retries,
        }
        if is_azure:  # it takes the key in another header, and the model's name in the path
            return openai.AzureOpenAI(api_version=query["api-version"], **options)
        return openai.OpenAI(**options)

    def reason(self, body: Any) -> str:
        """Return what the body of an error says. Gemini wraps it in an array, and Ollama's is a text."""
        if isinstance(body, list):
            return "; ".join(map(self.reason, body))
        if isinstance(body, dict) and body.get("error"):
            return self.reason(body["error"])
        if isinstance(body, dict) and body.get("message"):
            labels = [body[key] for key in ("code", "param") if body.get(key) and isinstance(body[key], str)]
            body = f"{body['message']} ({', '.join(labels)})" if labels else body["message"]
        said = str(body or "no reason given")
        return " ".join((said.replace(self._key, "[key]") if self._key else said).split())[:300]

    def failure(self, error: Exception, expected: str) -> str:
        import openai

        if isinstance(error, openai.APIStatusError):
            said = self.reason(error.body)
            return f"{self.host} answered {error.status_code} for the model {self._model}: {said}"
        if isinstance(error, ErrorInReply):
            return f"{self.host} failed to run the model {self._model}: {self.reason(error.args[0])}"
        if isinstance(error, openai.APITimeoutError):
            return f"{self.host} did not answer in {self._config.timeout:g} s"
        if isinstance(error, openai.APIConnectionError):
            return f"cannot reach {self.host} ({error.__cause__ or error})"
        return f"{self.host} did not answer with {expected}; check api_base"
