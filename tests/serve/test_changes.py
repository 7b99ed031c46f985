"""The routes that change a model."""

import logging
from pathlib import Path

from reelkeep import Learner
from reelkeep.core.errors import Command, ModelError, Option, Remedy
from reelkeep.serve.wording import ClientWording
from support.samples import contents, write_recording
from support.serving import serving


def test_rename_forget_and_undo_name_the_change_and_refuse_a_stale_one(model, clips, tiny):
    with serving(model, tiny) as client:
        first = client.ask("/api/model")[1]["revision"]
        renamed = client.ask("/api/rename", [], label="red", to="rot", revision=first)[1]
        assert renamed["last_change"] == "renaming “red” to “rot”"
        before = contents(model)
        for route in "/api/undo", "/api/forget", "/api/rename":
            assert client.ask(route, [], label="rot", to="x", revision=first)[0] == 409
        assert client.ask("/api/rename", [], label="rot", to=" ")[0] == 400
        assert contents(model) == before

        client.teach("rot", [clips / "green/0.mp4"])
        assert client.ask("/api/undo", [])[1]["undone"] == "adding 1 clip to “rot”"
        assert client.ask("/api/forget", [], label="blue")[1]["classes"] == ["rot"]


def test_removing_the_only_class_keeps_the_users_own_files(model, clips, tiny):
    (model / "notes.txt").write_text("mine")
    with serving(model, tiny) as client:
        client.ask("/api/forget", [], label="blue")
        assert client.ask("/api/forget", [], label="blue")[0] == 400
        assert client.ask("/api/forget", [], label="red")[1]["classes"] == []
        assert {path: data for path, data in contents(model).items() if data} == {
            Path("notes.txt"): b"mine"
        }
        assert client.teach("green", [clips / "green/0.mp4"], region="0,0,32,24")["report"]
        assert not client.ask("/api/model")[1]["can_reject"]
        status, answer = client.ask(
            "/api/learn", [clips / "red/0.mp4"], label="x", region="0,0,1,1"
        )
        assert status == 400 and "has a class already" in answer["error"]
    assert Learner.load(model).info().settings["region"] == (0, 0, 32, 24)
    assert (model / "notes.txt").read_text() == "mine"


def test_a_request_that_is_sent_twice_is_learned_once(model, clips, tiny):
    with serving(model, tiny) as client:
        first = client.teach("green", [clips / "green/0.mp4"], id="a")
        client.teach("white", [clips / "white/0.mp4"])
        again = client.ask("/api/learn", [clips / "green/0.mp4"], label="green", id="a")
        assert again == (202, first) and client.ask("/api/progress?id=a") == (200, first)
        assert client.ask("/api/progress?id=b")[0] == 404


def test_a_stretch_is_cut_to_the_length_of_the_taught_clips(model, clips, tiny, tmp_path):
    recording = write_recording(tmp_path / "day.mp4", {"red": 2, "green": 4})
    with serving(model, tiny) as client:
        for wrong in {"start": 3, "end": 2}, {"start": "nan"}, {"start": -1}:
            assert client.ask("/api/learn", [recording], label="green", **wrong)[0] == 400
        assert client.ask("/api/learn", [recording] * 2, label="green", start=1)[0] == 400
        late = client.teach("green", [recording], start=7, end=8)["error"]
        assert late == "day.mp4: the range starts at 7 s; the video ends at 6 s"
        assert client.teach("green", [recording], start=2, end=60)["report"]["learned"] == 4
    predictions = Learner.load(model).predict([clips / "green/0.mp4", clips / "red/0.mp4"])
    assert [each.label for each in predictions] == ["green", "red"]


def test_an_upload_is_kept_under_its_own_name_and_moves_if_taught_again(model, clips, tiny):
    with serving(model, tiny) as client:
        report = client.teach("blue", [clips / "red/0.mp4"])["report"]
    assert report["moves"] == [{"old": "red", "new": "blue", "clips": 1}]
    assert ("0.mp4", "blue") in [(clip.name, clip.label) for clip in Learner.load(model).clips()]


def test_messages_have_no_server_path_and_no_command_line(model, clips, tiny):
    with serving(model, tiny) as client:
        said = [
            client.ask("/api/undo", [])[1]["error"],
            client.ask("/api/rename", [], label="red", to="blue")[1]["error"],
            client.ask("/api/forget", [], label="a. --b `c`")[1]["error"],
        ]
    assert said == [
        "There is nothing to undo. One step is kept, but not before the first task or a removal.",
        "The model has a class 'blue' already.",
        "The model has no class 'a. --b `c`'.",
    ]


def test_a_client_is_told_only_the_remedies_that_it_can_follow():
    wording, heard = ClientWording(Path("model")), []
    operators = Remedy("Give {} a folder.", Option("backbone")), Remedy("Run {}.", Command("pull"))
    clients = Remedy("Give a longer {}.", Option("window"))
    error = ModelError("cannot be read.", *operators, clients, "Make room.", input=Path("model"))
    told = "The model's folder: cannot be read. Give a longer window. Make room."
    assert wording.error(error) == told
    with wording.warnings_to(heard.append):
        logging.getLogger("reelkeep.any").warning("It is --slow. %s %s", clients, operators[0])
        logging.getLogger("reelkeep.any").warning("%s", error)
    assert heard == ["It is --slow. Give a longer window.", told]
