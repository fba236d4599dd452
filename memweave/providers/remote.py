"""Embeddings from OpenAI or any server that speaks its API."""

from __future__ import annotations

import os
import re
import threading
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from memweave.config import EmbeddingConfig
from memweave.exceptions import EmbeddingError, ModelUnavailableError
from memweave.providers.base import BuiltinProvider
from memweave.providers.naming import OPENAI_ADDRESS

if TYPE_CHECKING:
    import openai

# OpenAI takes 2,048 inputs and 300,000 tokens a request. No token is shorter than a byte.
_MAX_INPUTS = 2048
_MAX_REQUEST_BYTES = 300_000
# llama.cpp and Ollama answer 500, not 400, to input that is too long.
_TOO_LONG = re.compile(r"too (large|long)|context (length|size)|exceeds", re.IGNORECASE)


class RemoteEmbeddings(BuiltinProvider["openai.OpenAI"]):
    """The client retries time-outs, 429 and 5xx, and waits as long as Retry-After asks."""

    def __init__(self, name: str, address: str, config: EmbeddingConfig) -> None:
        super().__init__(name)
        self._address, self._config = address, config
        # Ollama needs no key, and OpenAI's is not its business.
        inherited = None if config.model.startswith("ollama/") else os.environ.get("OPENAI_API_KEY")
        self._key = config.api_key or inherited
        self._counting = threading.Lock()

    def embed(self, texts: Sequence[str], *, query: bool) -> list[Any]:
        return [vector for batch in self._batches(texts) for vector in self._request(batch)]

    def close(self) -> None:
        if self._loaded:
            self._loaded.close()
        super().close()

    def _load(self) -> openai.OpenAI:
        if not self._key and self._address == OPENAI_ADDRESS:
            raise ModelUnavailableError(f"the model {self.name} needs a key: set OPENAI_API_KEY")
        import openai

        return openai.OpenAI(
            base_url=self._address,
            api_key=self._key or "none",
            timeout=self._config.timeout,
            max_retries=self._config.max_retries,
        )

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        batch: list[str] = []
        size = 0
        for text in texts:
            length = len(text.encode())
            full = len(batch) >= min(self._config.batch_size, _MAX_INPUTS)
            if batch and (full or size + length > _MAX_REQUEST_BYTES):
                yield batch
                batch, size = [], 0
            batch.append(text)
            size += length
        if batch:
            yield batch

    def _request(self, texts: list[str]) -> list[Any]:
        client = self.loaded()
        import openai

        try:
            reply = client.embeddings.create(model=self.name, input=texts, encoding_format="float")
            items = sorted(reply.data, key=lambda item: item.index)
        except openai.APIStatusError as error:
            status, said = error.status_code, self._quote(error.message)
            refused = status in (400, 413, 422) or (status == 500 and _TOO_LONG.search(said))
            kind = EmbeddingError if refused else ModelUnavailableError
            raise kind(f"{self._host} answered {status} for the model {self.name}: {said}") from None
        except openai.APITimeoutError:
            raise ModelUnavailableError(
                f"{self._host} did not answer in {self._config.timeout:g} s"
            ) from None
        except openai.APIConnectionError as error:
            raise ModelUnavailableError(f"cannot reach {self._host} ({error.__cause__ or error})") from None
        except (openai.OpenAIError, AttributeError, TypeError, ValueError):
            raise ModelUnavailableError(
                f"{self._host} did not answer with embeddings; check api_base"
            ) from None
        used = getattr(reply.usage, "total_tokens", None) or getattr(reply.usage, "prompt_tokens", None)
        with self._counting:
            self.tokens_used += used if isinstance(used, int) else 0
        if [item.index for item in items] != list(range(len(texts))):
            raise EmbeddingError(f"{self._host} did not return one vector for each of {len(texts)} texts")
        return [item.embedding for item in items]

    @property
    def _host(self) -> str:
        return urlsplit(self._address).netloc.rpartition("@")[2]

    def _quote(self, message: str) -> str:
        return " ".join((message.replace(self._key, "[key]") if self._key else message).split())[:300]
