"""Build a quantised ONNX graph from a BERT's published weights, so that no model needs PyTorch.

Each token's activations get a scale of their own. ONNX Runtime's own quantiser uses one scale for a whole
batch, which is less exact and makes a text's vector depend on the texts beside it.
"""

from __future__ import annotations

import json
from pathlib import Path
from typing import IO, Any

import numpy as np
from onnx import TensorProto, helper, load_model, numpy_helper, save_model
from safetensors import safe_open

_OPERATORS = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
_OF_RUNTIME = {"MatMulIntegerToFloat", "MultiHeadAttention", "SkipLayerNormalization", "BiasGelu"}
_FILE_FORMAT = 8  # the oldest supported ONNX Runtime reads no newer one
_WEIGHT_LIMIT = 64  # beyond this, processors without VNNI overflow when they add two products
_PAGE = 1 << 16  # weights that start on a page are mapped, not read
_ROWS_AT_ONCE = 16_384


def build_graph(source: Path, target: Path) -> None:
    """Write model.onnx and its weights. It gives each token's vector, or a classifier's logits."""
    with safe_open(source / "model.safetensors", "np") as weights:
        _build(weights, json.loads((source / "config.json").read_bytes()), target)


def rebuild_graph(exported: Path, config: dict[str, Any], target: Path) -> None:
    """Like `build_graph`, from a float model that PyTorch has exported."""
    _build(_ExportedWeights(exported), config, target)


class _ExportedWeights(dict[str, Any]):
    """An export's weights under their original names. It keeps those of matrices only in its nodes' names."""

    def __init__(self, file: Path) -> None:
        graph = load_model(file).graph
        super().__init__({tensor.name: numpy_helper.to_array(tensor) for tensor in graph.initializer})
        for node in graph.node:
            if node.op_type == "MatMul" and node.input[1] in self:
                self[".".join([*node.name.split("/")[1:-1], "weight"])] = self.pop(node.input[1]).T

    def get_tensor(self, name: str) -> Any:
        return self[name]

    get_slice = get_tensor


def _build(weights: Any, config: dict[str, Any], target: Path) -> None:
    with (target / "weights").open("wb") as data:
        graph = _Graph(weights, data, config)
        result = graph.bert()
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"]) for name in graph.inputs
    ]
    output = helper.make_tensor_value_info(result, TensorProto.FLOAT, None)
    whole = helper.make_graph(graph.nodes, "bert", inputs, [output], graph.constants)
    save_model(
        helper.make_model(whole, opset_imports=_OPERATORS, ir_version=_FILE_FORMAT), target / "model.onnx"
    )


class _Graph:
    inputs = ("input_ids", "token_type_ids", "position_ids")  # no mask: a batch's texts have one length

    def __init__(self, weights: Any, data: IO[bytes], config: dict[str, Any]) -> None:
        self._weights, self._data, self._config = weights, data, config
        self._names = {name.removeprefix("bert."): name for name in weights.keys()}  # noqa: SIM118
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self._step, self._middle = self._constant(np.float32(1 / 127)), self._constant(np.uint8(128))

    def bert(self) -> str:
        tables = (self._own(f"embeddings.{kind}_embeddings.weight") for kind in ("token_type", "position"))
        places = self._node(
            "Add", *(self._node("Gather", *pair) for pair in zip(tables, self.inputs[1:], strict=True))
        )
        states = self._norm("embeddings", self._words(), places)
        for layer in (f"encoder.layer.{number}" for number in range(self._config["num_hidden_layers"])):
            given = self._quantised(states)
            parts = [f"{layer}.attention.self.{part}" for part in ("query", "key", "value")]
            bias = self._constant(np.concatenate([self._read(f"{part}.bias") for part in parts]))
            products = [self._product(part, *given) for part in parts]
            attended = self._node(
                "MultiHeadAttention", *products, bias, num_heads=self._config["num_attention_heads"]
            )
            states = self._output(f"{layer}.attention.output", attended, states)
            inner = self._product(f"{layer}.intermediate.dense", *self._quantised(states))
            inner = self._node("BiasGelu", inner, self._own(f"{layer}.intermediate.dense.bias"))
            states = self._output(f"{layer}.output", inner, states)
        if "classifier.weight" not in self._names:
            return states
        first = self._node("Gather", states, self._constant(np.int64(0)), axis=1)
        return self._dense("classifier", self._node("Tanh", self._dense("pooler.dense", first)))

    def _words(self) -> str:
        """The table of words is most of a multilingual model, so it is quantised a part at a time."""
        table = self._weights.get_slice(self._names["embeddings.word_embeddings.weight"])
        rows = self._config["vocab_size"]
        parts = [
            _rounded(table[n : min(n + _ROWS_AT_ONCE, rows)], 127) for n in range(0, rows, _ROWS_AT_ONCE)
        ]
        whole, scales = (
            self._node("Gather", self._constant(np.vstack(c)), self.inputs[0])
            for c in zip(*parts, strict=True)
        )
        return self._node("Mul", self._node("Cast", whole, to=TensorProto.FLOAT), scales)

    def _quantised(self, states: str) -> tuple[str, str]:
        """Each token as bytes, and the factor that brings it back."""
        largest = self._node("ReduceMax", self._node("Abs", states), axes=[-1])
        return self._node(
            "QuantizeLinear", self._node("Div", states, largest), self._step, self._middle
        ), largest

    def _product(self, name: str, states: str, factors: str) -> str:
        whole, scales = _rounded(self._read(f"{name}.weight"), _WEIGHT_LIMIT)
        weights, columns = self._constant(whole.T), self._constant(scales[:, 0])
        return self._node(
            "Mul",
            self._node("MatMulIntegerToFloat", states, weights, self._step, columns, self._middle),
            factors,
        )

    def _output(self, name: str, inner: str, residual: str) -> str:
        product = self._product(f"{name}.dense", *self._quantised(inner))
        return self._norm(name, product, residual, self._own(f"{name}.dense.bias"))

    def _norm(self, name: str, states: str, residual: str, *bias: str) -> str:
        scale, shift = (self._own(f"{name}.LayerNorm.{part}") for part in ("weight", "bias"))
        epsilon = self._config["layer_norm_eps"]
        return self._node("SkipLayerNormalization", states, residual, scale, shift, *bias, epsilon=epsilon)

    def _dense(self, name: str, states: str) -> str:
        return self._node("Gemm", states, self._own(f"{name}.weight"), self._own(f"{name}.bias"), transB=1)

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


def _rounded(rows: Any, limit: int) -> tuple[Any, Any]:
    """Each row as whole numbers up to `limit`, and its scale."""
    rows = np.asarray(rows, np.float32)
    scales = np.maximum(np.abs(rows).max(axis=1, keepdims=True), 1e-12) / limit
    return np.rint(rows / scales).astype(np.int8), scales.astype(np.float32)
