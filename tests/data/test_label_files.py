"""Label files as tools really write them give the right stretches, or a refusal with the cause."""

import csv
import json
import shutil
import zipfile

import pytest

from reelkeep import DataError
from reelkeep.data.reading import Reading
from reelkeep.data.sources import open_data, open_inputs
from support.exports import cvat_export, cvat_images, cvat_task, cvat_track, elan, elan_tiers
from support.numbered import numbered
from support.samples import write_video

BOTH = [("a", "wave", 1, 3), ("a", "clap", 5, 8)]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("video") / "a.mp4", map(numbered, range(100)))


@pytest.fixture
def folder(video, tmp_path):
    """a.mp4, b.mp4 and c.mp4, each of 10 seconds at 10 frames a second."""
    for name in "abc":
        shutil.copy(video, tmp_path / f"{name}.mp4")
    return tmp_path


def read(path, **options):
    clips = open_data(path, reading=Reading(**options)).clips
    assert not [clip.fault for clip in clips if clip.fault]
    return [(c.path.stem, c.label, c.start_seconds, c.end_seconds) for c in clips]


def idle(path, **options):
    found = read(path, gaps="idle", whole_gaps=True, **options)
    return [(name, start, end) for name, label, start, end in found if label == "idle"]


def written(path, text, encoding="utf-8"):
    path.write_text(text, encoding)
    return path


def test_a_cvat_project_counts_on_in_the_ids_and_names_of_images(folder):
    tasks = [cvat_task(1, "a.mp4", 50, "train"), cvat_task(2, "b.mp4", 100, "train")]
    body = cvat_images("wave", range(20)) + cvat_images("clap", range(60, 80), 2)
    path = cvat_export(folder / "l.xml", tasks, body)
    assert read(path) == [("a", "wave", 0, 2), ("b", "clap", 1, 3)]


def test_a_cvat_project_counts_again_in_each_subset(folder):
    subsets = {"a": "Test", "b": "train_set", "c": "train_set"}
    tasks = [cvat_task(n, f"{v}.mp4", 100, s) for n, (v, s) in enumerate(subsets.items(), 9)]
    body = cvat_track("wave", 10, 29, 9) + cvat_track("clap", 20, 49, 10)
    path = cvat_export(folder / "l.xml", tasks, body + cvat_track("jump", 140, 159, 11))
    assert read(path) == [("a", "wave", 1, 3), ("b", "clap", 2, 5), ("c", "jump", 4, 6)]
    assert open_data(path).splits == ["test", "train", "train"]


@pytest.mark.parametrize("form", ["video", "images"])
def test_a_cvat_task_adds_its_start_and_its_steps(form, folder):
    tasks = [cvat_task(1, "a.mp4", 10, first=20, step=5), cvat_task(2, "b.mp4", 20, "", 10, 2)]
    body = cvat_track("wave", 30, 45, step=5) + cvat_track("clap", 90, 108, 2, step=2)
    if form == "images":
        body = cvat_images("wave", range(30, 50, 5)) + cvat_images("clap", range(90, 110, 2), 2)
    path = cvat_export(folder / "l.xml", tasks, body)
    assert read(path) == [("a", "wave", 3, 5), ("b", "clap", 2, 4)]


def test_a_cvat_job_keeps_the_frame_numbers_of_its_video(folder):
    job = cvat_task(7, "", 50, first=50).replace("task>", "job>")
    path = cvat_export(folder / "b.xml", [job], cvat_track("wave", 60, 79))
    assert read(path) == [("b", "wave", 6, 8)]
    assert idle(path) == [("b", 5, 6), ("b", 8, 10)]


@pytest.mark.parametrize("name", ["img_{}.jpg", "frame_{:06}.png"])
def test_a_cvat_task_of_pictures_is_no_video(name, folder, caplog):
    pictures, body = cvat_task(1, "a", 30, mode="annotation"), cvat_images("x", range(9), 1, name)
    with pytest.raises(DataError, match="separate pictures, not the frames of a video"):
        read(cvat_export(folder / "l.xml", [pictures], body))
    tasks, body = [pictures, cvat_task(2, "b.mp4", 100)], body + cvat_images("y", range(40, 60), 2)
    assert read(cvat_export(folder / "l.xml", tasks, body)) == [("b", "y", 1, 3)]
    assert "make up the task 'a'" in caplog.text


