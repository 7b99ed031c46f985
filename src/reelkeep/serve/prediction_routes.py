"""The routes that label an uploaded clip or recording."""

import base64
import io
import time
from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from fastapi import FastAPI, Request
from PIL import Image
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException

from reelkeep.core.arrays import Pixels
from reelkeep.core.errors import ReelkeepError
from reelkeep.core.monitoring import PredictionMetrics
from reelkeep.core.results import ModelInfo
from reelkeep.serve.fields import Fields
from reelkeep.serve.model import ServedModel
from reelkeep.serve.notices import warnings_to
from reelkeep.serve.uploads import Uploads
from reelkeep.serve.wording import for_client
from reelkeep.video.reader import centres, sample_clip
from reelkeep.video.rendering import Rendering

Json = dict[str, Any]
THUMBNAIL_SIDE = 120


def add_prediction_routes(
    app: FastAPI, model: ServedModel, metrics: PredictionMetrics | None
) -> None:
    async def with_one_upload(request: Request, work: Callable[[Path, Fields], Json]) -> Json:
        uploads = await Uploads.of(request, most=1)
        try:
            ((path, name),) = uploads.names.items()
            heard: list[str] = []
            with warnings_to(heard.append):
                answer = await run_in_threadpool(work, path, uploads.fields)
            warnings = [uploads.named(for_client(text, model.path)) for text in heard]
            return answer | {"input": name, "warnings": warnings}
        except ReelkeepError as error:
            raise HTTPException(400, uploads.named(for_client(error, model.path))) from None
        finally:
            uploads.delete()

    @app.post("/api/predict")
    async def predict(request: Request) -> Json:
        def work(path: Path, fields: Fields) -> Json:
            reject, wants_frames = fields.switch("reject"), fields.switch("frames") is not False
            learner, started = model.taught(), time.perf_counter()
            (prediction,) = learner.predict(path, reject=bool(reject))
            if metrics:
                metrics.count(prediction.label, prediction.unknown, time.perf_counter() - started)
            frames = _thumbnails(path, learner.info()) if wants_frames else []
            return asdict(prediction) | {"frames": frames}

        return await with_one_upload(request, work)

    @app.post("/api/timeline")
    async def timeline(request: Request) -> Json:
        def work(path: Path, fields: Fields) -> Json:
            window, stride = fields.seconds("window"), fields.seconds("stride")
            reject, learner = fields.switch("reject"), model.taught()
            return asdict(learner.timeline(path, window=window, stride=stride, reject=reject))

        return await with_one_upload(request, work)


def _thumbnails(path: Path, info: ModelInfo) -> list[str]:
    """Return the sampled frames, cut to the model's region."""
    rendering = Rendering(THUMBNAIL_SIDE, info.settings.get("region"))
    sample = sample_clip(path, centres(info.settings["frames"]), None, None, rendering)
    return list(map(_data_url, sample.frames))


def _data_url(frame: Pixels) -> str:
    jpeg = io.BytesIO()
    Image.fromarray(frame).save(jpeg, "JPEG", quality=80)
    return "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
