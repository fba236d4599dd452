"""Embeddings from OpenAI or any server that speaks its API."""

from __future__ import annotations

import re
import threading
import weakref
from collections.abc import Hashable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from memweave.config import EmbeddingConfig
from memweave.embeddings.base import BuiltinProvider
from memweave.exceptions import EmbeddingError, ModelUnavailableError
from memweave.llm.endpoint import Endpoint, unless_error
from memweave.text.splitter import batched

if TYPE_CHECKING:
    import openai

# OpenAI takes 2,048 inputs and 300,000 tokens a request. No token is shorter than a byte.
_MAX_INPUTS = 2048
_MAX_REQUEST_BYTES = 300_000
# llama.cpp and Ollama answer 500, not 400, to input that is too long.
_TOO_LONG = re.compile(r"too (large|long)|context (length|size)|exceeds", re.IGNORECASE)


class RemoteEmbeddings(BuiltinProvider["openai.OpenAI"]):
    def __init__(self, name: str, address: str, config: EmbeddingConfig) -> None:
        super().__init__(name)
        self._endpoint, self._config = Endpoint(name, address, config), config
        self._counting = threading.Lock()

    def embed(self, texts: Sequence[str], *, query: bool) -> list[Any]:
        return [vector for batch in self._batches(texts) for vector in self._request(batch)]

    def _version(self) -> Hashable:
        return self._endpoint.identity

    def _load(self) -> openai.OpenAI:
        if self._endpoint.lacks_key:
            raise ModelUnavailableError(self._endpoint.lacks_key)
        client = self._endpoint.client()
        weakref.finalize(self._slot, client.close)
        return client

    def _batches(self, texts: Sequence[str]) -> Iterator[list[str]]:
        most = min(self._config.batch_size, _MAX_INPUTS)
        return batched(texts, lambda text: len(text.encode()), _MAX_REQUEST_BYTES, most)

    def _request(self, texts: list[str]) -> list[Any]:
        client = self.loaded()
        import openai

        try:
            reply = client.embeddings.create(model=self.name, input=texts, encoding_format="float")
            data = unless_error(reply).data
            # Gemini leaves out an index of 0, and some servers give none at all.
            is_numbered = any(item.index for item in data)
            vectors = {(item.index or 0) if is_numbered else n: item.embedding for n, item in enumerate(data)}
        except (openai.OpenAIError, AttributeError, TypeError, ValueError) as error:
            status, said = getattr(error, "status_code", None), self._endpoint.failure(error, "embeddings")
            refused = status in (400, 413, 422) or (status == 500 and _TOO_LONG.search(said))
            raise (EmbeddingError if refused else ModelUnavailableError)(said) from None
        used = getattr(reply.usage, "total_tokens", None) or getattr(reply.usage, "prompt_tokens", None)
        with self._counting:
            self.tokens_used += used if isinstance(used, int) else 0
        if len(data) != len(texts) or vectors.keys() != set(range(len(texts))):
            raise EmbeddingError(
                f"{self._endpoint.host} did not return one vector for each of {len(texts)} texts"
            )
        return [vectors[number] for number in range(len(texts))]
