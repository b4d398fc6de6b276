"""A small way to write ONNX graphs as equations: `g.Softmax(q @ k) @ v`."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from sameval_models.storage import digest

OPSET = 17  # The oldest with LayerNormalization; CUDA kernels trail the newest opsets.
RUNTIME_OPS = {"FastGelu", "Gelu", "MatMulIntegerToFloat", "MultiHeadAttention"}
RUNTIME_DOMAIN = "com.microsoft"

Shape = Sequence[int | str]


def _onnx_type(dtype: npt.DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _value(name: str, shape: Shape | None, dtype: npt.DTypeLike) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _onnx_type(dtype), shape)


def _operator(op: str, reflected: bool = False) -> Callable[[Tensor, Any], Tensor]:
    def apply(tensor: Tensor, other: Any) -> Tensor:
        return tensor.graph.node(op, *((other, tensor) if reflected else (tensor, other)))

    return apply


class Tensor:
    """A value in a graph. Arrays and numbers that meet it become constants."""

    __array_ufunc__ = None  # Makes `array @ tensor` come here rather than to numpy.

    def __init__(self, graph: Graph, name: str, scope: _Scope) -> None:
        self.graph, self.name, self.scope = graph, name, scope

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __matmul__ = _operator("Div"), _operator("MatMul")
    __rmatmul__ = _operator("MatMul", reflected=True)
    __gt__, __le__, __and__ = _operator("Greater"), _operator("LessOrEqual"), _operator("And")

    def __neg__(self) -> Tensor:
        return self * -1.0  # Thirty times faster than Neg on the CPU provider.

    def reshape(self, *shape: int) -> Tensor:
        """As in numpy, except that 0 keeps the size of that axis."""
        return self.graph.Reshape(self, shape)

    def transpose(self, *axes: int) -> Tensor:
        return self.graph.Transpose(self, perm=axes)

    def take(self, indices: Any, axis: int = 0) -> Tensor:
        return self.graph.Gather(self, indices, axis=axis)

    def astype(self, dtype: npt.DTypeLike) -> Tensor:
        return self.graph.Cast(self, to=_onnx_type(dtype))

    def max(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.graph.ReduceMax(self, axes=[axis], keepdims=int(keepdims))

    def sum(self, axis: int, keepdims: bool = False) -> Tensor:
        return self.graph.ReduceSum(self, [axis], keepdims=int(keepdims))

    def slice(self, axis: int, start: int, stop: int = 2**31 - 1) -> Tensor:
        return self.graph.Slice(self, [start], [stop], [axis])


class WeightFile:
    """Large constants, written as they come and stored once however many graphs use them."""

    SMALLEST = 4096
    ALIGNMENT = 65536  # Lets every system map them into memory.

    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        self._offsets: dict[str, int] = {}

    def store(self, name: str, array: np.ndarray) -> TensorProto:
        data = array.tobytes()
        key = digest(data)
        if key not in self._offsets:
            self._file.write(bytes(-self._file.tell() % self.ALIGNMENT))
            self._offsets[key] = self._file.tell()
            self._file.write(data)
        proto = TensorProto(name=name, dims=array.shape, data_type=_onnx_type(array.dtype))
        proto.data_location = TensorProto.EXTERNAL
        location = Path(self._file.name).name
        place = {"location": location, "offset": self._offsets[key], "length": len(data)}
        for fact, value in place.items():
            proto.external_data.add(key=fact, value=str(value))
        return proto


@dataclass
class _Scope:
    """The nodes and constants of a graph, or of the body of one of its loops."""

    depth: int = 0
    nodes: list[NodeProto] = field(default_factory=list)
    constants: list[TensorProto] = field(default_factory=list)


class Graph:
    """An ONNX graph being written. Any operator is a method: `g.Concat(a, b, axis=0)`.

    With `half`, `narrow` casts to fp16 and `widen` back; without, both do nothing. Constants
    are always stored in fp32, so both precisions share one file of weights.
    """

    def __init__(self, name: str, weights: WeightFile | None = None, half: bool = False) -> None:
        self.name, self.half = name, half
        self._weights = weights
        self._root = self._innermost = _Scope()
        self._numbers = itertools.count()
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._output_names: dict[str, str] = {}

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        return lambda *inputs, **attributes: self.node(op, *inputs, **attributes)

    def node(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        """Add a node in the innermost loop that it depends on, and so outside all others."""
        scopes = [value.scope for value in inputs if isinstance(value, Tensor)]
        scope = max([self._root, *scopes], key=lambda scope: scope.depth)
        names = [self.tensor(value, scope).name for value in inputs]
        name, domain = self.new_name(op), RUNTIME_DOMAIN if op in RUNTIME_OPS else ""
        scope.nodes.append(helper.make_node(op, names, [name], name, domain=domain, **attributes))
        return Tensor(self, name, scope)

    def new_name(self, kind: str) -> str:
        return f"{kind}_{next(self._numbers)}"

    def tensor(self, value: Any, scope: _Scope | None = None) -> Tensor:
        """`value` itself, or a constant that holds it."""
        if isinstance(value, Tensor):
            return value
        array, name, scope = np.asarray(value), self.new_name("constant"), scope or self._root
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        if self._weights and array.size >= WeightFile.SMALLEST:
            scope.constants.append(self._weights.store(name, array))
        else:
            scope.constants.append(numpy_helper.from_array(array, name))
        return Tensor(self, name, scope)

    @contextmanager
    def loop(self, count: int) -> Iterator[Loop]:
        """What follows from the loop's items runs `count` times, one after another."""
        outer = self._innermost
        loop = Loop(self, count, outer)
        self._innermost = loop.scope
        yield loop
        self._innermost = outer
        loop.close()

    def map(self, body: Callable[..., Tensor], count: int, *sequences: Tensor) -> Tensor:
        """Stack `body(*items)` along the first axis of `sequences`."""
        with self.loop(count) as loop:
            return loop.stack(body(*map(loop.item, sequences)))

    def narrow(self, value: Any) -> Any:
        return self.tensor(value).astype(np.float16) if self.half else value

    def widen(self, tensor: Tensor) -> Tensor:
        return tensor.astype(np.float32) if self.half else tensor

    def input(self, name: str, shape: Shape | None, dtype: npt.DTypeLike = np.float32) -> Tensor:
        self._inputs.append(_value(name, shape, dtype))
        return Tensor(self, name, self._root)

    def output(
        self, name: str, tensor: Tensor, shape: Shape, dtype: npt.DTypeLike = np.float32
    ) -> None:
        """Give `tensor`, the result of a node, that name. An Identity node would copy it."""
        self._output_names[tensor.name] = name
        self._outputs.append(_value(name, shape, dtype))

    def serialize(self, metadata: dict[str, str] | None = None) -> bytes:
        scope = self._root
        graph = helper.make_graph(
            scope.nodes, self.name, self._inputs, self._outputs, scope.constants
        )
        _rename(graph, self._output_names)
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        model = helper.make_model(
            graph, opset_imports=opsets, ir_version=8, producer_name="sameval"
        )
        helper.set_model_props(model, metadata or {})
        return model.SerializeToString()


