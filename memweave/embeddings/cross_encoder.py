"""Cross-encoders, which read a query and a passage together."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from memweave.config import DEFAULT_RERANKER
from memweave.embeddings.base import LazyModel
from memweave.embeddings.download import Downloads, HubModel, model_folder
from memweave.embeddings.onnx import open_built, run, run_each
from memweave.embeddings.sentence_transformers import load_with_extra
from memweave.embeddings.tokenizer import Tokenizer

MS_MARCO = HubModel(
    DEFAULT_RERANKER,
    "233902d25c440f23af6f7d6e94d2946bac0bee0a",
    ("config.json", "tokenizer.json", "model.safetensors"),
    90,
)

_QUERY_TOKENS = 128
_PAIR_TOKENS = 512

Scorer = Callable[[str, Sequence[str]], list[float]]


class Reranker(LazyModel[Scorer]):
    def __init__(self, name: str, downloads: Downloads) -> None:
        super().__init__(name)
        self.english_only = "ms-marco" in name
        self._downloads = downloads

    def logits(self, query: str, passages: Sequence[str]) -> list[float]:
        """Score each passage; above 0 means that it answers the query. This blocks."""
        return self.loaded()(query, passages) if passages else []

    def _load(self) -> Scorer:
        if self.name != DEFAULT_RERANKER:
            model = load_with_extra("CrossEncoder", self.name, self._downloads)
            return lambda query, passages: model.predict(
                [(query, passage) for passage in passages], activation_fn=lambda x: x, show_progress_bar=False
            ).tolist()
        folder = model_folder(MS_MARCO, self._downloads)
        session, tokenizer = open_built(folder, MS_MARCO.cache_name), Tokenizer(folder / "tokenizer.json")

        def score(query: str, passages: Sequence[str]) -> list[float]:
            first = [*tokenizer.start, *tokenizer.ids(query)[:_QUERY_TOKENS], *tokenizer.end]

            def logit(second: list[int]) -> float:
                return float(run(session, [first + second], [[0] * len(first) + [1] * len(second)])[0, 0])

            room = _PAIR_TOKENS - len(first) - 1
            return run_each(logit, [[*tokenizer.ids(passage)[:room], *tokenizer.end] for passage in passages])

        return score
