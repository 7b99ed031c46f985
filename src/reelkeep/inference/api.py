"""The public methods that `Learner` and `Export` share."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable
from contextlib import closing
from pathlib import Path

from reelkeep.core.errors import SettingsError
from reelkeep.core.results import Prediction, Timeline, WatchEvent
from reelkeep.data.reading import PathLike
from reelkeep.data.sources import Inputs, open_inputs
from reelkeep.inference.predictor import Backend, Predictor
from reelkeep.model.rejection import REJECT_RATE


class PredictionMethods(ABC):
    """Labels clips, recordings and streams with the predictor that a subclass gives."""

    def predict(
        self,
        inputs: Inputs,
        *,
        top: int = 5,
        skip_bad: bool = False,
        zero_shot: str | Iterable[str] = (),
        reject: bool = False,
        reject_rate: float = REJECT_RATE,
        camera: str | None = None,
    ) -> list[Prediction]:
        """Name the action in each clip.

        Args:
            inputs: Video files, folders, list files, feature files, or frame arrays: RGB as uint8,
                of shape (frames, height, width, 3).
            top: How many classes to list in each prediction's `top`.
            skip_bad: Whether an unusable clip only gets a warning. It then has no prediction, so
                match predictions to clips by their `input`.
            zero_shot: Names of classes that were never taught, which compete with the others. An
                export takes none, and no feature files.
            reject: Whether to answer `unknown` for a clip that is unlike every class.
            reject_rate: The percentage of taught classes' clips that rejection may lose.
            camera: The camera that the clips come from, if the model was calibrated to it.

        Returns:
            One prediction per clip, in the order of the inputs.

        Raises:
            DataError: An input cannot be read, or does not fit the model's features.
            ModelError: The model knows no class, or cannot reject yet.
            BackboneError: The backbone cannot be fetched or loaded.
        """
        if top < 1:
            raise SettingsError(f"top must be at least 1, not {top}.")
        predictor = self._predictor().for_camera(camera)
        names = [zero_shot] if isinstance(zero_shot, str) else list(zero_shot)
        untaught = predictor.backend.untaught(names)
        predictor = predictor.rejecting(bool(reject), reject_rate)
        return predictor.predict(open_inputs(inputs), top, skip_bad, untaught)

    def timeline(
        self,
        recording: PathLike,
        *,
        window: float | None = None,
        stride: float | None = None,
        reject: bool | None = None,
        reject_rate: float = REJECT_RATE,
        camera: str | None = None,
    ) -> Timeline:
        """Split a recording of any length into labelled segments.

        Args:
            recording: A video file.
            window: The seconds that one prediction sees. The default is the median training clip,
                or less if some classes are short or the actions repeat.
            stride: The seconds between windows. The default is half a window, or one frame for a
                model of image encoders.
            reject: Whether to mark unknown stretches. By default they are, if the model can, unless
                the camera looks new to it.
            reject_rate: As for `predict`, like `camera`.

        Returns:
            The segments, with times in seconds.

        Raises:
            VideoError: The recording cannot be read.
            DataError: No window was given, and the training clips' lengths are not known.
            SettingsError: The window or the stride is out of range.
        """
        from reelkeep.inference.timeline import make_timeline

        predictor = self._predictor().for_camera(camera).rejecting(reject, reject_rate)
        return make_timeline(predictor, recording, window, stride)

    def watch(
        self,
        source: PathLike | int,
        *,
        window: float | None = None,
        stride: float | None = None,
        hold: float | None = None,
        reject: bool | None = None,
        reject_rate: float = REJECT_RATE,
        camera: str | None = None,
        wait: bool = False,
        metrics: str | int | None = None,
        stop: threading.Event | None = None,
        ca_file: PathLike | None = None,
    ) -> Generator[WatchEvent, None, None]:
        """Watch a camera or a stream, and yield an event when an action or alert starts or ends.

        Args:
            source: An RTSP or HTTP URL, a camera's number, `-` for standard input, or a video
                file, which is played in real time.
            window: As for `timeline`, like `stride`, `reject`, `reject_rate` and `camera`. A
                model with alerts uses their window and stride.
            hold: The seconds that a label must hold to start an event, or be absent to end it. The
                default is a quarter of the window.
            wait: Whether to keep trying if the source is not there at the start.
            metrics: `PORT` or `HOST:PORT`, at which to serve Prometheus metrics.
            stop: Setting this ends the open event, and then the iteration.
            ca_file: A PEM file with the authority, or the camera's own certificate, to trust for
                `https` and `rtsps`. The default is the public authorities.

        Returns:
            A generator of events. It ends with a file or a pipe; other sources are reconnected.
            Closing it closes the source.

        Raises:
            VideoError: The source cannot be opened, or the model's region does not fit it.
            SettingsError: The window, the stride or the hold is out of range.
        """
        from reelkeep.inference.monitoring import monitoring
        from reelkeep.inference.watch import Watch, Watching
        from reelkeep.video.live_source import LiveSource

        predictor = self._predictor().for_camera(camera).rejecting(reject, reject_rate)
        live = LiveSource.of(source, Path(ca_file) if ca_file else None)
        watch = Watch(lambda: predictor, live, Watching(window, stride, hold, camera, wait=wait))

        def events() -> Generator[WatchEvent, None, None]:
            with monitoring(metrics) as monitor, closing(watch.notices(monitor, stop)) as notices:
                yield from (notice.event for notice in notices)

        return events()

    @abstractmethod
    def _predictor(self) -> Predictor[Backend]:
        """Return the predictor, which rejects nothing yet."""
