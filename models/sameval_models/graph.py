"""A small way to write ONNX graphs as equations: `g.Softmax(q @ k) @ v`."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import numpy.typing as npt
from onnx import GraphProto, NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from sameval_models.storage import digest

OPSET = 17  # The oldest with LayerNormalization; CUDA kernels trail the newest opsets.
RUNTIME_OPS = {"FusedMatMul", "Gelu", "MultiHeadAttention"}
RUNTIME_DOMAIN = "com.microsoft"

Shape = Sequence[int | str]


def _onnx_type(dtype: npt.DTypeLike) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _value(name: str, shape: Shape | None, dtype: npt.DTypeLike) -> ValueInfoProto:
    return helper.make_tensor_value_info(name, _onnx_type(dtype), shape)


def _operator(op: str, reflected: bool = False) -> Callable[["Tensor", Any], "Tensor"]:
    def apply(tensor: "Tensor", other: Any) -> "Tensor":
        return tensor.graph.node(op, *((other, tensor) if reflected else (tensor, other)))

    return apply


class Tensor:
    """A value in a graph. Arrays and numbers that meet it become constants."""

    __array_ufunc__ = None  # Makes `array @ tensor` come here rather than to numpy.

    def __init__(self, graph: "Graph", name: str) -> None:
        self.graph, self.name = graph, name

    __add__, __sub__, __mul__ = _operator("Add"), _operator("Sub"), _operator("Mul")
    __truediv__, __matmul__ = _operator("Div"), _operator("MatMul")
    __rmatmul__ = _operator("MatMul", reflected=True)
    __gt__, __le__, __and__ = _operator("Greater"), _operator("LessOrEqual"), _operator("And")

    def __neg__(self) -> "Tensor":
        return self * -1.0  # Thirty times faster than Neg on the CPU provider.

    def reshape(self, *shape: int) -> "Tensor":
        """As in numpy, except that 0 keeps the size of that axis."""
        return self.graph.Reshape(self, shape)

    def transpose(self, *axes: int) -> "Tensor":
        return self.graph.Transpose(self, perm=axes)

    def take(self, indices: Any, axis: int = 0) -> "Tensor":
        return self.graph.Gather(self, indices, axis=axis)

    def astype(self, dtype: npt.DTypeLike) -> "Tensor":
        return self.graph.Cast(self, to=_onnx_type(dtype))

    def max(self, axis: int, keepdims: bool = False) -> "Tensor":
        return self.graph.ReduceMax(self, axes=[axis], keepdims=int(keepdims))

    def sum(self, axis: int) -> "Tensor":
        return self.graph.ReduceSum(self, [axis], keepdims=0)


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
        for field, value in place.items():
            proto.external_data.add(key=field, value=str(value))
        return proto


class Graph:
    """An ONNX graph being written. Any operator is a method: `g.Concat(a, b, axis=0)`.

    With `half`, `narrow` casts to fp16 and `widen` back; without, both do nothing. Constants
    are always stored in fp32, so both precisions share one file of weights.
    """

    def __init__(self, name: str, weights: WeightFile | None = None, half: bool = False) -> None:
        self.name, self.half = name, half
        self._weights = weights
        self._nodes: list[NodeProto] = []
        self._constants: list[TensorProto] = []
        self._inputs: list[ValueInfoProto] = []
        self._outputs: list[ValueInfoProto] = []
        self._scope = ""  # Keeps the names in a loop's body apart from those around it.

    def __getattr__(self, op: str) -> Callable[..., Tensor]:
        return lambda *inputs, **attributes: self.node(op, *inputs, **attributes)

    def node(self, op: str, *inputs: Any, **attributes: Any) -> Tensor:
        names = [self.tensor(value).name for value in inputs]
        name = f"{self._scope}{op}_{len(self._nodes)}"
        domain = RUNTIME_DOMAIN if op in RUNTIME_OPS else ""
        self._nodes.append(helper.make_node(op, names, [name], name, domain=domain, **attributes))
        return Tensor(self, name)

    def tensor(self, value: Any) -> Tensor:
        """`value` itself, or a constant that holds it."""
        if isinstance(value, Tensor):
            return value
        array = np.asarray(value)
        if array.dtype.kind == "f":
            array = array.astype(np.float32, copy=False)
        name = f"{self._scope}constant_{len(self._constants)}"
        if self._weights and array.dtype.kind == "f" and array.size >= WeightFile.SMALLEST:
            self._constants.append(self._weights.store(name, array))
        else:
            self._constants.append(numpy_helper.from_array(array, name))
        return Tensor(self, name)

    def map(self, body: Callable[..., Tensor], *sequences: Tensor) -> Tensor:
        """Stack `body(*items)` along the first axis of `sequences`, one item after another.

        `body` may use outer tensors, but not as the left operand: that one's graph gets the node.
        """
        inner = Graph("body")
        inner._scope = f"{self._scope}{len(self._nodes)}/"
        items = [inner.input(f"{inner._scope}{i}", None) for i in range(len(sequences))]
        inner._outputs.append(_value(body(*items).name, None, np.float32))
        return self.Scan(*sequences, body=inner._proto(), num_scan_inputs=len(sequences))

    def narrow(self, value: Any) -> Tensor:
        return self.tensor(value).astype(np.float16) if self.half else self.tensor(value)

    def widen(self, tensor: Tensor) -> Tensor:
        return tensor.astype(np.float32) if self.half else tensor

    def input(self, name: str, shape: Shape | None, dtype: npt.DTypeLike = np.float32) -> Tensor:
        self._inputs.append(_value(name, shape, dtype))
        return Tensor(self, name)

    def output(
        self, name: str, tensor: Tensor, shape: Shape, dtype: npt.DTypeLike = np.float32
    ) -> None:
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name], name))
        self._outputs.append(_value(name, shape, dtype))

    def _proto(self) -> GraphProto:
        return helper.make_graph(
            self._nodes, self.name, self._inputs, self._outputs, self._constants
        )

    def serialize(self, metadata: dict[str, str] | None = None) -> bytes:
        opsets = [helper.make_opsetid("", OPSET), helper.make_opsetid(RUNTIME_DOMAIN, 1)]
        model = helper.make_model(
            self._proto(), opset_imports=opsets, ir_version=8, producer_name="sameval"
        )
        helper.set_model_props(model, metadata or {})
        return model.SerializeToString()
