"""Build an 8-bit ONNX graph from a BERT's or a ModernBERT's published weights, so that none needs PyTorch.

Each token's activations get scales of their own. ONNX Runtime's own quantiser uses one scale for a whole
batch, which is less exact and makes a text's vector depend on the texts beside it.
"""

from __future__ import annotations

import json
from abc import ABC, abstractmethod
from pathlib import Path
from typing import IO, Any, ClassVar

import ml_dtypes  # noqa: F401 - it teaches NumPy the bfloat16 in which newer weights are published
import numpy as np
from onnx import TensorProto, helper, numpy_helper, save_model
from safetensors import safe_open

_OPERATORS = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
_OF_RUNTIME = {
    *("BiasGelu", "MatMulIntegerToFloat", "MultiHeadAttention", "QuickGelu"),
    *("RotaryEmbedding", "SkipLayerNormalization"),
}
_FILE_FORMAT = 8  # the oldest supported ONNX Runtime reads no newer one
_WEIGHT_LIMIT = 64  # beyond this, processors without VNNI overflow when they add two products
_MIXED = 64  # numbers over which a large one is spread
_PAGE = 1 << 16  # weights that start on a page are mapped, not read
_ROWS_AT_ONCE = 16_384
_MASKED = np.float32(-1e9)


def build_graph(source: Path, target: Path, max_tokens: int) -> None:
    """Write model.onnx and its weights. It gives tokens' vectors, a text's, or a classifier's logits."""
    config = json.loads((source / "config.json").read_bytes())
    architecture = _ModernBert if config["model_type"] == "modernbert" else _Bert
    with safe_open(source / "model.safetensors", "np") as weights, (target / "weights").open("wb") as data:
        graph = architecture(weights, data, config)
        result = graph.output(max_tokens)
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]) for name in graph.inputs
    ]
    output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
    whole = helper.make_graph(graph.nodes, "encoder", inputs, [output], graph.constants)
    save_model(
        helper.make_model(whole, opset_imports=_OPERATORS, ir_version=_FILE_FORMAT), target / "model.onnx"
    )


