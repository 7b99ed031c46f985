import csv
import html
import json
import os
import re
import shutil
import subprocess
import sys
from statistics import fmean, stdev
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from PIL import Image

from reelkeep.report.plots import confused_classes, label, plot_style
from reelkeep.research.report import plots, tables
from reelkeep.research.report import write as overview
from reelkeep.research.report.results import for_file, read_results
from reelkeep.research.report.table_files import Column, Table
from reelkeep.research.report.write import write_report
from support.results import read, run_bench, write
from support.samples import contents, write_split_features

WITH_TSNE = True

# A missing glyph, and a layout that does not fit, are warnings to matplotlib.
pytestmark = pytest.mark.filterwarnings("error::UserWarning", "error::RuntimeWarning")

NAMES = ["<b>x</b>", r"$a_b\x$", "=1+1", "../x", "50%_&", "太极拳"]
VARIANT = r"=../<b>$\x$</b> 太"
PAPER = {"accuracy": 95.1, "metric": "final_accuracy", "memory_mib": 3.1, "source": "Table 1"}
DEPARTURE = "epochs is 3, not <i>50</i>."


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """The report of essential, and of finetune under an odd name, on odd classes."""
    folder = tmp_path_factory.mktemp("report")
    data = write_split_features(folder / "f.npz", NAMES)
    settings = {"epochs": 3, "exemplars": 2, "mean_frame": False}  # Weak enough to make mistakes.
    results = run_bench(data, folder, ["essential", "finetune"], 2, [1, 2], **settings)
    results["settings"] |= {"metric": "final_accuracy", "departures": [DEPARTURE]}
    results["settings"]["warnings"] = ["A source video is on both sides."]
    results["settings"]["clips"]["missing"] = 12
    for run in results["runs"]:
        run |= {"published": PAPER} if run["method"] == "essential" else {"name": VARIANT}
    write_report(write(folder, results))
    return folder


@pytest.fixture
def results(folder):
    return read(folder)


def table(folder, name):
    with (folder / "tables" / f"{name}.csv").open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def page(folder):
    return (folder / "report.html").read_text(encoding="utf-8")


def test_every_plot_and_table_is_on_the_page_and_in_files(folder):
    own = ["1-essential", "2-b-x-b"]
    plots = {
        *("accuracy-over-tasks", "accuracy-against-memory", "memory-over-tasks", "per-class"),
        *("task-accuracy-when-learned", "task-accuracy-at-the-end", "retrieval-distances"),
        *("tsne-retrieval-1-essential", "tsne-prompt-1-essential"),
        *(f"{kind}-{name}" for kind in ("accuracy-matrix", "confusions") for name in own),
    }
    assert {file.stem for file in folder.glob("plots/*.svg")} == plots
    assert page(folder).count('src="data:image/svg+xml') == len(plots)
    for name in plots:
        assert ElementTree.parse(folder / "plots" / f"{name}.svg").getroot().tag.endswith("svg")
        with Image.open(folder / "plots" / f"{name}.png") as picture:
            assert np.asarray(picture.convert("L")).std() > 5
    names = set(re.findall('<table id="(.*?)"', page(folder)))
    assert names >= {"summary", "published", "memory", "per-class", "confusions", "runs"}
    for ending in "csv", "tex":
        assert {file.stem for file in folder.glob(f"tables/*.{ending}")} == names
    assert not re.search(r'<script|<link|url\(|@import|(src|href)="(?!data:|#)', page(folder))


def test_tables_hold_the_mean_and_spread_of_the_runs(folder, results):
    runs = results["runs"][:2]
    finals = [run["final_accuracy"] for run in runs]
    row = table(folder, "summary")[0]
    assert list(row)[1] == "Final accuracy (%) mean"  # The headline comes first.
    assert float(row["Final accuracy (%) mean"]) == pytest.approx(fmean(finals), abs=1e-4)
    assert float(row["Final accuracy (%) sd"]) == pytest.approx(stdev(finals), abs=1e-4)
    assert int(row["Memory, total (bytes)"]) == runs[0]["memory"]["total"]
    assert f"{fmean(finals):.1f} ± {stdev(finals):.1f}" in page(folder)

    second = table(folder, "task-accuracy")[1]
    for column, after in ("When learned (%) mean", 1), ("At the end (%) mean", 2):
        assert float(second[column]) == fmean(run["accuracy_matrix"][after][1] for run in runs)
    first = table(folder, "accuracy-matrix-1-essential")[0]
    assert first["Task 1 mean"] and not first["Task 2 mean"]
    overall = table(folder, "retrieval-distances")[0]
    learned = fmean(row["learned"] for run in runs for row in run["diagnostics"]["distances"])
    assert float(overall["Retrieved mean"]) == pytest.approx(learned, abs=1e-4)


