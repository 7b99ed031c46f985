import csv
import json
import logging
import shutil
import zipfile
from collections import defaultdict

import pytest

from reelkeep import DataError, SettingsError
from reelkeep.data.reading import Reading
from reelkeep.data.sources import open_data
from reelkeep.video.index import frame_index
from reelkeep.video.reader import centres
from support import exports
from support.numbered import numbered, numbers_of
from support.samples import SHARED, write_video

NAME, FPS = "kitchen 1.mp4", 10
ROWS = [("pour & stir", 0, 7), ("grüßen", 8, 15), ("pour & stir", 40, 47)]
SAMPLES = SHARED / "data" / "labelling"


@pytest.fixture(scope="module")
def videos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("videos")
    write_video(folder / "day" / NAME, map(numbered, range(100)), FPS)
    return folder


def read(path, videos=None, **options):
    return open_data(path, reading=Reading(videos, **options)).clips


def ranges(clips):
    return [(clip.label, clip.start_seconds, clip.end_seconds) for clip in clips]


def as_list(path):
    rows = "".join(f"day/{NAME},{label},{a},{b}\n" for label, a, b in ROWS)
    path.write_text(f"video,label,Start Frame,end_frame\n{rows}", "utf-8")
    return path


def zipped(path):
    with zipfile.ZipFile(path / "a.zip", "w") as archive:
        archive.write(exports.cvat_tracks(path / "a.xml", NAME, ROWS), "annotations.xml")
    return path / "a.zip"