class _Graph(ABC):
    inputs: ClassVar[tuple[str, ...]]  # no mask: a batch's texts have one length

    def __init__(self, weights: Any, data: IO[bytes], config: dict[str, Any]) -> None:
        self._weights, self._data, self._config = weights, data, config
        self._names = {name.removeprefix("bert."): name for name in weights.keys()}  # noqa: SIM118
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._step, self._middle = self._constant(np.float32(1 / 127)), self._constant(np.uint8(128))

    @abstractmethod
    def output(self, max_tokens: int) -> str:
        """Add all nodes, and return the name of the last."""

    def _words(self, name: str) -> str:
        """The table of words is most of a multilingual model, so it is quantised a part at a time."""
        table, rows = self._weights.get_slice(self._names[name]), self._config["vocab_size"]
        parts = [
            _rounded(table[n : min(n + _ROWS_AT_ONCE, rows)], 127) for n in range(0, rows, _ROWS_AT_ONCE)
        ]
        whole, scales = (
            self._node("Gather", self._constant(np.vstack(c)), "input_ids") for c in zip(*parts, strict=True)
        )
        return self._node("Mul", self._node("Cast", whole, to=TensorProto.FLOAT), scales)

    def _quantised(self, states: str) -> tuple[str, str]:
        """Each token as bytes, and the factor that brings it back."""
        largest = self._node("ReduceMax", self._node("Abs", states), axes=[-1])
        return self._node(
            "QuantizeLinear", self._node("Div", states, largest), self._step, self._middle
        ), largest

    def _product(self, matrix: Any, states: str, factors: str) -> str:
        whole, scales = _rounded(matrix, _WEIGHT_LIMIT)
        weights, columns = self._constant(whole.T), self._constant(scales[:, 0])
        return self._node(
            "Mul",
            self._node("MatMulIntegerToFloat", states, weights, self._step, columns, self._middle),
            factors,
        )

    def _node(self, kind: str, *inputs: str, **attributes: Any) -> str:
        name, domain = f"n{len(self.nodes)}", "com.microsoft" if kind in _OF_RUNTIME else ""
        self.nodes.append(helper.make_node(kind, inputs, [name], domain=domain, **attributes))
        return name

    def _read(self, name: str) -> Any:
        return np.asarray(self._weights.get_tensor(self._names[name]), np.float32)

    def _own(self, name: str) -> str:
        return self._constant(self._read(name))

    def _constant(self, values: Any) -> str:
        name = f"c{len(self.constants)}"
        if values.nbytes < _PAGE:
            self.constants.append(numpy_helper.from_array(np.asarray(values), name))
            return name
        offset = self._data.seek(-(-self._data.tell() // _PAGE) * _PAGE)
        self._data.write(np.ascontiguousarray(values).data)
        kind = helper.np_dtype_to_tensor_dtype(values.dtype)
        tensor = TensorProto(name=name, data_type=kind, dims=values.shape, data_location=TensorProto.EXTERNAL)
        for key, value in (("location", "weights"), ("offset", offset), ("length", values.nbytes)):
            tensor.external_data.add(key=key, value=str(value))
        self.constants.append(tensor)
        return name


class _Bert(_Graph):
    inputs = ("input_ids", "token_type_ids", "position_ids")

    def output(self, max_tokens: int) -> str:
        tables = (self._own(f"embeddings.{kind}_embeddings.weight") for kind in ("token_type", "position"))
        places = self._node(
            "Add", *(self._node("Gather", *pair) for pair in zip(tables, self.inputs[1:], strict=True))
        )
        states = self._norm("embeddings", self._words("embeddings.word_embeddings.weight"), places)
        for layer in (f"encoder.layer.{number}" for number in range(self._config["num_hidden_layers"])):
            given = self._quantised(states)
            parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
            bias = self._constant(np.concatenate([self._read(f"{part}.bias") for part in parts]))
            products = [self._product(self._read(f"{part}.weight"), *given) for part in parts]
            attended = self._node(
                "MultiHeadAttention", *products, bias, num_heads=self._config["num_attention_heads"]
            )
            states = self._added(f"{layer}.attention.output", attended, states)
            inner = self._product(self._read(f"{layer}.intermediate.dense.weight"), *self._quantised(states))
            inner = self._node("BiasGelu", inner, self._own(f"{layer}.intermediate.dense.bias"))
            states = self._added(f"{layer}.output", inner, states)
        if "classifier.weight" not in self._names:
            return states
        first = self._node("Gather", states, self._constant(np.int64(0)), axis=1)
        return self._dense("classifier", self._node("Tanh", self._dense("pooler.dense", first)))

    def _added(self, name: str, inner: str, residual: str) -> str:
        product = self._product(self._read(f"{name}.dense.weight"), *self._quantised(inner))
        return self._norm(name, product, residual, self._own(f"{name}.dense.bias"))

    def _norm(self, name: str, states: str, residual: str, *bias: str) -> str:
        scale, shift = (self._own(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        epsilon = self._config["layer_norm_eps"]
        return self._node("SkipLayerNormalization", states, residual, scale, shift, *bias, epsilon=epsilon)

    def _dense(self, name: str, states: str) -> str:
        return self._node("Gemm", states, self._own(f"{name}.weight"), self._own(f"{name}.bias"), transB=1)


class _ModernBert(_Graph):
    """It gives the first token's vector alone, so its last layer computes no other."""

    inputs = ("input_ids", "position_ids")

    def output(self, max_tokens: int) -> str:
        config, first = self._config, self._constant(np.array([0]))
        turns = [self._rotations(config[f"{kind}_rope_theta"], max_tokens) for kind in ("global", "local")]
        window, layers = self._window(), config["num_hidden_layers"]
        states = self._norm("embeddings.norm", self._words("embeddings.tok_embeddings.weight"))
        for number in range(layers):
            layer, is_local = f"layers.{number}", number % config["global_attn_every_n_layers"] > 0
            given = self._norm(f"{layer}.attn_norm", states) if number else states
            *parts, value = self._products(f"{layer}.attn.Wqkv", given, 3)
            query, key = (self._node("RotaryEmbedding", p, "position_ids", *turns[is_local]) for p in parts)
            if number == layers - 1:
                query, states = (self._node("Gather", part, first, axis=1) for part in (query, states))
                window = self._node("Gather", window, first, axis=2)
            mask = ("", "", window) if is_local else ()
            heads = config["num_attention_heads"]
            attended = self._node("MultiHeadAttention", query, key, value, *mask, num_heads=heads)
            states = self._node("Add", states, *self._products(f"{layer}.attn.Wo", attended))
            inner, gate = self._products(f"{layer}.mlp.Wi", self._norm(f"{layer}.mlp_norm", states), 2)
            inner = self._node("Mul", self._node("QuickGelu", inner, alpha=1.0), gate)  # SiLU
            states = self._node("Add", states, *self._products(f"{layer}.mlp.Wo", inner))
        return self._node("Squeeze", self._norm("final_norm", states), self._constant(np.array([1])))

    def _rotations(self, theta: float, max_tokens: int) -> list[str]:
        size = self._config["hidden_size"] // self._config["num_attention_heads"]
        angles = np.outer(np.arange(max_tokens), theta ** (-np.arange(0, size, 2) / size))
        return [self._constant(wave(angles).astype(np.float32)) for wave in (np.cos, np.sin)]

    def _window(self) -> str:
        """What is added to the attention of a local layer, so that it sees only nearby tokens."""
        places = self._node("Gather", "position_ids", self._constant(np.array([[[0]]])), axis=0)
        steps = self._node("Sub", places, self._node("Transpose", places, perm=[0, 1, 3, 2]))
        reach = self._constant(np.int64(self._config["local_attention"] // 2))
        is_far = self._node("Greater", self._node("Abs", steps), reach)
        return self._node("Where", is_far, self._constant(_MASKED), self._constant(np.float32(0)))

    def _products(self, name: str, states: str, parts: int = 1) -> list[str]:
        """A few of this model's activations are so large that the rest would be rounded away.

        A Hadamard matrix spreads them out, and the same rotation of the weights leaves the product as it was.
        """
        matrix = self._read(f"{name}.weight")
        signs = np.bitwise_count(np.arange(_MIXED)[:, None] & np.arange(_MIXED)) % 2
        rotation = np.where(signs, -1, 1).astype(np.float32) / np.float32(_MIXED**0.5)
        blocks = self._node("Reshape", states, self._constant(np.array([0, -1, _MIXED])))
        mixed = self._node("MatMul", blocks, self._constant(rotation))
        given = self._quantised(
            self._node("Reshape", mixed, self._constant(np.array([0, -1, matrix.shape[1]])))
        )
        rotated = (matrix.reshape(-1, _MIXED) @ rotation).reshape(matrix.shape)
        return [self._product(part, *given) for part in np.split(rotated, parts)]

    def _norm(self, name: str, states: str) -> str:
        scale, epsilon = self._own(f"{name}.weight"), self._config["norm_eps"]
        return self._node("LayerNormalization", states, scale, epsilon=epsilon)


def _rounded(rows: Any, limit: int) -> tuple[Any, Any]:
    """Each row as whole numbers up to `limit`, and its scale."""
    rows = np.asarray(rows, np.float32)
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12) / limit
    return np.rint(rows / scales).astype(np.int8), scales.astype(np.float32)
