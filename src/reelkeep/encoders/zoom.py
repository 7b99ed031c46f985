"""Looking where the action is, and when: a square around what moves, and frames paced by change.

An export's example holds a copy of this file, so it imports nothing of reelkeep. Stored models
depend on every number here: for other pixels, add a mode instead of changing one.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

# A clip is surveyed in this many evenly spaced frames, of which the encoders get some.
SURVEYED_FRAMES = 48
# Movement is looked for in thumbnails of about this many pixels, which averages noise away.
THUMBNAIL_PIXELS = 10_000
# A pixel differs by more than this many levels of 255, and than this multiple of the noise.
LEAST_DIFFERENCE, NOISE_MULTIPLE = 16, 4
# A speck of fewer pixels is noise.
FEWEST_TOGETHER = 4
# An actor has at least this many moving pixels. Where this share moves, it is the camera that does.
FEWEST_PIXELS, CAMERA_SHARE = 6, 0.25
# A box leaves out this share of the moving pixels at each edge.
STRAY_SHARE = 0.02
# The square is this much wider than the box, and has at least this share of the frame's short side.
MARGIN, SMALLEST_SIDE = 1.2, 0.28
# The square follows only if holding it still would take one that is this many times as wide.
FAR = 1.5
# It does not follow if it would lose this share of the movement, or leap by this share of its side
# from one frame to the next. Both happen between two people.
MOST_LOST, LONGEST_STEP = 0.1, 0.4
# An actor who is this many times as tall as wide is followed by this upper share. The legs of
# someone who walks move most, and would take the encoders' attention from whatever else they do.
UPRIGHT, UPPER_SHARE = 1.3, 0.75
# The standard deviation, in frames, of the weights that smooth the track.
SMOOTHING = 2.5
# Every moment counts for this share of the mean change, so that still stretches are not skipped.
CHANGE_FLOOR = 0.25


class Movement(NamedTuple):
    """What moves in a clip. Places are (x, y), in units of the frame's short side."""

    masks: Any  # bool (frames, rows, columns): the thumbnails' moving pixels.
    change: Any  # (frames - 1,): how much each frame differs from the next.
    extent: Any  # (2,): the frame's width and height.

    @classmethod
    def of(cls, pictures: Sequence[Any]) -> "Movement":
        """Survey RGB pictures. A pixel moves if it is unlike both the median and a neighbour."""
        size = np.array(pictures[0].shape[1::-1])
        frames = _thumbnails(pictures)
        median = np.sort(frames[1::4], 0)[len(frames) // 8]
        # Flicker and a change of exposure are no movement, so each frame gets the median's gain.
        ratios = (median[:, ::5, ::5] + 16) / (frames[:, :, ::5, ::5] + 16)
        gains = np.median(ratios.reshape(len(frames), 3, -1), 2)[..., None, None]
        frames = (frames + 16) * gains - 16
        unlike_median = np.abs(frames - median).max(1)
        unlike_next = np.abs(np.diff(frames, axis=0)).max(1)
        least = max(LEAST_DIFFERENCE, NOISE_MULTIPLE * np.median(unlike_median[:, ::3, ::3]))
        # The test of the neighbours drops the ghost that someone leaves where they stood for long.
        changing = np.pad(unlike_next > least / 2, ((1, 1), (0, 0), (0, 0)))
        masks = _without_specks((unlike_median > least) & (changing[1:] | changing[:-1]))
        change = (unlike_next - least / 2).clip(0).mean((1, 2))
        return cls(masks, change, size / size.min())

    @property
    def counts(self) -> Any:
        return self.masks.sum((1, 2))

    @property
    def active(self) -> Any:
        """Which frames show enough movement to place the actor."""
        counts = self.counts
        return counts >= max(FEWEST_PIXELS, 0.1 * np.percentile(counts, 90))

    @property
    def area(self) -> float:
        """The share of the picture that moves in an active frame, or 0 if nothing does."""
        active = self.active
        return float(np.median(self.counts[active]) / self.masks[0].size) if active.sum() > 2 else 0

    @property
    def whole_box(self) -> Any:
        """The corners (2, 2) of the box around all the movement."""
        return self._boxes(self.masks.sum(0)[None])[0]

    @property
    def actor_size(self) -> float:
        """The usual long side of the box around one frame's movement."""
        boxes = self._boxes(self.masks[self.active])
        return float(np.percentile((boxes[:, 1] - boxes[:, 0]).max(1), 75))

    @property
    def travel(self) -> float:
        """How many times as wide a square around the whole path is as one around the actor."""
        return _side(np.ptp(self.whole_box, axis=0).max()) / _side(self.actor_size)

    @property
    def track(self) -> Any:
        """The actor's centre (frames, 2)."""
        return self._smoothed(self._boxes(self.masks).mean(1))

    def _smoothed(self, places: Any) -> Any:
        """Smooth places (frames, 2) by a weighted straight line around each frame."""
        counts, active, times = self.counts, self.active, np.arange(len(self.masks))
        offsets = times - times[:, None]
        nearness = np.exp(-0.5 * np.square(offsets / SMOOTHING)) + 1e-3 / (1 + offsets**4)
        weights = nearness * active * np.minimum(counts / np.median(counts[active]), 1)
        weights /= weights.sum(1, keepdims=True)
        middles = (weights * offsets).sum(1, keepdims=True)
        leverage = weights * (offsets - middles)
        slopes = leverage @ places / (1 + (leverage * offsets).sum(1, keepdims=True))
        return weights @ places - slopes * middles.clip(-SMOOTHING, SMOOTHING)

    def squares(self, follow: bool) -> tuple[Any, Any]:
        """Return each frame's top left corner, and their width and height.

        A square that outgrows the frame is cut to it, so a large actor gets the whole picture.
        """
        if not 0 < self.area < CAMERA_SHARE:
            return np.zeros((len(self.masks), 2)), self.extent
        if follow and self.travel > FAR and _side(self.actor_size) < 1:
            corners, size = self._around(self.track, self.actor_size)
            jumps = np.abs(np.diff(corners, axis=0)).max() > LONGEST_STEP * size.max()
            if not jumps and self._share_within(corners, size) >= 1 - MOST_LOST:
                return self._upper_body() or (corners, size)
        box = self.whole_box
        return self._around(np.tile(box.mean(0), (len(self.masks), 1)), np.ptp(box, axis=0).max())

    def paced(self, positions: Any) -> Any:
        """Return the frames by which these shares of the clip's summed change have happened."""
        # A cut or a flash counts for no more than the action's quickest steps.
        change = np.minimum(self.change, np.sort(self.change)[-3]) + 1e-6
        total = np.cumsum([0, *(change + CHANGE_FLOOR * change.mean())])
        return np.interp(positions * total[-1], total, np.arange(len(total))).round().astype(int)

    def _upper_body(self) -> tuple[Any, Any] | None:
        """Return the squares that follow the top of an upright actor, if this is one."""
        width, height = np.median(np.ptp(self._boxes(self.masks[self.active]), axis=1), 0)
        if height < UPRIGHT * width:
            return None
        # The square hangs from the head, since a shadow or a reflection moves the box's lower edge.
        boxes = self._boxes(self.masks)
        heads = self._smoothed(np.stack([boxes[:, :, 0].mean(1), boxes[:, 0, 1]], 1))
        return self._around(np.add(heads, [0, UPPER_SHARE * height / 2]), UPPER_SHARE * height)

    def _boxes(self, masks: Any) -> Any:
        """Return the corners (masks, 2, 2) of the box around each mask's pixels."""
        edges = []
        for profiles in masks.sum(1), masks.sum(2):
            sums = np.pad(np.cumsum(profiles + 1e-9, 1), ((0, 0), (1, 0)))
            shares, places = [STRAY_SHARE, 1 - STRAY_SHARE], np.linspace(0, 1, sums.shape[1])
            edges.append([np.interp(shares, own / own[-1], places) for own in sums])
        return np.stack(edges, 2) * self.extent

    def _around(self, centres: Any, width: float) -> tuple[Any, Any]:
        size = np.minimum(_side(width), self.extent)
        return np.clip(centres - size / 2, 0, self.extent - size), size

    def _share_within(self, corners: Any, size: Any) -> float:
        frames, rows, columns = np.nonzero(self.masks)
        places = (np.stack([columns, rows], 1) + 0.5) / self.masks.shape[:0:-1] * self.extent
        offsets = places - corners[frames]
        return float(((offsets >= 0) & (offsets <= size)).all(1).mean())


def zoomed(pictures: Sequence[Any], zoom: str, positions: Sequence[Any]) -> list[list[Any]]:
    """Pick and cut frames from the `SURVEYED_FRAMES` pictures of a clip.

    `zoom` has `still` or `follow`, `paced`, or both with a plus between. Each array of `positions`,
    from 0 to 1 along the clip, gives one list of frames.
    """
    movement, modes = Movement.of(pictures), zoom.split("+")
    if modes != ["paced"]:
        corners, size = movement.squares("follow" in modes)
        whole = np.array(pictures[0].shape[1::-1])
        size = (size * whole.min()).round().astype(int).clip(1, whole)
        corners = (corners * whole.min()).round().astype(int).clip(0, whole - size)
        pictures = [
            picture[top : top + size[1], left : left + size[0]]
            for picture, (left, top) in zip(pictures, corners, strict=True)
        ]
    paced = "paced" in modes and movement.area
    chosen = (
        movement.paced(own) if paced else (own * len(pictures) + 1e-9).astype(int)
        for own in positions
    )
    return [[pictures[number] for number in numbers] for numbers in chosen]


def _side(width: float) -> float:
    return float(max(MARGIN * width, SMALLEST_SIDE))


def _without_specks(masks: Any) -> Any:
    """Keep the pixels that have enough company in their 3 x 3 neighbourhood."""
    padded = np.pad(masks, ((0, 0), (1, 1), (1, 1))).astype(np.uint8)
    down = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return masks & (down[..., :-2] + down[..., 1:-1] + down[..., 2:] >= FEWEST_TOGETHER)


def _thumbnails(pictures: Sequence[Any]) -> Any:
    """Return float32 (frames, 3, rows, columns)."""
    size = np.array(pictures[0].shape[1::-1])
    columns, rows = np.ceil(size * min((THUMBNAIL_PIXELS / size.prod()) ** 0.5, 1)).astype(int)
    small = (
        Image.fromarray(each).resize((columns, rows), Image.Resampling.BOX, reducing_gap=1)
        for each in pictures
    )
    return np.stack(list(map(np.asarray, small))).transpose(0, 3, 1, 2).astype("f", order="C")
