"""An error holds its facts, and words them for Python."""

import pickle

import pytest

from reelkeep import DataError, Problem, UnusableClipsError, VideoError
from reelkeep.core.errors import Command, Option, Remedy

REMEDY = Remedy("Give {} to {}, for {!r}.", Option("skip_bad", True), Command("learn"), "{--a}")


def test_python_is_told_its_own_arguments_and_users_text_stays_text():
    error = DataError("it is empty.", REMEDY, "Nothing was changed.", input="a.csv")
    assert (error.input, error.cause) == ("a.csv", "it is empty.")
    said = "a.csv: it is empty. Give `skip_bad=True` to `learn`, for '{--a}'. Nothing was changed."
    assert error.args == (str(error),) == (said,)


@pytest.mark.parametrize(
    "error",
    [
        DataError("it is empty.", REMEDY, input="a.csv"),
        VideoError("a.mp4", "damaged", REMEDY),
        UnusableClipsError([Problem("a.mp4", "damaged")], REMEDY),
    ],
    ids=["data", "video", "clips"],
)
def test_an_error_crosses_between_processes_whole(error):
    copy = pickle.loads(pickle.dumps(error))
    assert (type(copy), str(copy), copy.input) == (type(error), str(error), error.input)