class Loop:
    """The ways into and out of a loop. With a `count` of 1, the graph gets no loop at all."""

    def __init__(self, g: Graph, count: int, outer: _Scope) -> None:
        self.g, self.count, self._outer = g, count, outer
        self.scope = _Scope(outer.depth + 1)
        self._items: dict[str, str] = {}
        self._results: dict[str, str] = {}

    def item(self, sequence: Any) -> Tensor:
        """This turn's part of a sequence of [count, ...]."""
        if self.count == 1:
            return self.g.Squeeze(sequence, [0])
        name = self.g.new_name("item")
        self._items[name] = self.g.tensor(sequence).name
        return Tensor(self.g, name, self.scope)

    def stack(self, result: Tensor) -> Tensor:
        """[count, ...]: `result` from every turn. It can be used once the loop has ended."""
        if self.count == 1:
            return self.g.Unsqueeze(result, [0])
        name = self.g.new_name("stacked")
        self._results[name] = result.name
        return Tensor(self.g, name, self._outer)

    def close(self) -> None:
        if self.count > 1:
            items = [_value(name, None, np.float32) for name in self._items]
            results = [_value(name, None, np.float32) for name in self._results.values()]
            body = helper.make_graph(self.scope.nodes, "body", items, results, self.scope.constants)
            inputs, outputs = list(self._items.values()), list(self._results)
            name = self.g.new_name("Scan")
            self._outer.nodes.append(
                helper.make_node(
                    "Scan", inputs, outputs, name, body=body, num_scan_inputs=len(inputs)
                )
            )


def _rename(graph: GraphProto, names: dict[str, str]) -> None:
    for node in graph.node:
        for values in (node.input, node.output):
            values[:] = [names.get(name, name) for name in values]
        for attribute in node.attribute:
            _rename(attribute.g, names)