def test_the_papers_figure_is_labelled_and_has_the_departures_beside_it(folder, results):
    [row] = table(folder, "published")
    ours = fmean(run["final_accuracy"] for run in results["runs"][:2])
    assert float(row["The paper's (%)"]) == 95.1 and row["Source"] == "Table 1"
    assert float(row["Difference"]) == pytest.approx(ours - 95.1, abs=1e-4)
    top = html.unescape(page(folder).partition("<h2>")[0])
    assert "95.1" in top and DEPARTURE in top
    assert "on both sides" in top and "missing, left out: 12" in top
    latex = (folder / "tables" / "published.tex").read_text(encoding="utf-8")
    assert DEPARTURE in latex and "% Warning: A source video is on both sides." in latex


def test_total_memory_stands_beside_the_papers_formula(folder):
    headers = [table(folder, file.stem)[0].keys() for file in folder.glob("tables/*.csv")]
    with_formula = [header for header in headers if "Memory, paper's formula (bytes)" in header]
    assert len(with_formula) == 5
    assert all("Memory, total (bytes)" in header for header in with_formula)


def test_zero_memory_has_a_place_on_the_log_axis(folder):
    with plot_style([]):
        [axes] = plots.against_accuracy(read_results(folder)).axes
    ticks = {tick.get_text(): tick.get_position()[0] for tick in axes.get_xticklabels()}
    places = [x for line in axes.lines if line.get_marker() != "None" for x in line.get_xdata()]
    assert min(places) == ticks["0"] == min(ticks.values())
    assert axes.get_xlim()[0] < min(places) and max(places) < axes.get_xlim()[1]
    assert [line.get_ydata()[0] for line in axes.lines if line.get_marker() == "*"] == [95.1]
    assert list(plots.ByteScale([0, 0]).ticks.values()) == ["0"]


def test_names_stay_text_in_html_csv_and_latex(folder):
    assert "<b>x" not in page(folder) and "<i>" not in page(folder)
    assert all(name in html.unescape(page(folder)) for name in (*NAMES, VARIANT))
    rows = table(folder, "per-class")
    assert {row["Class"] for row in rows} == {*NAMES, "'=1+1"} - {"=1+1"}
    assert f"'{VARIANT} mean" in rows[0]
    latex = (folder / "tables" / "per-class.tex").read_text(encoding="utf-8")
    for cell in r"50\%\_\& &", r"\$a\_b\textbackslash{}x\$ &", r"\textless{}b\textgreater{}x":
        assert cell in latex

    odd = Table("t", "T", [Column("a", "text"), Column("b")], [["[x]--", [-1]], [" @y", None]])
    assert "{[}x{]}-{}- & -1.0 \\\\\n @y & -- \\\\" in odd.latex()
    assert odd.csv().splitlines() == ["a,b mean,b sd", "[x]--,-1.0,", "' @y,,"]
    assert [for_file(1, "../X"), for_file(2, "太"), for_file(3, "x" * 300)] == [
        "1-x",
        "2",
        "3-" + "x" * 38,
    ]


def test_labels_are_short_and_have_no_missing_glyph():
    with plot_style([]):  # Only matplotlib's own font.
        assert label("é太") == r"é\u592a"
        assert label("Pushing something from left to right", 15) == "Pushing…o right"
        assert not label("_hidden").startswith("_")
    with plot_style(["\N{SCRIPT SMALL G}"]):  # Not in that font, but in another of matplotlib's.
        assert label("\N{SCRIPT SMALL G}") == "\N{SCRIPT SMALL G}"


