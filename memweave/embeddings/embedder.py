"""Wrap any embedding provider: check its vectors, normalise them, and identify the model that made them."""

from __future__ import annotations

import asyncio
import functools
import hashlib
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from memweave.config import MemoryConfig
from memweave.core.concurrency import is_going, off_loop, on_loop
from memweave.core.names import DEFAULT_MODEL, MULTILINGUAL_MINILM_MODEL, choose_model
from memweave.core.protocols import EmbeddingProvider
from memweave.core.records import Scale, VectorSpace
from memweave.embeddings import base, calibration
from memweave.embeddings.base import BuiltinProvider
from memweave.embeddings.download import Downloads
from memweave.embeddings.onnx import MINILM_TOKENS, OnnxEmbeddings
from memweave.embeddings.openai import RemoteEmbeddings
from memweave.embeddings.sentence_transformers import SentenceTransformerEmbeddings
from memweave.exceptions import ConfigError, EmbeddingError, MemWeaveError, ModelUnavailableError
from memweave.text.language import readable_share
from memweave.text.redaction import redact

_PROBE = "The harbour lights came on before the last ferry left."  # its vector identifies a model
_SAME_MODEL_COSINE = 0.999  # servers do not repeat a vector exactly
_SAME_QUANTISED_COSINE = 0.98  # its rounding differs between processors, and from the original weights
_ONNX_BATCHES = 8  # times the batch size: ONNX groups texts by length, and needs many to fill each group
_SHORTEST_HALF = 16
_LOCAL = ("onnx", "sentence-transformers")  # any other provider may send text away
_E5 = re.compile(r"(^|[/-])e5-(small|base|large)(?!-instruct)")


