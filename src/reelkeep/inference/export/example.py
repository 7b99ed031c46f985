"""Classifies clips with an exported reelkeep model. It needs neither reelkeep nor torch.

    pip install av onnxruntime pillow
    python MODEL.onnx.py [--no-reject] CLIP...

A clip that is unlike every class is `unknown`, and is printed with its familiarity. reelkeep's own
reader also copes with damaged, anamorphic and HDR files.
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

from reelkeep.encoders.zoom import SURVEYED_FRAMES, zoomed  # An export has that code here.


def read_clip(path: str, about: dict[str, Any]) -> Any:
    """Return an encoder's input: uint8 (frames, size, size, 3)."""
    frames = on_screen(path, SURVEYED_FRAMES if about["zoom"] else about["frames"])
    pictures = [prepared(frame, about) for frame in frames]
    if about["zoom"]:
        (pictures,) = zoomed(pictures, about["zoom"], [middles(about["frames"])])
    return np.stack([fit(Image.fromarray(picture), about) for picture in pictures])


def middles(count: int) -> Any:
    return (np.arange(count) + 0.5) / count


def on_screen(path: str, count: int) -> list[av.VideoFrame]:
    """Return the frames that are on screen in the middles of `count` equal parts of a clip."""
    with av.open(path) as video:
        in_order = video.format.name == "avi"  # It stores no times but the order of decoding.
        packets = (p for p in video.demux(video=0) if p.size and not p.is_discard)
        stamps = [(p.dts if in_order else p.pts, p.duration or 1) for p in packets]
        # Frames that are stored out of order may come with each other's times, so count those.
        by_count = video.streams.video[0].codec_context.has_b_frames
    if any(start is None for start, _ in stamps):  # A raw stream has no clock.
        stamps, by_count = [(number, 1) for number in range(len(stamps))], True
    starts, lengths = np.array(sorted(stamps)).T
    times = starts[0] + middles(count) * (starts[-1] + lengths[-1] - starts[0]) + 1e-6  # Rounding.
    shown: list[Any] = [None] * len(times)
    with av.open(path) as video:
        for start, frame in zip(starts, video.decode(video=0), strict=False):
            begun = times >= (start if by_count else frame.pts)
            shown = [frame if now else old or frame for old, now in zip(shown, begun, strict=True)]
    return shown


def upright(frame: av.VideoFrame) -> Image.Image:
    """Rotate and mirror: the matrix shows the stored pixel (x, y) at (a x + c y, b x + d y)."""
    pixels = frame.to_ndarray(format="rgb24")
    matrix = frame.side_data.get("DISPLAYMATRIX")
    a, b, _, c, d = (
        np.frombuffer(bytes(matrix), np.int32)[:5].tolist() if matrix else (1, 0, 0, 0, 1)
    )
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return Image.fromarray(pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1])


def prepared(frame: av.VideoFrame, about: dict[str, Any]) -> Any:
    image = upright(frame)
    if region := about["region"]:  # X, Y, W and H, in pixels or in fractions of the frame.
        x, y, across, down = np.multiply(region, image.size * 2 if max(region) <= 1 else 1)
        if round(x + across) > image.width or round(y + down) > image.height:
            sys.exit(f"The model's region, {region}, does not fit frames of {image.size}.")
        image = image.crop((round(x), round(y), round(x + across), round(y + down)))
    if levels := about["levels"]:  # The values that become black and white.
        if frame.format.components[0].bits > 8 and len(frame.format.components) == 1:
            sys.exit("This example sets levels only for 8-bit video.")
        values = np.asarray(image, np.float32)
        low, high = np.percentile(values, [0.1, 99.9]).tolist() if levels == "auto" else levels
        values = (values - low) * (255 / (high - low) if high > low else 0)
        image = Image.fromarray(values.clip(0, 255).round().astype(np.uint8))
    if about["zoom"] and (scale := about["zoomed_side"] / min(image.size)) < 1:
        image = image.resize((round(image.width * scale), round(image.height * scale)))
    return np.asarray(image)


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
    rejects = about["threshold"] is not None and "--no-reject" not in sys.argv
    for path in (argument for argument in sys.argv[1:] if argument != "--no-reject"):
        clip = {name: read_clip(path, own) for name, own in about["inputs"].items()}
        outputs = model.run(["scores", "familiarity", "scene_distance"], clip)
        (scores, (familiarity,), (distance,)), taught = outputs, about["in_taught_scene"]
        limits = taught if rejects and distance < taught["scene_distance"] else about
        if rejects and familiarity < limits["threshold"]:
            print(path, "unknown", f"{familiarity:.3f}", sep="\t")
        else:
            print(path, about["labels"][scores.argmax()], f"{scores.max():.3f}", sep="\t")
