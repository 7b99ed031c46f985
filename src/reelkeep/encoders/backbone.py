"""A model's backbone, for those who need more than features: pixels, or its text encoder."""

import copy
import json
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn.functional import normalize

from reelkeep.core.arrays import Floats, Pixels
from reelkeep.core.errors import BackboneError
from reelkeep.core.spec import FeatureSpec
from reelkeep.core.text import words
from reelkeep.encoders.checkpoint import Checkpoint
from reelkeep.encoders.describe import geometry, require_text
from reelkeep.encoders.encoder import mixed_precision
from reelkeep.encoders.families.base import ImageFamily
from reelkeep.encoders.hub import checkpoint_of, require_tokenizer
from reelkeep.encoders.registry import family_named

if TYPE_CHECKING:
    from reelkeep.encoders.encoder import PretrainedEncoder


class TextEncoder:
    """`projection` (text width, feature width) takes frame features to the text's space, and is
    empty if they are there already. `scale` turns cosines into logits. It runs on the CPU."""

    def __init__(self, checkpoint: Checkpoint, family: str) -> None:
        require_tokenizer(checkpoint)
        own = family_named(family)
        assert isinstance(own, ImageFamily) and own.text_model
        self._model = checkpoint.load(own.text_model).eval()
        del self._model.vision_model
        self._tokenizer = _tokenizer(
            checkpoint, self._model.config.text_config.max_position_embeddings, own.pads_text
        )
        projection = getattr(self._model, "visual_projection", None)
        self.projection: Floats = (
            projection.weight.detach().numpy() if projection else np.empty((0, 0), np.float32)
        )
        self.scale = float(self._model.logit_scale.detach().exp())

    def embed(self, names: Sequence[str], template: str = "{}") -> Floats:
        """Unit vectors (names, text width), each computed alone, so whatever its company."""
        return np.stack([self._embed(template.replace("{}", words(name))) for name in names])

    @torch.inference_mode()
    def _embed(self, text: str) -> Floats:
        ids = torch.tensor([self._tokenizer.encode(text).ids])
        return normalize(self._model.get_text_features(input_ids=ids).pooler_output)[0].numpy()


def _tokenizer(checkpoint: Checkpoint, length: int, pad: bool) -> Tokenizer:
    """Read from tokenizer.json, since transformers' own class for SigLIP needs sentencepiece."""
    try:
        tokenizer = Tokenizer.from_file(str(checkpoint.folder / "tokenizer.json"))
        tokenizer.enable_truncation(length)
        tokenizer.no_padding()
        if pad:
            config = json.loads((checkpoint.folder / "tokenizer_config.json").read_bytes())
            token = config.get("pad_token", "</s>")
            token = token["content"] if isinstance(token, dict) else token
            tokenizer.enable_padding(pad_id=tokenizer.token_to_id(token), length=length)
    except Exception as error:  # tokenizers raises plain Exceptions.
        raise BackboneError(
            f"The tokenizer in {checkpoint.folder} cannot be loaded ({error}).",
            "Delete it and fetch it again.",
        ) from None
    return tokenizer


GPU_CLIPS_AT_ONCE = 4


class Backbone:
    """Loads each tower on first use, so that predicting does not load the text encoder."""

    def __init__(
        self,
        find_spec: Callable[[], FeatureSpec],
        device: torch.device,
        clips_at_once: int | None = None,
    ) -> None:
        self._find_spec = find_spec
        self.device = device
        # On a CPU, one clip already fills the cores.
        self.clips_at_once = clips_at_once or (1 if device.type == "cpu" else GPU_CLIPS_AT_ONCE)

    @cached_property
    def spec(self) -> FeatureSpec:
        return self._find_spec()

    @cached_property
    def text(self) -> "TextEncoder":

        require_text(self.spec.backbone, geometry(self.spec), "Reading class names")
        return TextEncoder(checkpoint_of(self.spec), self.spec.family)

    @property
    def layers(self) -> int:
        return len(self._encoder.parts.blocks)

    def first_token(self) -> Tensor | None:
        """The class token with its position, if there is one."""
        encoder, side = self._encoder, self.spec.preprocessing.size
        if encoder.parts.pooling:
            return None
        return encoder.parts.embed(torch.zeros(1, 3, side, side, device=self.device))[0, 0].cpu()

    def encode(self, clips: Pixels | Tensor, **inserts: Any) -> Tensor:
        """Features (clips, frames, width), with the `inserts` that `encode_with` takes."""
        from reelkeep.encoders.adapter import encode_with

        encoder = self._encoder
        with mixed_precision(self.device):
            return encode_with(encoder, torch.as_tensor(clips).to(self.device), **inserts)

    def own_copy(self) -> "PretrainedEncoder":
        """Return a copy of the encoder, for a method that trains it."""
        return copy.deepcopy(self._encoder).requires_grad_(True)

    @cached_property
    def _encoder(self) -> "PretrainedEncoder":
        from reelkeep.encoders.encoder import load_pretrained

        return load_pretrained(self.spec, self.device)