FORMS = {
    "list": lambda path: as_list(path / "a.csv"),
    "label studio": lambda path: exports.label_studio(path / "a.json", {NAME: ROWS}, fps=FPS),
    "cvat tracks": lambda path: exports.cvat_tracks(path / "a.xml", NAME, ROWS),
    "cvat tags": lambda path: exports.cvat_tags(path / "a.xml", NAME, ROWS),
    "cvat zip": zipped,
    "elan": lambda path: exports.elan(path / "a.eaf", NAME, ROWS, FPS),
    "elan with an origin": lambda path: exports.elan(path / "a.eaf", NAME, ROWS, FPS, origin=-300),
    "a folder": lambda path: exports.elan(path / "inner" / "a.eaf", NAME, ROWS, FPS).parents[1],
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_exactly_the_labelled_frames(form, videos, tmp_path):
    clips = read(FORMS[form](tmp_path), videos)
    assert [(clip.label, numbers_of(clip.sample(centres(8)).frames)) for clip in clips] == [
        (label, list(range(first, last + 1))) for label, first, last in ROWS
    ]
    assert ranges(clips)[1] == ("grüßen", 0.8, 1.6)


@pytest.mark.shared
def test_ceiling9_is_the_same_in_every_tool(tmp_path):
    folder, rows, rates = SHARED / "data" / "ceiling9", defaultdict(list), {}
    with (folder / "segments.csv").open() as file:
        for row in csv.DictReader(file):
            index = frame_index(folder / row["path"])
            rate = rates[row["path"]] = len(index.stamps) / index.duration_seconds
            first, end = (round(float(row[key]) * rate) for key in ("start", "end"))
            rows[row["path"]].append((row["label"], first, end - 1))
    (tmp_path / "studio").mkdir()
    for name, own in rows.items():
        exports.cvat_tracks(tmp_path / "cvat" / f"{name}.xml", name, own)
        exports.elan(tmp_path / "elan" / f"{name}.eaf", name, own, rates[name])
        exports.label_studio(tmp_path / "studio" / f"{name}.json", {name: own}, fps=rates[name])
    listed = sorted(read(folder / "segments.csv"), key=lambda c: (c.path, c.start_seconds))
    for tool in "cvat", "elan", "studio":
        for ours, theirs in zip(listed, read(tmp_path / tool, folder), strict=True):
            frame = 1 / rates[ours.path.name]
            assert (ours.path, ours.label) == (theirs.path, theirs.label)
            assert ranges([theirs])[0][1:] == pytest.approx(ranges([ours])[0][1:], abs=frame)


@pytest.mark.shared
@pytest.mark.parametrize(
    ("name", "options", "count", "first"),
    [
        ("label-studio/timeline.json", {}, 2, ("Car", 0, 0.4)),
        ("label-studio/labels.json", {}, 1, ("Neutral", 2, 4)),
        ("label-studio/choices.json", {}, 1, ("Positive", None, None)),
        ("cvat/tracks.xml", {}, 3, ("II", 1, 1.3)),
        ("cvat/tracks.xml", {"tier": "hgl"}, 1, ("hgkf", 1, 1.3)),
        ("cvat/tags.xml", {"fps": 5}, 1, ("0", 0, 2)),
        ("elan/gestures.eaf", {"tier": "W-RGph"}, 59, ("preparation", 0, 0.44)),
    ],
)
def test_the_tools_own_files(name, options, count, first, videos, tmp_path):
    for stem in "opossum_snow_short", "labels", "choices", "t", "v1", "elan-example1":
        shutil.copy(videos / "day" / NAME, tmp_path / f"{stem}.mp4")
    clips = read(SAMPLES / name, tmp_path, **options)
    assert (len(clips), ranges(clips)[0]) == (count, first)
    assert not any(clip.fault for clip in clips)


@pytest.mark.shared
def test_elan_tiers_that_depend_on_others_have_times():
    with pytest.raises(DataError, match=r"Choose one with `tier`: .*'W-RGph' \(59\)"):
        read(path := SAMPLES / "elan" / "gestures.eaf")
    words = {times[1:] for times in ranges(read(path, tier="W-Words"))}
    assert all(start < end for start, end in words)
    assert {times[1:] for times in ranges(read(path, tier="W-POS"))} <= words


def test_elan_subdivisions_share_their_parents_time(videos, tmp_path, caplog):
    def part(name, after=""):
        return (
            f'<ANNOTATION><REF_ANNOTATION ANNOTATION_ID="{name}" ANNOTATION_REF="a1" {after}>'
            f"<ANNOTATION_VALUE>{name}</ANNOTATION_VALUE></REF_ANNOTATION></ANNOTATION>"
        )

    parts = part("down", 'PREVIOUS_ANNOTATION="up"') + part("up")
    path = exports.elan(tmp_path / "a.eaf", NAME, ROWS, FPS, f'<TIER TIER_ID="p">{parts}</TIER>')
    assert ranges(read(path, videos, tier="p")) == [("up", 0.8, 1.2), ("down", 1.2, 1.6)]
    assert "share their parent's evenly" in caplog.text
    with pytest.raises(DataError, match="no tier 'q', only 'actions'"):
        read(path, videos, tier="q")
    path.write_text(path.read_text("utf-8").replace(' TIME_VALUE="4800"', ""), "utf-8")
    with pytest.raises(DataError, match="has no time; align it"):
        read(path, videos, tier="actions")


def test_the_frame_rate_is_named_and_can_be_given(videos, tmp_path, caplog):
    caplog.set_level(logging.INFO, "reelkeep")
    studio = exports.label_studio(tmp_path / "a.json", {NAME: [("a", 12, 23)]})
    assert ranges(read(studio, videos, fps=12)) == [("a", 1, 2)]
    read(as_list(tmp_path / "a.csv"), videos)
    assert "at 10 a second" in caplog.text
    assert ranges(read(tmp_path / "a.csv", videos, fps=8))[1] == ("grüßen", 1, 2)


def test_frame_numbers_follow_a_variable_frame_rate(tmp_path):
    ticks = [*range(10), *range(10, 40, 3)]
    write_video(tmp_path / "a.mkv", map(numbered, range(20)), ticks=ticks)
    (tmp_path / "a.csv").write_text(
        "path,label,start_frame,end_frame\na.mkv,x,12,15\na.mkv,x,30,40"
    )
    clip, beyond = read(tmp_path / "a.csv")
    assert numbers_of(clip.sample(centres(4)).frames) == [12, 13, 14, 15]
    assert beyond.fault == "it has 20 frames, and so no frame 30"


def test_label_studio_reads_only_the_submitted_annotation(videos, tmp_path, caplog):
    path = exports.label_studio(tmp_path / "a.json", {NAME: ROWS[:1], "b.mp4": ROWS}, fps=FPS)
    task, cancelled = json.loads(path.read_text())
    wrong = cancelled["annotations"][0]
    task |= {"predictions": [wrong], "drafts": [wrong]}
    task["annotations"] = [task["annotations"][0] | {"ground_truth": True}, dict(wrong)]
    wrong["was_cancelled"] = True
    path.write_text(json.dumps([task, cancelled]))
    assert ranges(read(path, videos)) == [("pour & stir", 0, 0.8)]
    assert "left out 1 task" in caplog.text and "ground truth is read" in caplog.text


def test_label_studio_boxes_last_until_they_are_switched_off(videos, tmp_path):
    sequence = [{"frame": n, "time": n / 20, "enabled": n != 40} for n in (21, 30, 40, 61)]
    value = {"sequence": sequence, "labels": ["a"]}
    result = {"type": "videorectangle", "from_name": "box", "value": value}
    data = {"clip": f"/data/local-files/?d=day/{NAME.replace(' ', '%20')}"}
    (tmp_path / "a.json").write_text(json.dumps({"result": [result], "task": {"data": data}}))
    assert ranges(read(tmp_path / "a.json", videos)) == [("a", 1, 2), ("a", 3, None)]


def test_videos_are_found_by_name_or_said_to_be_missing(videos, tmp_path):
    path = exports.elan(tmp_path / "a.eaf", f"monday/{NAME}", ROWS, FPS)
    assert read(path)[0].fault == "no such file; give the folder that holds it"
    for day in "monday", "tuesday":
        shutil.copytree(videos / "day", tmp_path / day)
    assert read(path)[0].path == tmp_path / "monday" / NAME
    (tmp_path / "monday").rename(tmp_path / "friday")
    assert "several files could be" in read(path)[0].fault


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.xml", '<!DOCTYPE a [<!ENTITY e "x">]><annotations>&e;</annotations>', "entities"),
        ("a.eaf", "<ANNOTATION_DOCUMENT><TIER", "damaged"),
        ("a.eaf", "<ANNOTATION_DOCUMENT><TIER/></ANNOTATION_DOCUMENT>", "not laid out"),
        ("a.xml", "<svg/>", "not an export"),
        ("a.json", '{"images": [], "annotations": []}', "not an export"),
        ("a.json", '[{"video": "a.mp4", "annotator": 1}]', "JSON-MIN"),
        ("a.json", "[{", "damaged"),
        ("a.zip", "PK", "damaged"),
        ("a.csv", "path,label,start_frame,end\na.mp4,x,1,3", "may be the start"),
        ("a.csv", "path,label,start_frame,num_frames\na.mp4,x,1,3", "the clip's length"),
        ("a.csv", "path,label,start_frame,end_frame\na.mp4,x,1.5,3", "not a frame number"),
        ("a.csv", "path,label,start_frame,end_frame\na.mp4,x,5,3", "before the first"),
    ],
)
def test_faulty_exports_are_refused_by_cause(name, content, cause, tmp_path):
    (tmp_path / name).write_text(content)
    with pytest.raises(DataError, match=cause):
        read(tmp_path / name)


