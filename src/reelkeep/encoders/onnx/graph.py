"""Writing an ONNX graph from a backbone's weights, one plain layer at a time.

Weights are read as plain arrays, in one form for all families. They are float64, so that what is
folded into them rounds to the same float32 on every machine. Tokens are (tokens, width).
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from reelkeep.core.arrays import Floats
from reelkeep.core.errors import BackboneError, Remedy, Setting
from reelkeep.encoders.encoder import PretrainedEncoder

OPSET, IR_VERSION = 18, 8
CONTRIB = "com.microsoft"  # ONNX Runtime's own fused operators.

Value = str
Operand = Value | NDArray[Any] | float | list[int]

# Without VNNI, x86 adds pairs of products in 16 bits: 2 * 255 * 64 is the most that fits.
LARGEST_WEIGHT = 64

ACTIVATIONS = {
    "gelu": ("Gelu", {}),
    "gelu_new": ("FastGelu", {}),
    "gelu_pytorch_tanh": ("FastGelu", {}),
    "quick_gelu": ("QuickGelu", {"alpha": 1.702}),
    "silu": ("QuickGelu", {"alpha": 1.0}),
}


class Graph:
    """From the uint8 `frame` to its feature. An operand that is not a value becomes a constant."""

    frame: Value = "frame"

    def __init__(self, size: int) -> None:
        source = helper.make_tensor_value_info(self.frame, TensorProto.UINT8, [size, size, 3])
        self._model = helper.make_model(
            helper.make_graph([], "encoder", [source], []),
            opset_imports=[helper.make_opsetid("", OPSET), helper.make_opsetid(CONTRIB, 1)],
            ir_version=IR_VERSION,
        )

    def __call__(self, operator: str, *operands: Operand, **attributes: Any) -> Value:
        return self.several(1, operator, *operands, **attributes)[0]

    def several(
        self, count: int, operator: str, *operands: Operand, **attributes: Any
    ) -> list[Value]:
        """An operator with `count` results."""
        nodes = self._model.graph.node
        results = [f"{operator}_{len(nodes)}_{number}" for number in range(count)]
        inputs = [each if isinstance(each, str) else self._constant(each) for each in operands]
        nodes.append(helper.make_node(operator, inputs, results, **attributes))
        return results

    def to_float(self, value: Value) -> Value:
        return self("Cast", value, to=TensorProto.FLOAT)

    def finish(self, feature: Value) -> bytes:
        result = helper.make_tensor_value_info(feature, TensorProto.FLOAT, [1, None])
        self._model.graph.output.append(result)
        return bytes(self._model.SerializeToString())

    def _constant(self, operand: Operand) -> Value:
        array = np.asarray(operand, np.int64 if isinstance(operand, list) else None)
        if array.dtype.kind == "f":
            array = array.astype(np.float32)
        constants = self._model.graph.initializer
        name = f"constant_{len(constants)}"
        constants.append(numpy_helper.from_array(array, name))
        return name


@dataclass(frozen=True)
class Linear:
    weight: Floats  # (inputs, outputs)
    bias: Floats


@dataclass(frozen=True)
class Norm:
    gain: Floats
    bias: Floats
    epsilon: float


@dataclass(frozen=True)
class Patches:
    """`weight` takes a patch's (row, column, colour) values, normalised.

    `offsets` is what each token is for an input of zeros: positions, bias and any class token.
    """

    side: int
    across: int
    weight: Floats
    offsets: Floats

    @property
    def class_tokens(self) -> int:
        return len(self.offsets) - self.across**2


def array(tensor: Tensor) -> Floats:
    return tensor.detach().double().numpy()


def read_norm(module: Any) -> Norm:
    return Norm(array(module.weight), array(module.bias), module.eps)


def side_by_side(*modules: nn.Linear) -> Linear:
    """Layers that share an input, as one."""
    biases = [np.zeros(m.out_features) if m.bias is None else array(m.bias) for m in modules]
    return Linear(np.hstack([array(module.weight).T for module in modules]), np.hstack(biases))


def read_inner(module: Any) -> Linear:
    """All linear layers of an MLP but the last. A gated one has its gate first."""
    return side_by_side(*_linears(module)[:-1])


def read_outer(module: Any) -> Linear:
    """The last linear layer of a branch, with DINOv2's layer scale folded in."""
    last = side_by_side(_linears(module)[-1])
    scales = (array(each) for name, each in module.named_parameters() if name.endswith("lambda1"))
    scale = next(scales, 1.0)
    return Linear(last.weight * scale, last.bias * scale)


def read_patches(encoder: PretrainedEncoder, size: int) -> Patches:
    (convolution,) = (each for each in encoder.model.modules() if isinstance(each, nn.Conv2d))
    weight = array(convolution.weight.permute(2, 3, 1, 0).flatten(0, 2))
    offsets = array(encoder.parts.embed(torch.zeros(1, 3, size, size))[0])
    side = convolution.kernel_size[0]
    return Patches(side, size // side, weight, offsets)


def layer_norm(graph: Graph, tokens: Value, norm: Norm) -> Value:
    return graph("LayerNormalization", tokens, norm.gain, norm.bias, epsilon=norm.epsilon)


def float_linear(graph: Graph, tokens: Value, linear: Linear) -> Value:
    return graph("Add", graph("MatMul", tokens, linear.weight), linear.bias)


def int8_linear(graph: Graph, tokens: Value, linear: Linear, scales: Value | None = None) -> Value:
    """Each output channel has its own scale. The tokens share one, unless `scales` has theirs."""
    steps = np.maximum(np.abs(linear.weight).max(0), 1e-12) / LARGEST_WEIGHT
    weight = np.rint(linear.weight / steps).astype(np.int8)
    if scales is None:
        no_zero_point = ""
        operands = weight, steps, no_zero_point, linear.bias
        return graph("DynamicQuantizeMatMul", tokens, *operands, domain=CONTRIB)
    levelled = graph("Div", tokens, scales)
    product = graph("DynamicQuantizeMatMul", levelled, weight, steps, domain=CONTRIB)
    return graph("Add", graph("Mul", product, scales), linear.bias)


def token_scales(graph: Graph, magnitudes: Value, least: float = 1e-12) -> Value:
    """A few tokens are many times larger than the rest, which one scale would round away."""
    return graph("Max", graph("ReduceMax", magnitudes, [1]), least)


def softmax(graph: Graph, scores: Value, sizes: Value | None) -> Value:
    """A merged token draws the attention of all the `sizes` patches that it stands for."""
    return graph("Softmax", graph("Add", scores, graph("Log", sizes)) if sizes else scores)


def activate(graph: Graph, tokens: Value, activation: str) -> Value:
    if activation not in ACTIVATIONS:
        raise BackboneError(
            f"This backbone's activation is {activation}, and the speeds int8 and fast know only "
            f"{', '.join(ACTIVATIONS)}.",
            Remedy("Use {}.", Setting("speed", "exact")),
        )
    operator, attributes = ACTIVATIONS[activation]
    return graph(operator, tokens, domain=CONTRIB, **attributes)


def _linears(module: nn.Module) -> list[nn.Linear]:
    return [each for each in module.modules() if isinstance(each, nn.Linear)]
