"""The client for an OpenAI-compatible server, and error messages that never hold the API key."""

from __future__ import annotations

import os
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from memweave.config import EmbeddingConfig, LanguageModelConfig
from memweave.core.naming import OPENAI_ADDRESS

if TYPE_CHECKING:
    import openai


class Endpoint:
    def __init__(self, model: str, address: str, config: EmbeddingConfig | LanguageModelConfig) -> None:
        self._model, self._address, self._config = model, address, config
        # Never send OpenAI's key to Ollama, which needs none.
        inherited = None if (config.model or "").startswith("ollama") else os.environ.get("OPENAI_API_KEY")
        self._key = config.api_key or inherited
        self.host = urlsplit(address).netloc.rpartition("@")[2]

    @property
    def lacks_key(self) -> str | None:
        needed = not self._key and self._address == OPENAI_ADDRESS
        return f"the model {self._model} needs a key: set OPENAI_API_KEY" if needed else None

    def client(self) -> openai.OpenAI:
        """Create the client. It retries time-outs, 429 and 5xx, and waits as long as Retry-After asks."""
        import openai

        limits = self._config
        return openai.OpenAI(
            base_url=self._address,
            api_key=self._key or "none",
            timeout=limits.timeout,
            max_retries=limits.max_retries,
        )

    def failure(self, error: Exception, expected: str) -> str:
        import openai

        if isinstance(error, openai.APIStatusError):
            said = " ".join(
                (error.message.replace(self._key, "[key]") if self._key else error.message).split()
            )
            return f"{self.host} answered {error.status_code} for the model {self._model}: {said[:300]}"
        if isinstance(error, openai.APITimeoutError):
            return f"{self.host} did not answer in {self._config.timeout:g} s"
        if isinstance(error, openai.APIConnectionError):
            return f"cannot reach {self.host} ({error.__cause__ or error})"
        return f"{self.host} did not answer with {expected}; check api_base"