@pytest.mark.parametrize(
    ("kind", "body"), [("tag", ""), ("any", ""), ("tag", cvat_track("person", 0, 50))]
)
def test_cvat_for_video_has_lost_the_tags(kind, body, folder):
    labels = f"<label><name>wave</name><type>{kind}</type></label>"
    path = cvat_export(folder / "l.xml", [cvat_task(1, "a.mp4", 100, labels=labels)], body)
    with pytest.raises(DataError, match="export it as 'CVAT for images'"):
        read(path, gaps="idle")


def test_cvat_shapes_on_every_frame_are_one_stretch_but_tracks_stay_apart(folder):
    body = "".join(cvat_track("wave", n, n) for n in range(10, 40))
    body += cvat_track("clap", 50, 59) + 2 * cvat_track("clap", 60, 69)
    path = cvat_export(folder / "l.xml", [cvat_task(1, "a.mp4", 100)], body)
    assert read(path) == [("a", "wave", 1, 4), ("a", "clap", 5, 6), ("a", "clap", 6, 7)]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (cvat_track("wave", -30, -10), "-30, lies before the first of the task 'a.mp4', 0"),
        (cvat_images("wave", [-3]), "-3, lies before"),
        (cvat_track("wave", 10, 30, 2), "10, lies before the first of the task 'b.mp4', 50"),
        (cvat_track("wave", 10, 60), "60, lies after the last"),
    ],
)
def test_a_cvat_frame_outside_its_task_is_refused(body, cause, folder):
    tasks = [cvat_task(1, "a.mp4", 50), cvat_task(2, "b.mp4", 50)]
    with pytest.raises(DataError, match=cause):
        read(cvat_export(folder / "l.xml", tasks, body))


def test_deleted_frames_and_untouched_tasks_of_cvat_are_no_gap(folder, caplog):
    tasks = [cvat_task(1, "a.mp4", 100), cvat_task(2, "b.mp4", 100)]
    body = cvat_images("wave", range(20)) + cvat_images("", [*range(20, 40), *range(80, 100)])
    path = cvat_export(folder / "l.xml", tasks, body + cvat_images("", range(100, 200), 2))
    assert idle(path) == [("a", 2, 4), ("a", 8, 10)]
    assert "left out the task 'b.mp4'" in caplog.text


