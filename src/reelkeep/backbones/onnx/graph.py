"""Writing an ONNX graph, with one call per operator."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

OPSET, IR_VERSION = 18, 8
CONTRIB = "com.microsoft"  # ONNX Runtime's own fused operators.

Value = str
Operand = Value | NDArray[Any] | float | list[int]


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
