"""The figures for signing a model off. scikit-learn and SciPy are the oracles."""

import numpy as np
import pytest
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest
from sklearn import metrics

from reelkeep import Learner
from reelkeep.inference.evaluate import wilson_interval
from reelkeep.testing.toy import toy_features, write_features
from support.samples import write_classes

TAUGHT = ["a", "b", "c", "unknown"]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    """One of its classes has the name of a rejection, and must not be taken for one."""
    folder = tmp_path_factory.mktemp("evaluated")
    with Learner.open(folder / "model") as learner:
        learner.learn(write_features(folder / "t.npz", dict.fromkeys(TAUGHT, 9), noise=2))
    return folder / "model"


@given(st.integers(1, 10**5), st.floats(0, 1))
def test_the_interval_is_wilsons(count, share):
    expected = binomtest(right := round(share * count), count).proportion_ci(method="wilson")
    assert wilson_interval(right, count) == pytest.approx(100 * np.array(expected), abs=1e-6)


@given(st.dictionaries(st.sampled_from([*TAUGHT[1:], "y", "z"]), st.integers(1, 20)), st.booleans())
def test_the_figures_are_scikit_learns(model, counts, reject):
    features, labels = toy_features(counts | {"a": 5}, len(counts), noise=3)
    groups = np.resize(["x", "y", ""], len(labels))
    np.savez(data := model.parent / "test.npz", features=features, labels=labels, groups=groups)
    learner, rejection = Learner.load(model), {"reject": reject, "reject_rate": 10}
    result, scored = learner.evaluate(data, **rejection), np.isin(labels, TAUGHT) | reject
    predicted = np.array(learner.predict(data, **rejection))[scored]
    truth = np.where(np.isin(labels, TAUGHT), labels, "-")[scored]
    guesses = np.array(["-" if each.unknown else each.label for each in predicted])

    assert result.accuracy == pytest.approx(100 * metrics.accuracy_score(truth, guesses))
    names = sorted({*truth, *guesses} - {"-"})
    assert list(result.classes) == names
    options = {"labels": names, "zero_division": np.nan}
    *shares, clips = metrics.precision_recall_fscore_support(truth, guesses, **options)
    ours = [(own.precision, own.recall, own.f1, own.clips) for own in result.classes.values()]
    np.testing.assert_allclose(np.array(ours, float).T, [*100 * np.array(shares), clips])
    tested = {"labels": sorted({*truth} - {"-"}), "average": "macro"}
    assert result.macro_f1 == pytest.approx(100 * metrics.f1_score(truth, guesses, **tested))
    order, matrix = [*TAUGHT, "-"], np.zeros((5, 5))
    for cell in result.confusions:
        row = order.index(cell.label if cell.label in TAUGHT else "-")
        matrix[row, order.index(cell.predicted or "-")] += cell.clips
    assert (matrix == metrics.confusion_matrix(truth, guesses, labels=order)).all()
    assert list(result.groups) == ["x", "y"] and set(result.untested) == set(TAUGHT) - set(truth)
    assert result.groups["x"].accuracy == pytest.approx(
        100 * np.mean((truth == guesses)[groups[scored] == "x"])
    )
    wrong = sorted(predicted[truth != guesses], key=lambda each: -each.score)
    assert [each.input for each in result.mistakes] == [each.input for each in wrong]
    scores, right = np.array([each.score for each in predicted]), truth == guesses
    bins, gaps = np.minimum(scores * 15, 14).astype(int), (scores - right) * (guesses != "-")
    error = 100 * np.abs(np.bincount(bins, gaps)).sum() / max(np.sum(guesses != "-"), 1)
    assert (result.calibration_error or 0) == pytest.approx(error)
    if reject:
        own = result.rejection
        assert (own.false_rejects, own.false_accepts) == (matrix[:4, 4].sum(), matrix[4, :4].sum())
        assert (own.taught, own.untaught) == (matrix[:4].sum(), matrix[4].sum())
    else:
        assert result.rejection is None and sum(result.unlearned.values()) == np.sum(~scored)


def test_a_class_without_test_clips_has_no_part_in_macro_f1(cli, model, tmp_path):
    features, labels = toy_features({"a": 3, "b": 1}, noise=0.1)
    np.savez(data := tmp_path / "t.npz", features=features, labels=["a"] * len(labels))
    result = cli("evaluate", model, data, "--json").json
    assert result["classes"]["b"]["predicted"] == 1
    assert result["macro_f1"] == result["classes"]["a"]["f1"] == pytest.approx(600 / 7)
    lines = cli("evaluate", model, data).out.splitlines()
    assert lines[2].split()[:4] == ["b", "0", "1", "0.0"] and lines[2].count("0.0") == 1


def test_the_command_says_what_was_and_was_not_measured(cli, model, tmp_path):
    data = write_features(tmp_path / "t.npz", {"a": 4, "B": 2}, 5)
    result = cli("evaluate", model, data, "--reject-rate", 100)
    assert "False rejects: 4 of 4 clips of taught classes (100.0%)" in result.out
    assert "The reject rate is 100%" in result.out
    assert "False accepts: 0 of 2 clips" in result.out and "much like 'b'" in result.err
    assert "Not tested, for lack of clips: b, c, unknown." in result.out
    taught = write_features(tmp_path / "a.npz", {"a": 4}, 5)
    assert "False accepts: not measured" in cli("evaluate", model, taught, "--reject").out
    untaught = write_features(tmp_path / "z.npz", {"z": 4}, 5)
    cli("evaluate", model, untaught, "--reject-rate", 100, "--report", tmp_path / "r.html")
    assert "Every clip got the right answer" in (tmp_path / "r.html").read_text()
    assert "ends in .html" in cli("evaluate", model, data, "--report", data, code=2).err


def test_the_report_is_one_page_that_shows_the_worst_clips(cli, tiny, tmp_path):
    name = "<script>$red^$"
    clips = write_classes(tmp_path / "clips", ["red", "blue"])
    red, blue = (sorted(clips.glob(f"{colour}/*")) for colour in ("red", "blue"))
    with Learner.open(tmp_path / "model", backbone=tiny) as learner:
        learner.learn({name: red[:2], "blue": blue})
    rows = ["path,label,group", f"{red[2]},blue,<b>x", f"{blue[0]},blue,y", f"{red[2]},gone,y"]
    (data := tmp_path / "test.csv").write_text("\n".join(rows))
    report = tmp_path / "new folder/report.html"
    assert (
        cli("evaluate", tmp_path / "model", data, "--report", report, "--json").json["clips"] == 2
    )
    page = BeautifulSoup(report.read_bytes(), "html.parser")
    assert len(page.find_all("script")) == 1 and "Accuracy: 50.0% on 2 clips" in page.text
    kinds = [image["src"].partition(";")[0] for image in page.find_all("img")]
    assert kinds == ["data:image/svg+xml", "data:image/svg+xml", "data:image/jpeg"]
    assert f"blue was taken for {name}" in page.find(id="worst").text
    assert [cell.text for cell in page.select("#groups td:first-child")] == ["<b>x", "y"]
    assert "learned from 1 of these" in page.text and "untaught classes: gone" in page.text