def test_many_classes_tasks_and_methods_stay_readable(tmp_path):
    data = write_split_features(tmp_path / "f.npz", [f"class {i}" for i in range(400)], 2, 1)
    results = run_bench(data, tmp_path, ["gist"], 15, [1])
    [run] = results["runs"]
    run["per_class"]["class 399"] = 0
    run["confusions"].append(["class 399", "class 77", 9])
    results["runs"] = [run | {"name": f"variant {i} " + "long " * 30} for i in range(10)]
    big = read_results(write(tmp_path, results))
    with plot_style([]):
        hardest, confused = plots.per_class(big), plots.confusions(big.groups[0])
        for figure in (
            hardest,
            confused,
            plots.over_tasks(big),
            plots.matrix(big, big.groups[0]),
        ):
            figure.draw_without_rendering()
            axes, drawn = figure.axes[0], figure.get_tightbbox()
            assert max(len(axes.get_xticks()), len(axes.get_yticks())) <= 16
            assert drawn.x0 >= 0 and drawn.x1 <= figure.get_figwidth()
            assert axes.get_position().width > 0.4
    assert "class 399" in [tick.get_text() for tick in hardest.axes[0].get_yticklabels()]
    confused = confused_classes(big.groups[0].mistakes, big.groups[0].clips)
    assert {"class 399", "class 77"} <= set(confused)


def test_a_report_of_one_task_replaces_the_earlier_one_and_loads_no_torch(folder, tmp_path):
    out = shutil.copytree(folder, tmp_path / "out")
    (out / "plots" / "mine.svg").write_text("<svg/>")
    run_bench(out / "f.npz", out, ["gist"], len(NAMES), [1])
    command = [sys.executable, "-X", "importtime", "-m", "reelkeep", "report", out]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"Report: {out / 'report.html'}\n"
    assert "torch" not in {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert (out / "plots" / "mine.svg").exists() and not list(out.glob("*/*essential*"))
    assert re.findall("<h2>(.*)</h2>", page(out))[:3] == ["Accuracy", "Memory", "Classes"]
    assert table(out, "summary")[0]["Final accuracy (%) sd"] == ""


def test_the_same_results_give_the_same_files_whatever_the_users_style(results, tmp_path):
    run = results["runs"][0]
    for key in "name", "per_class", "confusions", "memory_by_task", "diagnostics":
        del run[key]  # A report does without these.
    write(tmp_path, results | {"runs": [run | {"method": "a\x1b\udcff"}]})
    write_report(tmp_path)
    before = contents(tmp_path)
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        write_report(tmp_path)
        assert matplotlib.rcParams["font.size"] == 30
    assert contents(tmp_path) == before
    assert r"a\x1b\udcff reaches" in page(tmp_path)


def test_without_tsne_points_the_report_says_how_to_get_them(results, tmp_path):
    run = results["runs"][0]
    run["diagnostics"]["tsne"] = None
    for row in run["diagnostics"]["distances"]:
        row["random"] = None  # As for retrieval without a prompt.
    write_report(write(tmp_path, results | {"runs": [run]}))
    assert 'pip install "reelkeep[tsne]"' in html.unescape(page(tmp_path))
    assert (tmp_path / "plots" / "retrieval-distances.svg").exists()
    assert not list(tmp_path.glob("plots/tsne*"))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda r: r.update(format_version=99), "a newer reelkeep wrote it"),
        (lambda r: r.pop("format_version"), "no format_version"),
        (lambda r: r.update(runs=[]), "runs: List should have at least 1"),
        (lambda r: r["runs"][1].pop("memory"), "runs.1.memory: Field required"),
        (lambda r: r["runs"][0].update(final_accuracy=float("nan")), "runs.0.final_accuracy"),
        (lambda r: r["runs"][0]["accuracy_matrix"].pop(), "accuracy_matrix does not fit"),
        (lambda r: r["runs"][0]["memory_by_task"].pop(), "memory_by_task does not fit"),
        (lambda r: r["settings"].update(metric="seed"), "settings.metric"),
    ],
)
def test_damaged_or_newer_results_are_refused(cli, results, tmp_path, damage, message):
    damage(results)
    error = cli("report", write(tmp_path, results), code=2).err
    assert str(tmp_path / "results.json") in error and message in error
    assert [file.name for file in tmp_path.iterdir()] == ["results.json"]


