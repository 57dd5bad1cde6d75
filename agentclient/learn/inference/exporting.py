"""A policy as an ONNX model: from raw observations to the likeliest action, for any batch size.

The graph is written out, because torch could trace only the networks: the encoding, the normaliser
and the choice of an action are NumPy. A test holds it to `predict_batch`.
"""

from __future__ import annotations

import importlib.metadata
import itertools
from pathlib import Path
from typing import Any

import numpy as np
from torch import Tensor

from agentclient.errors import RunError
from agentclient.learn.networks.encoders import NatureCnn
from agentclient.learn.networks.policy import Policy
from agentclient.learn.runs.storage import write_atomically
from envserver.policy.masks import KEY, mask_inputs
from envserver.policy.observations import CLIP
from envserver.policy.spaces import Input, Output

try:
    import onnx
except ImportError:
    raise RunError("export needs onnx. Run: pip install 'envserver[export]'") from None

_OPSET, _IR_VERSION = 17, 8  # Old enough for any runtime since 2022.
_ACTION = "action"


class _Graph:
    """Values go by their names. An array in the place of one becomes a constant."""

    def __init__(self) -> None:
        self.inputs: list[onnx.ValueInfoProto] = []
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self._names = (f"/{number}" for number in itertools.count())

    def input(self, name: str, dtype: Any, shape: list[int]) -> str:
        while name == _ACTION or name[:1] in "/" or name in (each.name for each in self.inputs):
            name = f"observation.{name}"
        self.inputs.append(_batch_of(name, dtype, shape))
        return name

    def add(self, operator: str, *operands: Any, name: str = "", **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        name = name or next(self._names)
        self.nodes.append(onnx.helper.make_node(operator, names, [name], **attributes))
        return name

    def _constant(self, value: Any) -> str:
        array = value.numpy(force=True) if isinstance(value, Tensor) else np.asarray(value)
        self.constants.append(onnx.numpy_helper.from_array(array, next(self._names)))
        return self.constants[-1].name

    def cast(self, value: str, dtype: Any, name: str = "") -> str:
        return self.add("Cast", value, name=name, to=_type_of(dtype))

    def reshape(self, value: str, row: Any) -> str:
        return self.add("Reshape", value, np.array([0, *row], np.int64))  # 0 keeps the batch size.

    def join(self, parts: list[str]) -> str:
        return parts[0] if len(parts) == 1 else self.add("Concat", *parts, axis=1)

    def dense(self, features: str, layer: Any) -> str:
        return self.add("Gemm", features, layer.weight, layer.bias, transB=1)


def _type_of(dtype: Any) -> int:
    return onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _batch_of(name: str, dtype: Any, shape: list[int]) -> onnx.ValueInfoProto:
    return onnx.helper.make_tensor_value_info(name, _type_of(dtype), ["batch", *shape])


def export_policy(policy: Policy, path: Path) -> list[str]:
    """Return a line for each input of the model, and one for its output."""
    graph, architecture = _Graph(), policy.architecture
    leaves = [_input(graph, each) for each in architecture.inputs]
    features = _features(graph, policy, leaves)
    *hidden, last = policy.actor
    for layer in hidden:
        features = graph.add(architecture.activation.capitalize(), graph.dense(features, layer))
    outputs, output = graph.dense(features, last), architecture.output
    if architecture.action_mask:
        outputs = graph.add("Where", _masks(graph, policy, leaves), outputs, np.float32(-np.inf))
    graph.cast(graph.reshape(_choose(graph, output, outputs), output.shape), output.dtype, _ACTION)

    action = _batch_of(_ACTION, output.dtype, output.shape)
    model = onnx.helper.make_model(
        onnx.helper.make_graph(graph.nodes, "policy", graph.inputs, [action], graph.constants),
        opset_imports=[onnx.helper.make_opsetid("", _OPSET)],
        ir_version=_IR_VERSION,
        producer_name="envserver",
        producer_version=importlib.metadata.version("envserver"),
    )
    onnx.checker.check_model(model, full_check=True)
    path.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(path, model.SerializeToString())
    return [*(f"input {_describe(each)}" for each in graph.inputs), f"output {_describe(action)}"]


def _describe(value: onnx.ValueInfoProto) -> str:
    tensor = value.type.tensor_type
    shape = ", ".join(each.dim_param or str(each.dim_value) for each in tensor.shape.dim)
    return f"{value.name!r}: {onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)} [{shape}]"


def _input(graph: _Graph, leaf: Input) -> str:
    dtype = np.int64 if leaf.kind == "choices" else np.float32 if leaf.scale == 1 else np.uint8
    return graph.input(".".join(map(str, leaf.path)) or "observation", dtype, leaf.shape)


def _features(graph: _Graph, policy: Policy, leaves: list[str]) -> str:
    columns, images = [], []
    cnns: Any = iter(policy.images)
    for leaf, value in zip(policy.architecture.inputs, leaves, strict=True):
        if leaf.kind == "image":
            images.append(_image_features(graph, leaf, value, next(cnns)))
        elif leaf.width and leaf.kind == "choices":
            columns.append(_one_hot(graph, leaf, value))
        elif leaf.width:
            columns.append(_scaled(graph, leaf, graph.reshape(value, [leaf.width])))
    if columns and (normalization := policy.normalization()):
        mean, scale = normalization
        vector = graph.add("Mul", graph.add("Sub", graph.join(columns), mean), scale)
        columns = [graph.add("Clip", vector, np.float32(-CLIP), np.float32(CLIP))]
    return graph.join(columns + images)


def _scaled(graph: _Graph, leaf: Input, value: str) -> str:
    if leaf.scale == 1:
        return value
    return graph.add("Mul", graph.cast(value, np.float32), np.float32(leaf.scale))


def _one_hot(graph: _Graph, leaf: Input, value: str) -> str:
    elements = np.repeat(np.arange(len(leaf.counts)), leaf.counts)
    choices = [start + np.arange(n) for start, n in zip(leaf.starts, leaf.counts, strict=True)]
    repeated = graph.add("Gather", graph.reshape(value, [len(leaf.counts)]), elements, axis=1)
    return graph.cast(graph.add("Equal", repeated, np.concatenate(choices)), np.float32)


def _image_features(graph: _Graph, leaf: Input, value: str, cnn: NatureCnn) -> str:
    if leaf.channels_last:
        *outer, height, width, channels = range(1 + len(leaf.shape))
        value = graph.add("Transpose", value, perm=[*outer, channels, height, width])
    value = _scaled(graph, leaf, graph.reshape(value, leaf.image_shape))
    for conv in cnn.convs:
        value = graph.add("Conv", value, conv.weight, conv.bias, strides=conv.stride)
        value = graph.add("Relu", value)
    return graph.add("Relu", graph.dense(graph.add("Flatten", value), cnn.dense))


def _masks(graph: _Graph, policy: Policy, leaves: list[str]) -> str:
    architecture = policy.architecture
    own = [leaves[architecture.inputs.index(each)] for each in mask_inputs(architecture.inputs)]
    if not own:
        return graph.input(KEY, np.bool_, [policy.head.width])
    return graph.join([graph.cast(graph.add("Flatten", each), np.bool_) for each in own])


def _choose(graph: _Graph, output: Output, outputs: str) -> str:
    if output.kind == "bernoulli":
        return graph.add("Greater", outputs, np.float32(0))
    if output.kind == "gaussian":
        dtype = np.promote_types(output.dtype, np.float32)
        low = np.array([-np.inf if each is None else each for each in output.low], dtype)
        high = np.array([np.inf if each is None else each for each in output.high], dtype)
        return graph.add("Min", graph.add("Max", graph.cast(outputs, dtype), low), high)
    choices = [
        graph.add("ArgMax", graph.add("Slice", outputs, [start], [end], [1]), axis=1)
        for start, end in itertools.pairwise([0, *itertools.accumulate(output.counts)])
    ]
    return graph.add("Add", graph.join(choices), np.array(output.starts, np.int64))
