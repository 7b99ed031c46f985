"""Converting any encoder to int8: torch exports it, and ONNX Runtime's quantiser does the rest.

That quantiser gives all of a product's input one 8-bit scale, and transformers have channels and
tokens that are far larger than the rest. So the inputs are levelled first, which changes no result
in float32.
"""

import gc
import logging
import tempfile
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn

from reelkeep.backbones.encoder import PretrainedEncoder
from reelkeep.backbones.hub import checkpoint_of
from reelkeep.backbones.onnx.calibration import drawn_clip
from reelkeep.backbones.onnx.tracing import CLIP_OPSET, TracingError, trace
from reelkeep.core.errors import BackboneError
from reelkeep.core.spec import FeatureSpec

INPUT = "clip"
FEWEST_TOKENS = 16  # A product of fewer tokens is quick anyway, and stays in float32.
# The last layer of a branch takes an activation or an attention output, whose outliers are tokens.
# The others take a LayerNorm's output, whose outliers are channels.
LAST_IN_BRANCH = ("fc2", "out_proj", "proj")


class LevelledChannels(nn.Module):
    """A linear layer that centres its input channels, and shares their spread with its weights."""

    def __init__(self, linear: nn.Linear, mean: Tensor, spread: Tensor) -> None:
        super().__init__()
        scale = (_floored(spread) / _floored(linear.weight.norm(dim=0))).sqrt()
        self.gain, self.shift, self.bias = 1 / scale, -mean / scale, linear(mean)
        self.weight = nn.Parameter((linear.weight * scale).T.contiguous(), requires_grad=False)

    def forward(self, tokens: Tensor) -> Tensor:
        return torch.add((tokens * self.gain + self.shift) @ self.weight, self.bias)


class LevelledTokens(nn.Module):
    """A linear layer that scales each token to the same largest value, and back afterwards."""

    def __init__(self, linear: nn.Linear) -> None:
        super().__init__()
        self.weight = nn.Parameter(linear.weight.T.contiguous(), requires_grad=False)
        self.bias = linear(torch.zeros(linear.in_features))

    def forward(self, tokens: Tensor) -> Tensor:
        # Two reductions and a product are quicker than absolute values and a division.
        scales = tokens.amax(-1, keepdim=True).maximum(-tokens.amin(-1, keepdim=True)) + 1e-12
        return torch.add((tokens * (1 / scales)) @ self.weight * scales, self.bias)


class _OneClip(nn.Module):
    def __init__(self, encoder: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder

    def forward(self, clip: Tensor) -> tuple[Tensor, ...]:
        return tuple(stream[0] for stream in self.encoder(clip[None]))


def quantise(spec: FeatureSpec) -> bytes:
    """Return a graph from one uint8 clip (frames, size, size, 3) to its streams (steps, width)."""
    from onnxruntime.quantization import quantize_dynamic

    with tempfile.TemporaryDirectory() as folder:
        plain, quantised = Path(folder) / "float32.onnx", Path(folder) / "int8.onnx"
        products = _export(spec, plain)
        gc.collect()  # The quantiser makes copies of the weights, so torch's must go first.
        # It logs through the root logger, which would give that a handler if it had none.
        logging.root.addHandler(silence := logging.NullHandler())
        try:
            # Without VNNI, x86 overflows with weights of all 8 bits: hence `reduce_range`.
            options = {"per_channel": True, "reduce_range": True, "nodes_to_quantize": products}
            quantize_dynamic(plain, quantised, ["MatMul"], **options)
        finally:
            logging.root.removeHandler(silence)
        return quantised.read_bytes()


@torch.no_grad()
def _export(spec: FeatureSpec, path: Path) -> list[str]:
    """Write the levelled encoder in float32, and name the products that are to be quantised."""
    # Levelling changes the encoder, so this is not the shared one.
    encoder = _OneClip(PretrainedEncoder(checkpoint_of(spec), spec)).requires_grad_(False).eval()
    clip = torch.from_numpy(drawn_clip(spec.preprocessing.size, spec.frames))
    weights = {f"{name}.weight" for name in _level(encoder, clip)}
    outputs = [f"stream_{number}" for number in range(len(spec.stream_shapes))]
    try:
        model = trace(encoder, {INPUT: clip}, outputs, CLIP_OPSET)
    except TracingError as error:
        cause = f"{spec.backbone} cannot be converted ({error})"
        raise BackboneError(f"{cause}. Use --speed exact.") from None
    del encoder, model.graph.value_info[:]
    products = [node.name for node in model.graph.node if weights & set(node.input)]
    if not products:
        raise BackboneError(f"This torch exports {spec.backbone} without its weights' names.")
    onnx.save(model, path, save_as_external_data=True)
    return products


def _level(encoder: nn.Module, clip: Tensor) -> set[str]:
    """Replace the large linear layers by levelled ones, and return their names."""
    names = {layer: name for name, layer in encoder.named_modules() if isinstance(layer, nn.Linear)}
    seen: dict[nn.Linear, tuple[Tensor, Tensor]] = {}

    def measure(layer: nn.Linear, given: tuple[Tensor]) -> None:
        if len(tokens := given[0].flatten(0, -2)) >= FEWEST_TOKENS:
            spread, mean = torch.std_mean(tokens, 0)
            seen[layer] = mean.half().float(), spread.half().float()  # Rounded alike on any CPU.

    hooks = [layer.register_forward_pre_hook(measure) for layer in names]
    encoder(clip)
    for hook in hooks:
        hook.remove()
    levelled = {names[layer] for layer in seen}
    while seen:  # Each layer is freed as soon as it is replaced.
        layer, channels = seen.popitem()
        parent, _, own = names.pop(layer).rpartition(".")
        new = LevelledTokens(layer) if own in LAST_IN_BRANCH else LevelledChannels(layer, *channels)
        setattr(encoder.get_submodule(parent), own, new)
    return levelled


def _floored(sizes: Tensor) -> Tensor:
    """Keep a dead channel from getting an extreme scale."""
    return sizes.clamp(min=0.01 * float(sizes.mean()) + 1e-12)