class Embedder:
    def __init__(self, provider: EmbeddingProvider, kind: str, name: str, config: MemoryConfig) -> None:
        self.provider, self.kind, self.name = provider, kind, name
        self._is_quantised = name in (DEFAULT_MODEL, MULTILINGUAL_MINILM_MODEL)
        settings = config.embedding
        self.batch_size = settings.batch_size * (_ONNX_BATCHES if kind == "onnx" else 1)
        self.batches_at_once = 2 if kind == "onnx" else 1  # the cores then work on while one is stored
        query, document = ("query: ", "passage: ") if _E5.search(settings.model) else ("", "")
        self._query_prefix = query if settings.query_prefix is None else settings.query_prefix
        self._document_prefix = document if settings.document_prefix is None else settings.document_prefix
        if settings.document_prefix is not None:
            self.name += f" with the prefix {settings.document_prefix!r}"
        self._builtin: BuiltinProvider[Any] | None = (
            provider if isinstance(provider, BuiltinProvider) else None
        )
        self._probe: bytes | None = None
        self._scales: dict[str, Scale] = {}
        self._tokens_reported = 0

    @property
    def max_tokens(self) -> int | None:
        """The model's input limit.

        It must be known without loading it, as keyword search uses the same chunks.
        """
        return MINILM_TOKENS if self.kind in _LOCAL else None

    async def identify(self, known: Sequence[VectorSpace]) -> VectorSpace:
        """The space that this model's vectors belong to: one of `known`, or a new one."""
        probe = self._probe = self._probe or await self._probed()
        least = _SAME_QUANTISED_COSINE if self._is_quantised else _SAME_MODEL_COSINE
        for space in known:
            alike = space.probe == probe or base.cosine(space.probe, probe) > least
            if space.name == self.name and alike:
                return space
        key = hashlib.blake2b(self.name.encode() + probe, digest_size=6).hexdigest()
        return VectorSpace(key, self.name, probe)

    async def _probed(self) -> bytes:
        """A model that is loaded here cannot change, so it is asked once for all workspaces."""
        probes = self._builtin.probes if self._builtin and self.kind in _LOCAL else {}
        if self._query_prefix not in probes:
            probes[self._query_prefix] = await self.query(_PROBE)
        return probes[self._query_prefix]

    async def scale(self, space: VectorSpace) -> Scale:
        """It is measured once on each machine."""
        key = hashlib.sha256(ascii([space.key, self._query_prefix]).encode()).hexdigest()[:16]
        if not (scale := self._scales.get(key) or await off_loop(lambda: calibration.cached(key))):
            scale = calibration.measure(
                await self._all(calibration.QUESTIONS, query=True),
                await self._all(calibration.NOTES, query=False),
                await self._all(calibration.REQUESTS, query=True),
            )
            await off_loop(functools.partial(calibration.cache, key, scale))
        return self._scales.setdefault(key, scale)

    async def query(self, text: str) -> bytes:
        try:
            return (await self._embed([self._query_prefix + text], query=True))[0]
        except ModelUnavailableError:
            raise
        except EmbeddingError:
            if self._probe is None or len(text) < 2 * _SHORTEST_HALF:
                raise
            return await self.query(text[: len(text) // 2])

    async def documents(self, texts: Sequence[str]) -> list[bytes | EmbeddingError]:
        """Return a vector, or the model's error, for each text. Raises if the model itself is unavailable."""
        return await self._each(texts, query=False)

    def load(self) -> None:
        """Download and load a built-in model now. This blocks."""
        if self._builtin:
            self._builtin.loaded()

    @property
    def reads_only_english(self) -> bool:
        """Ask once the model is loaded."""
        return bool(self._builtin and self._builtin.reads_only_english())

    def readable_share(self, text: str) -> float:
        """The share of `text` that a model which `reads_only_english` can read."""
        assert self._builtin
        return readable_share(text, self._builtin.in_vocabulary)

    def take_tokens_used(self) -> int:
        """The tokens that a server has counted since the last call of this."""
        total = self._builtin.tokens_used if self._builtin else 0
        new, self._tokens_reported = total - self._tokens_reported, total
        return new

    def close(self) -> None:
        if self._builtin:
            self._builtin.close()

    async def _all(self, texts: Sequence[str], *, query: bool) -> list[bytes]:
        vectors: list[bytes] = []
        while batch := texts[len(vectors) : len(vectors) + self.batch_size]:
            for answer in await self._each(batch, query=query):
                if isinstance(answer, EmbeddingError):
                    raise answer
                vectors.append(answer)
        return vectors

    async def _each(self, texts: Sequence[str], *, query: bool) -> list[bytes | EmbeddingError]:
        prefix = self._query_prefix if query else self._document_prefix
        try:
            return list(await self._embed([prefix + text for text in texts], query=query))
        except ModelUnavailableError:
            raise
        except EmbeddingError as error:
            await self._embed([_PROBE], query=False)
            return await self._in_halves(texts, error, query)

    async def _in_halves(
        self, texts: Sequence[str], error: EmbeddingError, query: bool
    ) -> list[bytes | EmbeddingError]:
        """Split a refused batch or text in two and retry, because servers do not publish their limits."""
        if len(texts) > 1:
            half = len(texts) // 2
            self.batch_size = min(self.batch_size, max(half, 8))
            return [
                *await self._each(texts[:half], query=query),
                *await self._each(texts[half:], query=query),
            ]
        text, half = texts[0], len(texts[0]) // 2
        if half < _SHORTEST_HALF:
            return [error]
        cut = max(text.rfind(" ", 0, half + 1), half * 3 // 4)
        parts = [*await self._each([text[:cut]], query=query), *await self._each([text[cut:]], query=query)]
        embedded = [part for part in parts if isinstance(part, bytes)]
        return [base.mean(embedded) if embedded else error]

    async def _embed(self, texts: list[str], *, query: bool) -> list[bytes]:
        # Waiting for a server must not hold a thread or a cancelled call.
        if self.kind not in _LOCAL and is_going():
            return await on_loop(lambda: self._embed(texts, query=query))
        if self.kind not in _LOCAL:
            texts = await asyncio.to_thread(lambda: [redact(text)[0] for text in texts])
        builtin, size = self._builtin, len(self._probe) if self._probe else None

        def packed(raw: Any) -> list[bytes]:
            return base.pack(raw, len(texts), size, self.name)

        try:
            if builtin:
                return await off_loop(lambda: packed(builtin.embed(texts, query=query)))
            if query:
                raw = [await self.provider.embed_query(text) for text in texts]
            else:
                raw = await self.provider.embed_batch(texts)
        except MemWeaveError:
            raise
        except Exception as error:  # a user's provider may raise anything
            raise EmbeddingError(f"the model {self.name} failed ({type(error).__name__}: {error})") from error
        return await asyncio.to_thread(packed, raw)


def make_embedder(config: MemoryConfig, own: EmbeddingProvider | None) -> Embedder | None:
    """Build the embedder that the settings name, or return None if search uses keywords alone."""
    if own is not None:
        if not all(callable(getattr(own, method, None)) for method in ("embed_query", "embed_batch")):
            raise ConfigError("embedding_provider needs the async methods embed_query and embed_batch")
        return Embedder(own, "custom", type(own).__qualname__.rpartition("<locals>.")[2], config)
    choice = choose_model(config.embedding.model, config.embedding.api_base, Path(config.workspace_dir))
    provider: EmbeddingProvider
    if choice.provider == "none":
        return None
    if choice.address:
        provider = RemoteEmbeddings(choice.model, choice.address, config.embedding)
    elif choice.provider == "onnx":
        provider = OnnxEmbeddings(choice.model, choice.folder, Downloads.of(config))
    else:
        provider = SentenceTransformerEmbeddings(str(choice.folder or choice.model), Downloads.of(config))
    return Embedder(provider, choice.provider, choice.model, config)


def make_built_in(name: str, config: MemoryConfig) -> Embedder:
    return Embedder(OnnxEmbeddings(name, None, Downloads.of(config)), "onnx", name, config)
