import csv
import io
import random
import unicodedata
from functools import partial

import pytest
from hypothesis import given
from hypothesis import strategies as st

from reelkeep import DataError
from reelkeep.data.clips import MOST_CLIPS
from reelkeep.data.lists.tables import MOST_LIST_BYTES, read_text, seconds
from reelkeep.data.sources import open_data, open_inputs
from reelkeep.research.datasets.annotations import Entry
from reelkeep.research.datasets.locate import locate_videos
from reelkeep.research.datasets.registry import DATASETS, read_annotations

VIDEOS = ["a.mp4", "my clips/take 2.mov", "v/b, c.mp4", "v/été.avi", "v/x;y.mp4", "raw/7.dav"]
FRAMES = ["frames/one", "frames/take two"]
LABELS = ["wave", "café", "run, fast", "pour tea", "action"]
TITLES = {
    "path": ["path", "File Name", "VIDEO", "video_path", "Datei", "Where"],
    "label": ["label", "Class", "ACTION", "class name", "Activity"],
    "split": ["split", "Subset", "SET"],
    "start": ["start", "Start (s)", "start_time", "From"],
    "end": ["end", "End (s)", "END_SEC", "To"],
}
nfd = partial(unicodedata.normalize, "NFD")


def touch(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lists")
    touch(folder, *VIDEOS, *(f"{name}/1.jpg" for name in FRAMES))
    return folder


def read(root, content, name="l.csv"):
    (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return [
        (c.path.relative_to(root).as_posix(), c.label, c.split, c.start_seconds, c.end_seconds)
        for c in open_data(root / name, need_labels=False).clips
    ]


def messy_list(seed):
    """A list's bytes in a random mix of forms, and the clips that it means."""
    r = random.Random(seed)
    names = ["path", *r.choice([[], ["label"], ["label", "split"], ["label", "start", "end"]])]
    names = list(TITLES) if r.random() < 0.3 else names
    delimiter, header, comma = r.choice(",;\t| "), r.random() < 0.6, r.random() < 0.4
    slash, clock = r.choice("/\\"), r.choice([0, 0, 2, 3])
    encoding = r.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"])
    form = "NFC" if encoding == "cp1252" else r.choice(["NFC", "NFD"])

    def time(value):
        parts = [f"{value // 3600:02.0f}", f"{value // 60:.0f}", f"{value % 60:05.2f}"]
        text = ":".join(parts[-clock:]) if clock else f"{value:g}"
        return text.replace(".", ",") if comma else text

    if r.random() < 0.5:
        r.shuffle(names)
        if not header and "start" in names:
            at = sorted([names.index("start"), names.index("end")])
            names[at[0]], names[at[1]] = "start", "end"
    rows, meant = [[r.choice(TITLES[name]) for name in names]] * header, []
    for path in r.sample(VIDEOS + FRAMES, r.randint(1, 5)):
        start = r.randrange(2000) / 4
        clip = {"path": path, "label": r.choice(LABELS), "split": r.choice(["train", "test"])}
        clip |= {"start": start, "end": start + 2.5}
        blank = {"path": "", "label": "", "split": "", "start": None, "end": None}
        meant.append(tuple(clip[name] if name in names else blank[name] for name in TITLES))
        clip |= {"path": path.replace("/", slash), "split": clip["split"].title()}
        clip |= {"start": time(clip["start"]), "end": time(clip["end"])}
        rows.append([clip[name] for name in names])
    trailing = [""] * r.choice([0, 0, 2])
    rows = [row + trailing for row in rows]
    rows.insert(r.randrange(len(rows) + 1), r.choice([[], [""] * len(names)]))
    text, ending = io.StringIO(), r.choice(["\n", "\r\n", "\r"])
    if delimiter != " " and r.random() < 0.2:
        text.write(f"sep={delimiter}{ending}")
    if r.random() < 0.4:
        title = r.choice(["My clips", "Kitchen recordings, week 2", "Export 2024-03-01"])
        text.write(title + ending * r.randint(1, 2))
    quoting = r.choice([csv.QUOTE_MINIMAL, csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
    csv.writer(text, delimiter=delimiter, lineterminator=ending, quoting=quoting).writerows(rows)
    if (encoding, ending) == ("cp1252", "\r"):  # This is Excel's "CSV (Macintosh)".
        encoding = "mac_roman"
    return unicodedata.normalize(form, text.getvalue()).encode(encoding), meant


def test_any_mix_of_forms_gives_the_clean_lists_clips(root):
    for seed in range(250):
        content, meant = messy_list(seed)
        assert read(root, content) == meant, content


def test_a_mangled_list_is_read_or_refused_by_name(root):
    for seed in range(150):
        r, content = random.Random(seed), bytearray(messy_list(seed)[0])
        for _ in range(3):
            content[r.randrange(len(content))] = r.choice(b'",; \t\n\0\xff:.9#')
        (root / "l.csv").write_bytes(content)
        try:
            assert len(open_inputs(root / "l.csv")[0])
        except DataError as error:
            assert "l.csv" in str(error)


@given(st.integers(0, 10**8))
def test_a_time_is_the_same_number_however_it_is_written(milliseconds):
    whole, part = divmod(milliseconds, 1000)
    minutes = f"{whole // 60}:{whole % 60:02}.{part:03}"
    hours = f"{whole // 3600}:{whole // 60 % 60:02}:{whole % 60:02},{part:03}"
    assert seconds(minutes, ",") == seconds(hours, ",") == milliseconds / 1000


A, TAKE = "a.mp4", "my clips/take 2.mov"


@pytest.mark.parametrize(
    ("text", "clips"),
    [
        (f"{TAKE} wave\nframes/take two clap", [(TAKE, "wave"), ("frames/take two", "clap")]),
        (f"label path\nwave {TAKE}\nclap gone 1.mp4", [(TAKE, "wave"), ("gone 1.mp4", "clap")]),
        (f"path     label\n{A}    wave\n{TAKE} clap", [(A, "wave"), (TAKE, "clap")]),
        (f"v/b, c.mp4\n{TAKE}\ngone 1.mp4", [("v/b, c.mp4", ""), (TAKE, ""), ("gone 1.mp4", "")]),
        ("gone 1.mp4\ngone 2.mp4", [("gone 1.mp4", ""), ("gone 2.mp4", "")]),
        ("frames/gone,x\nframes/one,y", [("frames/gone", "x"), ("frames/one", "y")]),
        (f"gone.dav\n{A}", [("gone.dav", ""), (A, "")]),
        (f"Videos,,\n{A},3,\n{TAKE},4,", [(A, "3"), (TAKE, "4")]),
        (f"My clips\n{A} wave", [(A, "wave")]),
        (f"{A},1,train,2,wave", [(A, "wave")]),
        (f"Aufnahme;Tätigkeit\n{A};wave", [(A, "wave")]),
        (f",path,label\n0,{A},x\n,path,label\n1,{TAKE},y", [(A, "x"), (TAKE, "y")]),
        (f"video,file,label\nMonday,{A},x", [(A, "x")]),
        (f"{A},train", [(A, "train")]),
        (f"{A},x\n._a.mp4,x\n__MACOSX/b.mp4,y\nx/.ipynb_checkpoints/a.mp4,z", [(A, "x")]),
        (".cache/a.mp4,x", [(".cache/a.mp4", "x")]),
    ],
)
def test_lists_as_people_type_them(root, text, clips):
    assert [clip[:2] for clip in read(root, text)] == clips


@pytest.mark.parametrize(
    ("rows", "spans"),
    [
        ("a.mp4;x;;1,125;2,5", [(1.125, 2.5)]),
        ("a.mp4;x;;1.125;2.375", [(1.125, 2.375)]),
        ("a.mp4;x;;1.200,5;1\xa0300", [(1200.5, 1300)]),
        ("a.mp4,x,,90 s,75:30", [(90, 4530)]),
        ("path label start end\na.mp4 x  5\na.mp4 x 7 ", [(None, 5), (7, None)]),
    ],
)
def test_times_that_can_be_read_in_one_way(root, rows, spans):
    assert [clip[3:] for clip in read(root, rows)] == spans


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a.mp4;x;;950;1.200", "line 1: '1.200' may have decimals or .* write 1.2000 or 1200"),
        ("a.mp4,x,,1:75,", "line 1: '1:75' is not a time"),
        ("a.mp4,x\na.mp4,run, fast", "line 2: it is unclear what 'run' and 'fast' stand for"),
        ("a.mp4,x,12,3", "line 1: it is unclear .* add a header"),
        ("path,label,\na.mp4,run, fast", r"line 2: more than 2 values \('fast'\); put quotes"),
        ("a.mp4 x train 1 2\na.mp4 x train     5", "line 2: '5' may be the start or end"),
        ('path,label,note\na.mp4,x,"so\nb.mp4,y,', "line 2: a quote is never closed"),
        ('a.mp4,"x\nb.mp4,y"', "line 1: .* holds a line break"),
        ("path,class,action\na.mp4,x,y", "line 1: 'class' and 'action' could each be the label"),
        ("path,label,start,duration\na.mp4,x,1,2", "line 1: the column 'duration' may be"),
        ("path,label,in,out\na.mp4,x,0:01,0:02", "line 1: the column 'in' may be the start"),
        ("id,path,label\n1,a.mp4,x,good", "line 2: more than 3 values"),
        ("path,label,t0,t1\na.mp4,x,1.5,2", "line 1: the column 't0' may be the start"),
        (b"\xef\xbb\xbfa.mp4,x\na.mp4,\xe9", "line 2: damaged text"),
        ("a.mp4,x\na.mp4,\u3001".encode("shift_jis"), "line 2: not UTF-8 or Windows-1252"),
        ("a.mp4,x".encode("utf-16")[:-1], "line 1: damaged text"),
        ("\u4f60\u597d".encode("utf-16") + b"a", "line 1: damaged text"),
    ],
)
def test_what_is_ambiguous_is_refused_with_line_and_value(root, content, message):
    with pytest.raises(DataError, match=message):
        read(root, content)


def test_what_is_assumed_is_said(root, caplog):
    assert read(root, "Week 2\nWo;Was\na.mp4;café".encode("cp1252"))[0][:2] == (A, "café")
    for said in "line 3: not UTF-8", "line 1: 'Week 2' is taken", "'Was' is taken for the label":
        assert said in caplog.text


@pytest.mark.parametrize(
    "content",
    [
        '"path" "label"\n"1" "a.mp4" "x, y"',  # R's write.table
        'id,path,label\n1,a.mp4,"x, y",',  # This number has its title.
        '"label;path"\n"x, y;a.mp4"',
        '"path,label"\n"a.mp4,""x, y"""\n',  # Excel, set to semicolons
        "# " + "long " * 99 + '\na.mp4,"x, y"',
    ],
)
def test_what_other_tools_add_is_taken_off(root, content):
    assert [clip[:2] for clip in read(root, content)] == [(A, "x, y")]


def test_a_comment_that_names_a_file_gets_a_warning(tmp_path, caplog):
    touch(tmp_path, "# 1.mp4", "b.mp4")
    assert len(read(tmp_path, "# clips\n# 1.mp4,x\nb.mp4,y")) == 1
    assert "line 2 is taken for a comment" in caplog.text and "line 1" not in caplog.text
    assert len(read(tmp_path, '"# 1.mp4",x\nb.mp4,y')) == 2


def test_clips_to_predict_need_not_all_have_labels(root):
    (root / "l.csv").write_text("path,label\na.mp4,x\nraw/7.dav,")
    assert open_inputs(root / "l.csv")[0].labels == ["x", ""]


@pytest.mark.parametrize("text", [r"C:\clips\a.mp4", "D:/a.mp4", r"\\server\share\a.mp4"])
def test_a_windows_path_is_an_unusable_clip(root, text):
    (root / "l.csv").write_text(f"{text},x\na.mp4,x")
    foreign, fine = open_data(root / "l.csv").clips
    assert foreign.name == text and "a Windows path" in foreign.fault and not fine.fault


def test_a_file_is_found_in_either_unicode_form(tmp_path):
    stored = f"{nfd('été')}/où.mp4"
    touch(tmp_path, stored)
    assert [clip[0] for clip in read(tmp_path, f"été/où.mp4\n{nfd(stored)}")] == [stored] * 2


def test_clutter_in_a_mapping_is_neither_clip_nor_class(tmp_path):
    touch(tmp_path, "wave/1.mp4", "wave/._1.mp4", ".DS_Store", "__MACOSX/a.mp4", ".git/a.mp4")
    touch(tmp_path, "wave/day/.ipynb_checkpoints/1.mp4", "wave/day/2.mp4", "wave/day/__MACOSX/a")
    globbed = {entry.name: sorted(entry.glob("*")) for entry in tmp_path.iterdir()}
    for data in tmp_path, globbed, {entry.name: entry for entry in tmp_path.iterdir()}:
        clips = [(clip.path.name, clip.label) for clip in open_data(data).clips]
        assert clips == [("1.mp4", "wave"), ("2.mp4", "wave")]


def test_benchmark_layouts_pass_over_clutter_and_unicode_forms(tmp_path):
    touch(tmp_path, "__MACOSX/b.avi", "__MACOSX/x_test_split1.txt", nfd("v/é.avi"))
    (tmp_path / nfd("café_test_split1.txt")).write_text("é.avi 1\nb.avi 2", encoding="utf-16")
    listing = read_annotations(tmp_path, "hmdb51", None)
    located = locate_videos(tmp_path, listing.entries, DATASETS["hmdb51"])
    assert listing.classes == ("café",) and located.data.labels == ["café"]
    assert [entry.video for entry in located.missing] == ["b"]


def test_kinetics_annotations_survive_a_spreadsheet(tmp_path):
    text = "sep=;\nKinetics\nTime End;Label;YouTube ID;Time Start\n1,2E+01;run;abc;2,0\n;;;"
    (tmp_path / "train.csv").write_text(text)
    entries = read_annotations(tmp_path, "kinetics400", None).entries
    assert entries == (Entry("abc", "run", "train", (2, 12)),)


def test_a_list_past_a_limit_is_refused_unparsed(tmp_path):
    with pytest.raises(DataError, match="over the limit of 5,000,000 clips"):
        read(tmp_path, "a\n" * (MOST_CLIPS + 1000))
    with (tmp_path / "l.csv").open("wb") as file:
        file.truncate(MOST_LIST_BYTES + 1)
    with pytest.raises(DataError, match=r"over the limit of 1\.0 GiB"):
        open_data(tmp_path / "l.csv")


@pytest.mark.parametrize("top", ["", "path,label\n", "My clips\n\npath,label\n"])
def test_the_limit_counts_clips_exactly(top, tmp_path, monkeypatch):
    for module in "rows", "tables":
        monkeypatch.setattr(f"reelkeep.data.lists.{module}.MOST_CLIPS", 300)
    rows = [f"{number}.mp4,a\n" for number in range(301)]
    (path := tmp_path / "long.csv").write_text(top + "".join(rows[1:]) + ",\n\n")
    assert len(open_data(path)) == 300
    path.write_text(top + "".join(rows))
    with pytest.raises(DataError, match="301 rows are over the limit of 300 clips"):
        open_data(path)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_an_empty_file_is_empty_in_every_encoding(encoding, tmp_path, caplog):
    (tmp_path / "empty.csv").write_bytes("".encode(encoding))
    assert read_text(tmp_path / "empty.csv") == ""
    assert not caplog.records


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_short_accented_names_are_read_as_written(encoding, tmp_path):
    for name in "é", "été", "ação", "día", "à-côté", "90°", "½", "€5":
        (tmp_path / "l.csv").write_bytes(f"a.mp4,{name}".encode(encoding))
        assert read_text(tmp_path / "l.csv") == f"a.mp4,{name}"


@pytest.mark.parametrize("title", ["group", "Group ID", "GROUP_NAME", "Gruppe"])
def test_a_group_column_is_read_as_text(root, title, caplog):
    rows = [
        f"{title};path;label",
        "007;a.mp4;wave",
        f" {nfd('Zoë')} ;v/été.avi;1",
        ";raw/7.dav;wave",
    ]
    (root / "groups.csv").write_text("\n".join(rows), encoding="utf-8")
    data = open_data(root / "groups.csv")
    assert (data.groups, data.labels) == (["007", "Zoë", ""], ["wave", "1", "wave"])
    assert caplog.messages == [f"{root / 'groups.csv'}: no group in 1 row, the first on line 4."]
