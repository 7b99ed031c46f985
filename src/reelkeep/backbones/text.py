"""Class names -> vectors that frame features can be compared with."""

import json
from collections.abc import Sequence

import numpy as np
import torch
from tokenizers import Tokenizer
from torch.nn.functional import normalize

from reelkeep.backbones.checkpoint import Checkpoint
from reelkeep.backbones.families.base import ImageFamily
from reelkeep.backbones.hub import require_tokenizer
from reelkeep.backbones.registry import FAMILIES
from reelkeep.core.arrays import Floats
from reelkeep.core.errors import BackboneError
from reelkeep.core.text import words


class TextEncoder:
    """`projection` (text width, feature width) takes frame features to the text's space, and is
    empty if they are there already. `scale` turns cosines into logits. It runs on the CPU."""

    def __init__(self, checkpoint: Checkpoint, family: str) -> None:
        require_tokenizer(checkpoint)
        own = FAMILIES[family]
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
            f"The tokenizer in {checkpoint.folder} cannot be loaded ({error}). "
            "Delete it and fetch it again."
        ) from None
    return tokenizer