def test_options_that_would_do_nothing_are_refused(videos, tmp_path):
    with pytest.raises(DataError, match="Leave out `gaps`"):
        read(videos, gaps="idle")
    with pytest.raises(DataError, match="no tiers"):
        read(as_list(tmp_path / "a.csv"), videos, tier="x")
    with pytest.raises(SettingsError, match="above 0"):
        Reading(fps=0)


def test_gaps_are_cut_like_the_labelled_stretches(videos, tmp_path):
    rows = [("a", "train", 1.5, 3.5), ("b", "train", 3.7, 5.7), ("a", "train", 2, 4)]
    lines = (f"day/{NAME},{','.join(map(str, row))},p1" for row in rows)
    (path := tmp_path / "a.csv").write_text("\n".join(["path,label,split,start,end,group", *lines]))
    gaps = read(path, videos, gaps="idle")[3:]
    assert ranges(gaps) == [("idle", 0, 1.5), ("idle", 5.7, 7.85), ("idle", 7.85, 10)]
    assert {(clip.split, clip.group) for clip in gaps} == {("train", "p1")}
    assert ranges(read(path, videos, gaps="idle", whole_gaps=True))[-1] == ("idle", 5.7, 10)


def test_a_gap_between_two_splits_is_left_out(videos, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"day/{NAME},a,train,0,2\nday/{NAME},a,test,6,8")
    (gap,) = read(path, videos, gaps="idle")[2:]
    assert (gap.split, gap.start_seconds) == ("test", 8)


