"""Miniature data sets in their publishers' layouts. Every class is listed; few have videos."""

import json
import pickle
from typing import NamedTuple

import numpy as np
from PIL import ImageColor

from support.samples import write_video

COLOURS = ("red", "green", "blue")


class Miniature(NamedTuple):
    """`classes` have videos, two for training and one for testing."""

    classes: list[str]
    missing: int
    empty: int = 0


def film(path, *colours, codec="libx264"):
    """A second of each colour."""
    random = np.random.default_rng(list(path.name.encode()))
    scenes = [ImageColor.getrgb(c) + random.normal(0, 10, (5, 32, 48, 3)) for c in colours]
    write_video(path, np.concatenate(scenes).clip(0, 255).astype(np.uint8), 5, codec)


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def names(count):
    """Classaa, Classab, ..."""
    return [f"Class{chr(97 + i // 26)}{chr(97 + i % 26)}" for i in range(count)]


def filmed(classes):
    """The colour of each class that has videos. They lie far apart, so in several tasks."""
    return dict(zip([classes[0], classes[len(classes) // 2], classes[-1]], COLOURS, strict=True))


def ucf_clip(name, group):
    return f"v_{name}_g{group:02}_c01"


def ucf101(root):
    classes, lists = names(101), root / "ucfTrainTestlist"
    write(lists / "classInd.txt", "".join(f"{i} {c}\r\n" for i, c in enumerate(classes, 1)))
    train = (f"{c}/{ucf_clip(c, g)}.avi {i}\r\n" for i, c in enumerate(classes, 1) for g in (8, 9))
    write(lists / "trainlist01.txt", "".join(train))
    write(lists / "testlist01.txt", "".join(f"{c}/{ucf_clip(c, 1)}.avi\r\n" for c in classes))
    for name, colour in filmed(classes).items():
        for group in 1, 8, 9:
            # As with HandstandPushups, the files' spelling differs from the class's.
            path = root / "UCF-101" / name / f"{ucf_clip(name.upper(), group)}.avi"
            film(path, colour, codec="mpeg4")
    return Miniature(list(filmed(classes)), 98 * 3)


def hmdb51(root):
    classes, marks = names(51), (1, 1, 2, 0)
    for name in classes:
        clips = [f"#1_[Best],_vol._2;_{name}_u_nm_np1_fr_med_{i}.avi" for i in range(4)]
        lines = "".join(f"{clip} {mark} \n" for clip, mark in zip(clips, marks, strict=True))
        write(root / "testTrainMulti_7030_splits" / f"{name}_test_split1.txt", lines)
        write(root / "testTrainMulti_7030_splits" / f"{name}_test_split2.txt", f"{clips[0]} 2 \n")
        for clip in clips if name in filmed(classes) else []:
            film(root / name / clip, filmed(classes)[name], codec="mpeg4")
    return Miniature(list(filmed(classes)), 48 * 3)


def ssv2(root):
    classes = [f"{name} something" for name in names(174)]
    write(root / "labels/labels.json", json.dumps({c: str(i) for i, c in enumerate(classes)}))
    for split, numbers in ("train", (0, 1)), ("validation", (2,)):
        clips = []
        for i, name in enumerate(classes):
            for number in numbers:
                template = name.replace("something", "[something]")
                clips.append({"id": f"{i + 1}{number}", "label": "a cup", "template": template})
                if colour := filmed(classes).get(name):
                    path = root / "20bn-something-something-v2" / f"{i + 1}{number}.webm"
                    film(path, colour, codec="libvpx-vp9")
        write(root / f"labels/{split}.json", json.dumps(clips))
    return Miniature(list(filmed(classes)), 171 * 3)


def youtube_id(number, clip):
    return f"-_{number:04}_v{clip}_A"


def kinetics400(root):
    classes = [f"{name} (not pets)" for name in names(400)]
    for split, clips in ("train", (0, 1)), ("val", (2,)):
        rows = (
            f'"{name}",{youtube_id(i, clip)},4,5,{split},0\n'
            for i, name in enumerate(classes)
            for clip in clips
        )
        header = "label,youtube_id,time_start,time_end,split,is_cc\n"
        write(root / "annotations" / f"{split}.csv", header + "".join(rows))
    for name, colour in filmed(classes).items():
        first, second, third = (youtube_id(classes.index(name), clip) for clip in range(3))
        film(root / "train" / f"{first}_000004_000005.mp4", colour)
        film(root / "train" / name / f"{second}.mp4", colour)  # Cut, under its bare ID.
        film(root / "val" / f"{third}.mp4.mkv", *["white"] * 4, colour, "white")  # Not cut.
    # Another part of a listed video, which must not stand in for the clip.
    film(root / "train" / f"{youtube_id(1, 0)}_000007_000008.mp4", "black")
    return Miniature(list(filmed(classes)), 397 * 3)


def segments(root, classes):
    """(video, subset, class, start, end). A video shows each of the three colours in turn."""
    videos = {youtube_id(0, 0): "mp4", youtube_id(0, 1): "mkv", youtube_id(0, 2): "webm"}
    for video, suffix in videos.items():
        codec = "libvpx-vp9" if suffix == "webm" else "libx264"
        film(root / "v1-3" / f"v_{video}.{suffix}", *COLOURS, codec=codec)
    rows = []
    for clip, subset in enumerate(["training", "training", "validation"]):
        for name in classes:
            if name in filmed(classes):
                start = list(filmed(classes)).index(name)
                rows.append((youtube_id(0, clip), subset, name, start + 0.1, start + 0.9))
            else:
                rows.append((youtube_id(1, clip), subset, name, 0, 1))
    empty = [(youtube_id(0, 0), "training", classes[0], *times) for times in [(2, 2), (3.5, 4)]]
    return rows + empty


def activitynet(root):
    classes, database = names(200), {"unlabelled_": {"subset": "testing", "annotations": []}}
    for video, subset, name, *times in segments(root, classes):
        entry = database.setdefault(video, {"subset": subset, "duration": 3, "annotations": []})
        entry["annotations"].append({"segment": times, "label": name})
    write(root / "activity_net.v1-3.min.json", json.dumps({"database": database}))
    return Miniature(list(filmed(classes)), 197 * 3, 2)


def write_vclimb(path, classes, sizes, **splits):
    """Each of `splits` gives the entries of a class."""
    tasks = np.split(np.array(classes), np.cumsum(sizes)[:-1])
    content = {
        split: [{name: entries(name) for name in task.tolist()} for task in tasks]
        for split, entries in splits.items()
    }
    return write(path, pickle.dumps(content))


def vclimb_ucf101(root):
    miniature = ucf101(root)
    write_vclimb(
        root / "UCF101_data.pkl",
        names(101),
        [11] + [10] * 9,
        train=lambda name: [ucf_clip(name, 1), ucf_clip(name, 8)],
        val=lambda name: [ucf_clip(name, 20), ucf_clip(name, 21)],
        test=lambda name: [ucf_clip(name, 9)],
    )
    return miniature


def vclimb_activitynet(root):
    classes = names(200)
    rows = segments(root, classes)

    def entries(wanted):
        return lambda name: [
            {"filename": f"v_{video}", "t_start": str(a), "t_end": str(b), "video_duration": "3.0"}
            for video, subset, label, a, b in rows
            if (subset, label) == (wanted, name)
        ]

    path = root / "ActivityNet_data_10tasks.pkl"
    write_vclimb(path, classes, [20] * 10, train=entries("training"), val=entries("validation"))
    return Miniature(list(filmed(classes)), 197 * 3, 2)


def vclimb_kinetics400(root):
    miniature, classes = kinetics400(root), [f"{name} (not pets)" for name in names(400)]

    def entries(*clips):
        return lambda name: [f"{youtube_id(classes.index(name), c)}_000004_000005" for c in clips]

    path = root / "Kinetics400_data_tasks_10.pkl"
    write_vclimb(path, classes, [40] * 10, train=entries(0, 1), val=entries(7), test=entries(2))
    return miniature