@pytest.mark.parametrize(
    ("piece", "count", "cause"),
    [
        (b" ", 65 * 2**20, "unpacks to 65.0 MiB, .* limit of 500 times"),
        (b"<a/>", 10**7, "limit of 10,000,000 XML elements"),
    ],
)
def test_an_archive_past_a_limit_is_refused_unparsed(piece, count, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "l.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("annotations.xml", b"<annotations>%s</annotations>" % (piece * count))
    with pytest.raises(DataError, match=cause):
        read(tmp_path / "l.zip")


def timeline(first, last, labels=("wave",), count=1):
    value = {"timelinelabels": list(labels), "ranges": [{"start": first, "end": last}] * count}
    return {"id": "s", "type": "timelinelabels", "from_name": "action", "value": value}


def box(kind="videorectangle", control="box", **value):
    keyframes = [{"frame": 51, "enabled": True}, {"frame": 80, "enabled": False}]
    return {"id": "b", "type": kind, "from_name": control, "value": {"sequence": keyframes} | value}


def studio(folder, *tasks, **data):
    """Each task is the list of its results. They are made on a.mp4, b.mp4 and c.mp4."""
    content = [
        {"data": {"video": f"{name}.mp4", **data}, "annotations": [{"result": results}]}
        for name, results in zip("abc", tasks, strict=False)
    ]
    return written(folder / "l.json", json.dumps(content))


def test_label_studio_writes_a_box_once_for_each_control(folder):
    twin = box("timelinelabels", "action", timelinelabels=["wave"])
    assert read(studio(folder, [timeline(11, 30), box(), twin], fps=10)) == BOTH[:1]
    named = box("labels", "what", labels=["clap"])
    for own in box(), box(labels=["clap"]):
        assert read(studio(folder, [named, own], fps=10)) == BOTH[1:]


def test_millions_of_stretches_are_refused_before_they_are_made(folder):
    result = timeline(1, 2, map(str, range(5000)), count=5000)
    with pytest.raises(DataError, match="limit of 1,000,000 labelled stretches"):
        read(studio(folder, [result], fps=10))


def test_the_limit_on_stretches_holds_for_a_folder_as_a_whole(folder, monkeypatch):
    monkeypatch.setattr("reelkeep.data.labelling.recording.MOST_STRETCHES", 3)
    for name in "ab":
        elan_tiers(folder / f"{name}.eaf", {"actions": [("wave", 1, 3), ("clap", 5, 8)]})
    with pytest.raises(DataError, match="limit of 3 labelled"):
        read(folder)


def test_a_negative_frame_of_label_studio_is_refused(folder):
    with pytest.raises(DataError, match="negative number, -30"):
        read(studio(folder, [timeline(-30, 10)], fps=10))


def test_a_rate_below_one_is_the_seconds_of_a_frame(folder):
    assert read(studio(folder, [timeline(26, 75)], fps="0.04")) == BOTH[:1]
    assert read(studio(folder, [timeline(26, 75)]), fps=0.04) == BOTH[:1]


@pytest.mark.parametrize(
    ("attribute", "rate"), [("", 24), ('frameRate="25.0"', 25), ('frameRate="$r"', 20)]
)
def test_the_labelling_interface_gives_the_rate(attribute, rate, folder):
    content = {
        "annotation": {"result": [timeline(rate + 1, 3 * rate)]},
        "project": {"label_config": f'<View><Video name="video" {attribute}/></View>'},
        "task": {"data": {"video": "a.mp4", "r": 0.05}},
    }
    assert read(written(folder / "l.json", json.dumps(content))) == BOTH[:1]


def test_the_boxes_of_one_task_give_the_rate_of_all(folder):
    path = studio(folder, [timeline(31, 90)], [box(framesCount=300, duration=10)])
    assert read(path) == BOTH[:1]


def test_an_unknown_rate_is_asked_for_where_it_matters(folder, caplog):
    with pytest.raises(DataError, match=r"the video has 10, .* as `fps`"):
        read(studio(folder, [timeline(11, 30)]))
    write_video(folder / "a.mp4", map(numbered, range(100)), 25)
    assert read(studio(folder, [timeline(26, 75)])) == BOTH[:1]
    assert "so 25 a second is used" in caplog.text
    with pytest.raises(DataError, match=r"frame 400 up to 0\.7 s apart"):
        read(studio(folder, [timeline(26, 400)]))


def test_results_that_are_not_read_are_no_idle_time(folder):
    taxonomy = {"type": "taxonomy", "from_name": "t", "value": {"taxonomy": [["wave"]]}}
    with pytest.raises(DataError, match="only results of the types taxonomy"):
        idle(studio(folder, [taxonomy], []))
    path = studio(folder, [timeline(1, 100)], [taxonomy], [], fps=10)
    assert idle(path) == [("c", 0, 10)]


@pytest.mark.parametrize("delimiter", ",\t")
def test_label_studios_table_is_named(delimiter, folder):
    regions = json.dumps([timeline(25, 72)["value"]])
    rows = [["annotation_id", "annotator", "id", "label", "video"], [1, 1, 1, regions, "a.mp4"]]
    for columns in slice(None), slice(3, None):
        with (folder / "l.csv").open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(row[columns] for row in rows)
        with pytest.raises(DataError, match=r"Label Studio.*JSON"):
            read(folder / "l.csv")


def test_elan_tiers_without_values_are_the_classes(folder):
    tiers = {"default": [], "wave": [("", 1, 3)], "clap": [("clap", 5, 8)]}
    path = elan_tiers(folder / "a.eaf", tiers)
    assert read(path) == BOTH
    assert read(path, tier="clap") == BOTH[1:]
    assert idle(path) == [("a", 0, 1), ("a", 3, 5), ("a", 8, 10)]


def test_elan_tiers_with_and_without_values_need_a_choice(folder):
    tiers = {"wave": [("", 1, 3)], "clap": [("loud", 5, 8)], "notes": [("dark", 0, 9)]}
    with pytest.raises(DataError, match=r"those in 'wave' have none\. Choose one with `tier`"):
        read(path := elan_tiers(folder / "a.eaf", tiers))
    assert read(path, tier="wave, clap") == BOTH


@pytest.mark.parametrize("tier", ["default", "Actions"])
def test_an_export_without_stretches_is_never_idle(tier, folder, caplog):
    with pytest.raises(DataError, match="no annotation in it has a value"):
        idle(elan_tiers(folder / "a.eaf", {tier: [("", 1, 3)]}))
    elan_tiers(folder / "b.eaf", {tier: [("wave", 0, 8)]})
    assert idle(folder) == [("b", 8, 10)]
    assert "a.eaf is left out" in caplog.text


def test_a_recording_whose_labels_all_miss_it_is_never_idle(folder, monkeypatch):
    monkeypatch.chdir(folder)
    written(folder / "l.csv", "path,label,start,end\na.mp4,wave,1000,3000")
    cvat_export(folder / "l.xml", [cvat_task(1, "a.mp4", 900)], cvat_track("wave", 500, 600))
    for name in "l.csv", "l.xml":
        assert open_data(name, reading=Reading(gaps="idle")).labels == ["wave"]


@pytest.mark.parametrize(
    "text",
    [
        "1.000000\t3.000000\twave\n5.000000\t8.000000\tclap\n",
        "1,000000\t3,000000\twave\r\n\\\t80,5\t900,0\r\n4,0\t4,0\t\r\n5,000000\t8,000000\tclap",
        "1\t3\twave\n4\t4\tbeep\n5\t8\tclap",
        "Monday\n\nLabel;Start;End;Duration\nwave;0:01;0:03;2\nclap;0:05;0:08;3",
    ],
)
def test_labels_without_a_path_belong_to_the_video_of_their_name(text, folder):
    assert read(written(folder / "a.txt", text)) == read(folder) == BOTH
    clip = open_data(written(folder / "Labels 1.txt", text)).clips[0]
    assert "it names no video" in clip.fault


BORIS = (
    "Observation id,Source,Time offset (s),Subject,Behavior,Behavior type,Time,Media file name\n"
)


def boris(*events, source="player #1:C:/x/a.mp4", offset=0):
    rows = (f"o1,{source},{offset},{event},C:/x/a.mp4\n" for event in events)
    return BORIS + "".join(rows)


@pytest.mark.parametrize(
    "text",
    [
        "Observation id,Media file name,Behavior,Behavior type,Time\no1,a.mp4,wave,START,1.000\n"
        "o1,a.mp4,wave,STOP,3.000\no1,a.mp4,clap,START,5.000\no1,a.mp4,clap,STOP,8.000\n",
        boris(
            *("p,wave,START,11", "q,wave,START,11", "p,beep,POINT,12", "p,wave,STOP,13"),
            *("q,wave,STOP,13", "p,clap,START,15", "p,clap,STOP,18"),
            offset=10,
        ),
        "Observation id\to1\n\nMedia file(s)\n\nPlayer #1\t/x/a.mp4\n\nTime offset (s)\t0.0\n\n"
        "Time\tMedia file path\tTotal length\tSubject\tBehavior\tBehavioral category\tStatus\n"
        + "".join(
            f"{time}\t/x/a.mp4\t10.0\t\t{label}\t\t{status}\n"
            for _, label, *times in BOTH
            for time, status in zip(times, ["START", "STOP"], strict=True)
        ),
        "Observation id,Media file,Behavior,Behavior type,Start (s),Stop (s),Duration (s)\n"
        "o,T:/a.mp4,wave,STATE,1.000,3.000,2.000\no,T:/a.mp4,beep,POINT,4.000,4.000,NA\n"
        "o,T:/a.mp4,clap,STATE,5.000,8.000,3.000\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_the_tables_of_boris(text, encoding, folder):
    assert read(written(folder / "events.csv", text, encoding)) == BOTH


ELAN_TEXT = "ELAN's export as tab-delimited text.* give the .eaf"
VIA = "an export of VIA.* a list with the columns"


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("l.csv", boris("p,wave,START,1"), "line 2: 'wave' is not one of a pair"),
        ("l.csv", boris("p,wave,POINT,1"), "marks a point"),
        ("l.csv", boris("p,wave,POINT,1", source="player #1:b.mp4;a.mp4"), "several videos"),
        ("l.csv", "path,label,at,edge\na.mp4,x,1,start\na.mp4,x,3,stop", "START and .* STOP"),
        ("l.csv", "path,label,time\na.mp4,x,1\na.mp4,y,3", "at a moment of its video"),
        ("a.txt", "hands\t\t00:00:01.000\t1.0\t00:00:03.000\t3.0\twave\n", ELAN_TEXT),
        ("a.txt", "hands\tAnn\t1000\t3000\t2000\t\n", ELAN_TEXT),
        ("a.txt", "hands\t1.0\t3.0\twave\ta.eaf\n", ELAN_TEXT),
        ("l.txt", "actions\tanna\t1.0\t3.0\twave\ta.mp4\n", ELAN_TEXT),
        ("l.txt", "hands\t\t1.0\t3.0\twave\ta.mp4\nhands\t\t4.0\t5.0\t\ta.mp4", ELAN_TEXT),
        ("l.txt", "hands\t1.0\t3.0\t2.0\twave\tx.mp4\t/videos/x.mp4\n", ELAN_TEXT),
        ("a.txt", "Begin Time - ss.msec\tEnd Time - ss.msec\thands\n1.0\t3.0\twave", ELAN_TEXT),
        ("a.txt", '"#file:///x/a.mp4 -- offset: 0"\nhands\t\t1.0\t3.0\twave', ELAN_TEXT),
        (
            "l.csv",
            "# Exported using VGG Image Annotator\n"
            '"1_x","[""a.mp4""]",1,3,"{""TEMPORAL-SEGMENTS"":""wave""}"',
            VIA,
        ),
        ("l.json", '{"project": {"vid_list": ["1"]}, "file": {"1": {"fname": "a.mp4"}}}', VIA),
        ("l.json", '{"_via_settings": {}, "_via_img_metadata": {}}', VIA),
        ("a.txt", "1.000000\t3.000000\t\n", "line 1: no label"),
        ("l.xlsx", "PK", "a spreadsheet.* Save it as CSV"),
        ("l.boris", "{}", "a BORIS project.* aggregated"),
    ],
)
def test_what_cannot_be_read_is_named_with_a_remedy(name, text, cause, folder):
    for opening in open_data, open_inputs:
        with pytest.raises(DataError, match=f"{name}.*{cause}"):
            opening(written(folder / name, text))


def test_a_folder_of_exports_that_are_not_read_says_so(folder):
    written(folder / "a.txt", "hands\t\t1.0\t3.0\twave\n")
    with pytest.raises(DataError, match=ELAN_TEXT):
        read(folder)
    elan(folder / "a.eaf", "a.mp4", [("wave", 10, 29)], 10)
    assert read(folder) == BOTH[:1]


@pytest.mark.parametrize("form", [".10f", ".5E"])
def test_a_spreadsheets_fractions_of_a_day_are_refused(form, folder):
    rows = "".join(f"a.mp4,{x},{a / 86400:{form}},{b / 86400:{form}}\n" for _, x, a, b in BOTH)
    with pytest.raises(DataError, match=r"line 2: .* fractions of a day"):
        read(written(folder / "l.csv", f"path,label,start,end\n{rows}"), gaps="idle")


def test_a_range_shorter_than_a_frame_is_no_clip(folder, caplog):
    path = written(folder / "l.csv", "a.mp4,x,,1,1.1\na.mp4,x,,2,2.05\na.mp4,x,,3,3")
    faults = [clip.fault or "" for clip in open_data(path).clips]
    assert ["shorter than one frame" in fault for fault in faults] == [False, True, True]
    path = elan(folder / "a.eaf", "a.mp4", [("wave", 100, 299), ("slip", 500, 502)], 100)
    assert read(path) == BOTH[:1]
    assert "left out 1 label shorter than a frame, such as 'slip'" in caplog.text


@pytest.mark.parametrize("end", ["25", "10.5", ""])
def test_only_the_part_of_a_range_within_its_video_counts(end, folder):
    path = written(folder / "l.csv", f"path,label,start,end\na.mp4,x,9.99,{end}\nb.mp4,x,9.9,{end}")
    short, whole = open_data(path).clips
    assert "shorter than one frame" in short.fault
    assert not whole.fault


def test_a_label_that_barely_reaches_into_its_video_is_left_out(folder, caplog):
    path = elan(folder / "a.eaf", "a.mp4", [("wave", 100, 299), ("slip", 999, 2499)], 100)
    assert read(path) == BOTH[:1]
    assert "shorter than a frame, such as 'slip'" in caplog.text


@pytest.mark.parametrize("row", ["wave\t1\t3", "wave\ttrain\t1\t3", "train\t1\t3\twave"])
def test_a_list_that_ends_with_its_paths_is_not_taken_for_elans_text(row, folder):
    assert read(written(folder / "l.txt", f"{row}\ta.mp4\n")) == BOTH[:1]
