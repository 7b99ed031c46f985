"""The HTTP API."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest

from reelkeep.encoders.encoding import LocalEncoding
from reelkeep.model.folder import ModelFolder
from reelkeep.serve.guard import Access
from reelkeep.serve.uploads import Uploads
from support.odd_videos import truncate
from support.samples import contents, write_recording
from support.serving import Client, serving
from support.streaming import eventually


@pytest.fixture
def uploads(tmp_path, monkeypatch):
    (folder := tmp_path / "uploads").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    return folder


@pytest.mark.slow
def test_predictions_during_a_learn_get_the_old_or_the_new_answer(model, clips, tiny, gate):
    probe = clips / "green/0.mp4"
    with serving(model, tiny) as client:

        def predict(number):
            if number == 60:
                gate.set()
            if number == 192:
                client.finished()
            status, answer = client.ask("/api/predict", [probe])
            return status, answer["label"], answer["score"]

        old = predict(0)
        assert client.ask("/api/learn", list(clips.glob("green/*")), label="green")[0] == 202
        for second in client.ask("/api/learn", [probe], label="x"), client.ask("/api/undo", []):
            assert second[0] == 409 and "busy" in second[1]["error"]
        with ThreadPoolExecutor(8) as pool:
            answers = list(pool.map(predict, range(200)))
        new = predict(0)
    assert old[0] == 200 and new[:2] == (200, "green") and set(answers) == {old, new}


def test_it_follows_changes_by_other_programs(cli, model, clips, tiny):
    with serving(model, tiny) as client:
        cli("rename", model, "red", "rot")
        assert client.ask("/api/predict", [clips / "red/0.mp4"])[1]["label"] == "rot"
        with ModelFolder(model).writing():
            assert client.ask("/api/learn", [clips / "green/0.mp4"], label="x")[0] == 409
        assert client.ask("/api/undo", [])[1]["classes"] == ["blue", "red"]


def test_nothing_of_an_upload_stays(model, clips, tiny, uploads, cache_folder, tmp_path):
    (bad := tmp_path / "bad.mp4").write_text("no video")
    good, before = clips / "green/0.mp4", contents(model)
    with serving(model, tiny) as client:
        answer = client.ask("/api/predict", [good], reject="true")[1]
        assert (answer["input"], answer["unknown"], len(answer["frames"])) == ("0.mp4", True, 8)
        assert client.ask("/api/timeline", [good])[1]["segments"][0]["unknown"]
        assert client.ask("/api/timeline", [good], window="soon")[0] == 400
        assert client.ask("/api/learn", [good], label=" ")[0] == 400
        failed = client.teach("green", [good, bad])
        assert failed["error"] == "bad.mp4: not a video in any known format"
        assert contents(model) == before
        assert client.teach("green", [good])["report"]["learned"] == 1
    assert not list(uploads.iterdir()) and not contents(cache_folder)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("clip.m3u8", "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\n{}\n#EXT-X-ENDLIST\n"),
        ("clip.mp4", "ffconcat version 1.0\nfile '{}'\n"),
        ("list.csv", "path,label\n{},red\n"),
    ],
)
def test_an_upload_opens_no_other_file(name, content, model, clips, tiny, tmp_path):
    (upload := tmp_path / name).write_text(content.format(clips / "red/0.mp4"))
    with serving(model, tiny) as client:
        for route in "/api/predict", "/api/timeline":
            status, answer = client.ask(route, [upload])
            assert status == 400 and answer["error"].startswith(f"{name}: ")
        status, answer = client.ask("/api/predict", [], file=clips / "red/0.mp4")
        assert status == 400 and "Paths and URLs are not read" in answer["error"]


def test_other_hosts_and_origins_are_refused(model, tiny):
    with serving(model, tiny) as client:
        own = f"localhost:{client.port}"
        assert client.ask("/api/model", headers={"Host": own, "Origin": f"http://{own}"})[0] == 200
        for headers in {"Host": "other.test"}, {"Origin": "http://other.test"}, {"Origin": "null"}:
            assert client.ask("/api/undo", [], headers)[0] == 403
        assert client.ask("/docs")[0] == 404


def test_beyond_loopback_a_token_is_needed(model, clips, tiny):
    assert Access.of("localhost", None, [], False, 1).token is None
    assert len(Access.of("0.0.0.0", None, [], False, 1).token) >= 32
    assert Access.of("127.0.0.1", None, ["proxy.test"], False, 1).token
    with serving(model, tiny, "0.0.0.0", "secret", ["videos.test"], read_only=True) as client:
        assert client.ask("/health") == (200, {"status": "ok"})
        assert client.ask("/api/model")[0] == 401
        assert client.ask("/api/model", headers={"Authorization": "Bearer wrong"})[0] == 401
        right = {"Authorization": "bearer secret", "Host": "videos.test"}
        assert client.ask("/api/predict", [clips / "red/0.mp4"], right)[0] == 200
        for route in "/api/learn", "/api/undo", "/api/rename", "/api/forget":
            assert client.ask(route, [], right) == (403, {"error": "This server is read-only."})


@pytest.mark.parametrize("chunked", [False, True])
def test_an_upload_past_the_limit_is_refused(chunked, model, clips, tiny, uploads):
    with serving(model, tiny, most=1000) as client:
        status, answer = client.ask("/api/predict", [clips / "red/0.mp4"], chunked=chunked)
    assert status == 413 and "limit of 1000 B" in answer["error"] and not list(uploads.iterdir())


def test_the_command_names_what_stops_it(cli, model, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "Cannot listen" in cli("serve", model, "--port", taken.getsockname()[1], code=2).err
    assert "no such model" in cli("serve", tmp_path / "typo", "--read-only", code=2).err


def test_warnings_reach_the_client_under_its_own_file_names(model, clips, tiny, tmp_path):
    truncate(cut := write_recording(tmp_path / "cut.mkv", {"red": 6}), 0.5)
    with serving(model, tiny) as client:
        assert client.ask("/api/predict", [clips / "red/0.mp4"])[1]["warnings"] == []
        for route in "/api/predict", "/api/timeline":
            (warning,) = client.ask(route, [cut])[1]["warnings"]
            assert warning.startswith("cut.mkv: cut short")
        said = "\n".join(client.teach("Red", [clips / "red/0.mp4", cut])["warnings"])
    assert all(each in said for each in ("only in case", "cut.mkv: cut short"))


def test_a_server_that_stops_leaves_no_upload_and_the_model_as_it_was(
    model, clips, tiny, uploads, gate
):
    before = contents(model)
    with serving(model, tiny) as client:
        assert client.ask("/api/learn", [clips / "green/0.mp4"], label="green")[0] == 202
        assert list(uploads.iterdir())
    assert not list(uploads.iterdir()) and contents(model) == before


def test_a_timeline_whose_client_has_gone_is_given_up(model, tiny, uploads, tmp_path, monkeypatch):
    video, seen = write_recording(tmp_path / "long.mp4", {"red": 60}), []
    real = LocalEncoding.encode_fitted

    def slowly(self, clips):
        return (seen.append(time.sleep(0.5)) or each for each in real(self, clips))

    monkeypatch.setattr(LocalEncoding, "encode_fitted", slowly)
    head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="a.mp4"\r\n\r\n'
    with serving(model, tiny) as client:
        connection = HTTPConnection("127.0.0.1", client.port)
        body = head + video.read_bytes() + b"\r\n--cut--\r\n"
        kind = {"Content-Type": "multipart/form-data; boundary=cut"}
        connection.request("POST", "/api/timeline", body, kind)
        eventually(lambda: seen)
        connection.close()
    assert len(seen) < 30 and not list(uploads.iterdir())


def test_a_killed_servers_uploads_are_deleted_and_a_running_ones_are_not(model, tiny, uploads):
    script = "import os, reelkeep.serve.uploads as u; held = u.Uploads(); os._exit(0)"
    subprocess.run([sys.executable, "-c", script], env=os.environ | {"TMPDIR": str(uploads)})
    (abandoned,) = uploads.iterdir()
    running = Uploads()
    with serving(model, tiny) as client:
        assert client.ask("/health")[0] == 200
    assert not abandoned.exists() and len(list(uploads.iterdir())) == 1
    running.delete()


@pytest.mark.skipif(os.name == "nt", reason="uses POSIX limits")
@pytest.mark.parametrize(("limit", "status"), [("-S -n", 202), ("-n", 413)])
def test_more_large_uploads_than_open_files(limit, status, clips, tmp_path):
    large = tmp_path / "large.mp4"  # Only a file of over 1 MiB is kept open while the rest arrive.
    large.write_bytes((clips / "red/0.mp4").read_bytes() + bytes(2**20))
    command = ["sh", "-c", f'ulimit {limit} 48; exec "$@"', "sh", sys.executable, "-m", "reelkeep"]
    command += ["serve", tmp_path / "new", "--port", "0", "--backbone", tmp_path]
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as server:
        try:
            client = Client(urlsplit(server.stdout.readline()).port)
            answer = client.ask("/api/learn", [large] * 60, label="red")
            assert client.ask("/api/model")[0] == 200
        finally:
            server.kill()
    assert answer[0] == status and (status == 202 or "Send fewer files" in answer[1]["error"])
