"""BERT with a one-number head, in NumPy.

The reranker's published weights run on this without PyTorch, which would add gigabytes to the install.
"""

from __future__ import annotations

import itertools
import json
import math
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file

Matrix = NDArray[np.float32]


class BertScorer:
    def __init__(self, folder: Path) -> None:
        config = json.loads((folder / "config.json").read_bytes())
        self.max_tokens: int = config["max_position_embeddings"]
        self._layers, self._heads = config["num_hidden_layers"], config["num_attention_heads"]
        self._epsilon = config["layer_norm_eps"]
        weights = load_file(folder / "model.safetensors")
        self._weights = {name.removeprefix("bert."): np.asarray(w, np.float32) for name, w in weights.items()}

    def logits(self, pairs: Sequence[tuple[list[int], list[int]]]) -> list[float]:
        """One number for each pair of token sequences. All lie end to end, so nothing is padded."""
        ids = [token for first, second in pairs for token in (*first, *second)]
        segments = [side for first, second in pairs for side in [0] * len(first) + [1] * len(second)]
        positions = [n for first, second in pairs for n in range(len(first) + len(second))]
        starts = [row for row, position in enumerate(positions) if position == 0]
        states = self._weights["embeddings.word_embeddings.weight"][ids]
        states += self._weights["embeddings.token_type_embeddings.weight"][segments]
        states += self._weights["embeddings.position_embeddings.weight"][positions]
        states = self._norm("embeddings", states)
        for number in range(self._layers):
            layer = f"encoder.layer.{number}"
            attended = self._attention(f"{layer}.attention.self", states, [*starts, len(ids)])
            if number == self._layers - 1:  # only each pair's first token is read from here on
                attended, states = attended[starts], states[starts]
            states = self._output(f"{layer}.attention.output", attended, states)
            inner = _gelu(self._linear(f"{layer}.intermediate.dense", states))
            states = self._output(f"{layer}.output", inner, states)
        return [
            float(row[0]) for row in self._linear("classifier", np.tanh(self._linear("pooler.dense", states)))
        ]

    def _attention(self, name: str, states: Matrix, bounds: list[int]) -> Matrix:
        query, key, value = (
            self._linear(f"{name}.{part}", states).reshape(len(states), self._heads, -1).swapaxes(0, 1)
            for part in ("query", "key", "value")
        )
        query /= math.sqrt(query.shape[2])
        attended = np.empty_like(states)
        for start, end in itertools.pairwise(bounds):
            scores = query[:, start:end] @ key[:, start:end].swapaxes(1, 2)
            scores = np.exp(scores - scores.max(axis=2, keepdims=True))
            mixed = scores @ value[:, start:end] / scores.sum(axis=2, keepdims=True)
            attended[start:end] = mixed.swapaxes(0, 1).reshape(end - start, -1)
        return attended

    def _output(self, name: str, inner: Matrix, residual: Matrix) -> Matrix:
        return self._norm(name, self._linear(f"{name}.dense", inner) + residual)

    def _linear(self, name: str, states: Matrix) -> Matrix:
        result = states @ self._weights[f"{name}.weight"].T
        result += self._weights[f"{name}.bias"]
        return result

    def _norm(self, name: str, states: Matrix) -> Matrix:
        states -= states.mean(axis=1, keepdims=True)
        states /= np.sqrt(np.square(states).mean(axis=1, keepdims=True) + self._epsilon)
        states *= self._weights[f"{name}.LayerNorm.weight"]
        states += self._weights[f"{name}.LayerNorm.bias"]
        return states


def _gelu(x: Matrix) -> Matrix:
    """By the usual tanh formula, since NumPy has no erf."""
    gate = np.square(x)
    gate *= 0.044715 * math.sqrt(2 / math.pi)
    gate += math.sqrt(2 / math.pi)
    gate *= x
    np.tanh(gate, out=gate)
    gate += 1
    gate *= x
    gate /= 2
    return gate