def test_a_recording_without_events_is_all_gap(videos, tmp_path, caplog):
    shutil.copy(videos / "day" / NAME, tmp_path / "busy.mp4")
    shutil.copy(videos / "day" / NAME, tmp_path / "quiet.mp4")
    recordings = {"busy.mp4": [("a", 0, 99)], "quiet.mp4": []}
    path = exports.label_studio(tmp_path / "a.json", recordings, fps=FPS)
    assert len(read(path)) == 1 and "nothing is labelled in quiet.mp4" in caplog.text
    assert ranges(read(path, gaps="idle"))[1:] == [("idle", 0, 5), ("idle", 5, 10)]


def test_each_export_gets_the_video_beside_it_and_its_folders_split(videos, tmp_path, caplog):
    for split in "test", "train":
        shutil.copytree(videos / "day", folder := tmp_path / "cam1" / split)
        exports.elan(folder / "a.eaf", NAME if split == "test" else f"x/{NAME}", ROWS[:1], FPS)
    (tmp_path / "meta.json").write_text('{"a": 1}\n{"a": 2}')
    clips = read(tmp_path, tmp_path)
    assert [(clip.split, clip.path.parent.name) for clip in clips] == [
        ("test",) * 2,
        ("train",) * 2,
    ]
    read(tmp_path)
    assert "a.eaf is not read" in caplog.text


def test_two_videos_are_never_read_from_one_file(videos, tmp_path):
    path = exports.label_studio(tmp_path / "a.json", {NAME: ROWS, "b": ROWS}, fps=FPS)
    path.write_text(path.read_text().replace("0a1b2c3d-b", "ffffffff-kitchen_1.mp4"))
    with pytest.raises(DataError, match="would be read from"):
        read(path, videos)


def test_one_tier_is_read_from_all_files(videos, tmp_path):
    exports.elan(tmp_path / "a.eaf", NAME, ROWS, FPS)
    other = exports.elan(tmp_path / "b.eaf", NAME, ROWS, FPS)
    other.write_text(other.read_text("utf-8").replace('"actions"', '"comments"'), "utf-8")
    with pytest.raises(DataError, match="`tier`: 'actions', 'comments'"):
        read(tmp_path, videos)


def test_frames_outside_a_cvat_task_are_no_gap(videos, tmp_path):
    path = exports.cvat_tracks(tmp_path / "a.xml", NAME, [("a", 40, 59)])
    bounds = "<start_frame>20</start_frame><stop_frame>74</stop_frame></task>"
    path.write_text(path.read_text().replace("</task>", bounds))
    assert ranges(read(path, videos, gaps="idle"))[1:] == [("idle", 2, 4), ("idle", 6, 7.5)]


def test_label_studio_labels_belong_to_the_video_that_they_were_made_on(videos, tmp_path):
    path = exports.label_studio(tmp_path / "a.json", {"front.mp4": ROWS}, fps=FPS, video2=NAME)
    path.write_text(path.read_text().replace('"from_name"', '"to_name": "video2", "from_name"'))
    assert {clip.path.name for clip in read(path, videos)} == {NAME}


def test_the_command_line_names_the_flag_for_videos_that_are_elsewhere(cli, tmp_path):
    (path := tmp_path / "a.txt").write_text("1.0\t3.0\twave\n")
    assert "1 video cannot be located. Give --videos" in cli("check", path, code=2).err
