"""Notice when Ollama has cut a prompt.

Ollama drops what does not fit its context and answers as usual. Its OpenAI-compatible API can neither set
that size nor report it, so the size comes from its own list of running models.
"""

from __future__ import annotations

import logging
from typing import Any

from memweave.exceptions import BadReplyError
from memweave.text.size import estimate_tokens

log = logging.getLogger(__name__)

FINGERPRINT = "fp_ollama"

_SMALLEST_DEFAULT = 2048
_KEPT_TOKENS = 8  # a cut leaves the context, or half of it, full to within this
_ADVICE = "start Ollama with a larger OLLAMA_CONTEXT_LENGTH, or raise num_ctx in the model's Modelfile"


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