def test_missing_or_cut_results_are_refused(cli, results, tmp_path):
    assert "Give the folder that `reelkeep bench`" in cli("report", tmp_path, code=2).err
    (tmp_path / "results.json").write_text(json.dumps(results)[:500])
    assert "not JSON" in cli("report", tmp_path, code=2).err


def test_essentials_unweighted_figure_is_a_star_on_the_weighted_axis(results, tmp_path):
    results["settings"]["metric"] = "average_accuracy"
    for metric, stars in ("average_accuracy_unweighted", [95.1]), ("final_accuracy", []):
        results["runs"][0]["published"]["metric"] = metric
        with plot_style([]):
            [axes] = plots.against_accuracy(read_results(write(tmp_path, results))).axes
        assert [line.get_ydata()[0] for line in axes.lines if line.get_marker() == "*"] == stars


@pytest.mark.parametrize("method", ["gist", "mine.py:Mine"])
def test_the_papers_formula_is_left_out_where_it_does_not_apply(results, tmp_path, method):
    kept = {"total": 2048, "paper": 0}
    run = results["runs"][2] | {"method": method, "memory": kept, "memory_by_task": [kept] * 3}
    found = read_results(write(tmp_path, results | {"runs": [run]}))
    assert "and keeps 2.0 KiB, beside " in overview.finding(found)
    assert tables.memory(found).rows[0][1:3] == [2048, None]
    with plot_style([]):
        [axes] = plots.against_accuracy(found).axes
        assert [a.get_title() for a in plots.memory_over_tasks(found, found.groups).axes] == [
            "Total"
        ]
    assert [x for line in axes.lines for x in line.get_xdata()] == [11]


def test_new_results_take_the_old_report_away(folder, tmp_path):
    out = shutil.copytree(folder, tmp_path / "out")
    (out / "plots" / "mine.svg").write_text("<svg/>")
    run_bench(out / "f.npz", out, ["gist"], 3, [1])
    assert not (out / "report.html").exists()
    assert [file.name for file in out.glob("*/*")] == ["mine.svg"]
    shutil.copy(folder / "report.html", out)
    run_bench(out / "f.npz", out, ["gist"], 3, [1])  # The same results keep their report.
    assert (out / "report.html").exists()
    (out / "report.html").write_text("mine")
    run_bench(out / "f.npz", out, ["gist"], 3, [2])
    assert page(out) == "mine"


# The report, with scripts off, in a frame as wide as a phone and in one as wide as a desktop.
FRAMES = """<!doctype html><meta charset="utf-8">
<iframe width="360" sandbox="allow-same-origin" srcdoc="PAGE"></iframe>
<iframe width="1280" sandbox="allow-same-origin" srcdoc="PAGE"></iframe>
<script>
onload = () => {
  document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(frame => {
    const page = frame.contentDocument, root = page.documentElement;
    page.querySelectorAll("details").forEach(details => details.open = true);
    return {
      overflow: root.scrollWidth - root.clientWidth,
      pictures: [...page.images].map(image => image.naturalWidth && image.width),
      classes: [...page.querySelectorAll("#per-class td:first-child")].map(cell => cell.innerText),
    };
  }));
};
</script>"""


def test_the_report_in_a_browser(folder, tmp_path):
    browsers = map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))
    if not (browser := next(filter(None, browsers), None)):
        pytest.skip("needs Chromium on the PATH")
    frames = tmp_path / "frames.html"
    frames.write_text(FRAMES.replace("PAGE", html.escape(page(folder))), encoding="utf-8")
    command = [browser, "--headless", "--no-first-run", f"--user-data-dir={tmp_path / 'profile'}"]
    off = "gpu", "quic", "background-networking", "component-update", "sync"
    command += [f"--disable-{feature}" for feature in off]
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        command.append("--no-sandbox")
    dom = subprocess.run(
        [*command, "--dump-dom", frames.as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    phone, desktop = json.loads(html.unescape(re.search("<body>(.*)</body>", dom, re.S)[1]))
    for seen in phone, desktop:
        assert seen["overflow"] == 0
        assert len(seen["pictures"]) == len(list(folder.glob("plots/*.svg")))
        assert min(seen["pictures"]) >= 300
        assert sorted(seen["classes"]) == sorted(NAMES)
