"""Classifies clips with an exported reelkeep model. It needs neither reelkeep nor torch.

    pip install av onnxruntime pillow
    python MODEL.onnx.py CLIP...

It reads ordinary video. reelkeep's own reader also copes with damaged, mirrored and HDR files.
"""

import json
import os
import sys
from typing import Any

import av
import numpy as np
from PIL import Image

os.environ["ORT_DISABLE_TELEMETRY"] = "1"
import onnxruntime


def read_clip(path: str, about: dict[str, Any]) -> Any:
    """uint8 (frames, size, size, 3): the middle frames of equal parts of the clip."""
    with av.open(path) as video:
        total = sum(packet.size > 0 for packet in video.demux(video=0))
    wanted = [int((i + 0.5) / about["frames"] * total) for i in range(about["frames"])]
    frames = []
    with av.open(path) as video:
        for number, frame in enumerate(video.decode(video=0)):
            if number in wanted:
                image = Image.fromarray(frame.to_ndarray(format="rgb24"))
                frames += [fit(image.rotate(frame.rotation, expand=True), about)] * wanted.count(
                    number
                )
    return np.stack(frames + frames[-1:] * (len(wanted) - len(frames)))


def fit(image: Image.Image, about: dict[str, Any]) -> Any:
    size = width = height = about["size"]
    if about["framing"] == "crop":
        width, height = (about["resize"] * side // min(image.size) for side in image.size)
    elif about["framing"] == "pad":
        width, height = (max(round(size * side / max(image.size)), 1) for side in image.size)
    left, top = int((width - size) / 2), int((height - size) / 2)
    image = image.resize((width, height), about["resample"])
    return np.asarray(image.crop((left, top, left + size, top + size)))


if __name__ == "__main__":
    model = onnxruntime.InferenceSession(__file__.removesuffix(".py"))
    about = json.loads(model.get_modelmeta().custom_metadata_map["reelkeep"])
    for path in sys.argv[1:]:
        # To reject, compare the familiarity with about["threshold"].
        scores, familiarity = model.run(None, {"frames": read_clip(path, about)})
        print(path, about["labels"][scores.argmax()], f"{scores.max():.3f}", sep="\t")
