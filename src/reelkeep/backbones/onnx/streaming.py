"""Running an encoder with one linear layer's weight in memory at a time.

transformers maps a checkpoint into memory as a whole, so a weight that has been read through it
stays until the model goes. A weight that is read from the file by itself goes after its use.
"""

from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from safetensors import safe_open
from torch import Tensor, nn

from reelkeep.backbones.checkpoint import Checkpoint

ReadWeight = Callable[[], Tensor]


@dataclass(frozen=True)
class StreamedCheckpoint(Checkpoint):
    """Notes the file and key of each layer's weight in the models that it loads."""

    _places: dict[nn.Module, tuple[Path, str]] = field(default_factory=dict)

    def load(self, class_name: str, **options: Any) -> Any:
        model = super().load(class_name, **options)
        layers = {f"{name}.weight": layer for name, layer in model.named_modules()}
        for file in self.safetensors_files():
            with safe_open(file, "pt") as stored:
                self._places.update(
                    {layers[key]: (file, key) for key in layers.keys() & stored.keys()}
                )
        return model

    def reader(self, layer: nn.Linear) -> ReadWeight:
        """A weight that no safetensors file has under its name is the one that was loaded."""
        if layer in self._places:
            return partial(_read, *self._places[layer])
        loaded = layer.weight.data
        return lambda: loaded


@contextmanager
def streamed(readers: Mapping[Any, ReadWeight], layer_done: Callable[[], None]) -> Iterator[None]:
    """Give each of these layers the weight from its reader for as long as it runs."""
    resting = {layer: layer.weight.data for layer in readers}

    def read(layer: Any, *_: object) -> None:
        layer.weight.data = readers[layer]()

    def release(layer: Any, *_: object) -> None:
        layer.weight.data = resting[layer]
        layer_done()

    with ExitStack() as hooks:
        for layer in readers:
            hooks.enter_context(layer.register_forward_pre_hook(read))
            hooks.enter_context(layer.register_forward_hook(release))
        yield


def _read(file: Path, key: str) -> Tensor:
    with safe_open(file, "pt") as stored:
        weight: Tensor = stored.get_tensor(key)
    return weight.float()
