"""Exporting a torch module to ONNX."""

import logging
import warnings
from collections.abc import Iterable, Mapping

import onnx
import torch
from torch import Tensor, nn

CLIP_OPSET = 20  # The first with a GELU operator, which is quicker than its parts.


class TracingError(Exception):
    """torch cannot export a module. The message is the first line of the cause."""


def trace(
    module: nn.Module,
    inputs: Mapping[str, Tensor],
    outputs: list[str],
    opset: int,
    without: Iterable[str] = (),
) -> onnx.ModelProto:
    """Export a module. The weights named in `without` are left for the caller to add."""
    for noisy in "torch.onnx", "onnxscript":  # They miss torchvision, and tell of every skip.
        logging.getLogger(noisy).setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(), torch.no_grad():
            warnings.simplefilter("ignore")
            program = torch.onnx.export(
                module.eval(),
                tuple(inputs.values()),
                input_names=list(inputs),
                output_names=outputs,
                opset_version=opset,
                dynamo=True,
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise TracingError(str(error.__cause__ or error).strip().splitlines()[0]) from None
    assert program is not None
    for name in without:
        program.model.graph.initializers.pop(name, None)
    model = program.model_proto
    for node in model.graph.node:  # These are stack traces, with this machine's paths.
        del node.metadata_props[:]
    return model
