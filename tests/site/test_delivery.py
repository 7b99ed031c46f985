"""Events are stored, and sent until they are taken, whatever else goes wrong."""

import fcntl
import json
import os
import resource
import socket
import sqlite3
import subprocess
import sys
import threading

import pytest

from reelkeep import DataError, ModelBusyError, WatchEvent
from reelkeep.cli.live_output import EventFile
from reelkeep.inference.events import Notice
from reelkeep.site import outbox
from reelkeep.site.outbox import Outbox
from reelkeep.site.store import EventStore
from reelkeep.site.webhook import Webhook
from support.samples import write_recording
from support.streaming import PASSWORD, eventually, http_server, self_signed


def notice(number):
    return Notice(WatchEvent("start", "a" * 500, number, 1, False, "now", str(number)))


def ids(events):
    return [int(each["id"]) for each in events]


@pytest.fixture
def sending(tmp_path, monkeypatch):
    monkeypatch.setattr(outbox, "FINISHING_SECONDS", 0)
    monkeypatch.setattr(outbox, "LAST_RETRY_SECONDS", 0.05)

    def opened(*urls):
        store = EventStore(tmp_path / "events.sqlite")
        return Outbox(store, list(map(Webhook, urls)), threading.Event(), keep=True)

    return opened


def test_events_wait_in_order_over_an_outage_and_a_restart(sending, receiver, caplog):
    with receiver() as down, receiver() as up:
        down.status = 503
        with sending(down.url, up.url) as box:
            for number in range(3):
                box.publish(notice(number))
            eventually(lambda: len(up.got) == 3 and down.tries > 3)
        with sending(down.url, up.url) as box:
            box.publish(notice(3))
            down.status = 200
            eventually(lambda: len(down.got) == 4 and 3 in ids(up.got))
    assert ids(down.got) == [0, 1, 2, 3] and list(dict.fromkeys(ids(up.got))) == [0, 1, 2, 3]
    assert "it answered 503" in caplog.text and "has not taken 3 events" in caplog.text
    assert PASSWORD not in caplog.text


def test_a_new_receiver_gets_no_old_alarms_and_a_hanging_one_holds_up_nothing(sending, receiver):
    released = threading.Event()
    with sending() as box:
        box.publish(notice(0))
    with http_server(lambda _: released.wait(60)) as hanging, receiver() as new:
        with sending(hanging, new.url) as box:
            box.publish(notice(1))
            box.publish(notice(2))
            eventually(lambda: len(new.got) == 2)
        released.set()
    assert ids(new.got) == [1, 2]


def test_on_a_full_disk_events_are_sent_and_stored_later(sending, receiver, tmp_path, caplog):
    with receiver() as hook, sending(hook.url) as box:
        database = box._store._database
        database.execute("PRAGMA max_page_count = 1")  # It cannot go below the present size.
        for number in range(20):
            box.publish(notice(number))
        eventually(lambda: len(hook.got) == 20)
        assert "disk is full" in caplog.text
        with box._store._lock:
            database.execute("PRAGMA max_page_count = 1000")
        box.publish(notice(20))
        eventually(lambda: len(hook.got) == 21)
    stored = sqlite3.connect(tmp_path / "events.sqlite").execute(
        "SELECT id FROM events ORDER BY number"
    )
    assert ids(hook.got) == [int(each) for (each,) in stored] == list(range(21))


def test_an_event_that_met_a_locked_store_is_stored_at_the_end(sending, tmp_path):
    with sending() as box:
        (other := sqlite3.connect(tmp_path / "events.sqlite")).execute("BEGIN IMMEDIATE")
        box.publish(notice(0))
        other.rollback()
    assert other.execute("SELECT id FROM events").fetchall() == [("0",)]


def test_an_answer_that_makes_no_sense_is_tried_again(sending):
    statuses = [302, 200]

    def answer(request):
        request.reply(statuses.pop(0), Location="http:login", Content_Length=0)

    with http_server(answer) as url, sending(url) as box:
        box.publish(notice(0))
        eventually(lambda: not statuses)


def test_without_a_state_folder_events_are_still_sent(receiver, tmp_path, monkeypatch, caplog):
    (tmp_path / "file").touch()
    monkeypatch.setattr("platformdirs.user_state_dir", lambda _: tmp_path / "file")
    with receiver() as hook, outbox.queue_of(Webhook(hook.url), "", threading.Event()) as box:
        box.publish(notice(0))
    assert ids(hook.got) == [0] and "lost at a restart" in caplog.text


def test_a_store_is_for_one_program_and_a_damaged_one_is_left_alone(tmp_path):
    store = EventStore(tmp_path / "a.sqlite")
    with pytest.raises(ModelBusyError, match="its own `data`"):
        EventStore(tmp_path / "a.sqlite")
    store.close()
    (tmp_path / "a.sqlite").write_bytes(b"notes" * 999)
    with pytest.raises(DataError, match="move it away"):
        EventStore(tmp_path / "a.sqlite")
    assert (tmp_path / "a.sqlite").read_bytes() == b"notes" * 999


def test_a_webhook_is_verified_and_its_own_authority_can_be_named(receiver, tmp_path):
    certificate = self_signed(tmp_path, "hooks", "127.0.0.1")
    with receiver(certificate=certificate) as hook:
        assert "certificate verify failed" in Webhook(hook.url).deliver(notice(0).event)
        assert Webhook(hook.url, certificate[0]).deliver(notice(1).event) is None
    assert ids(hook.got) == [1]


def test_an_ipv6_webhook_needs_no_port(monkeypatch):
    asked = []

    def refuse(place, *_, **__):
        asked.append(place)
        raise ConnectionRefusedError(111, "Connection refused")

    monkeypatch.setattr(socket, "create_connection", refuse)
    assert Webhook("http://[::1]/a").deliver(notice(0).event) == "Connection refused"
    assert asked == [("::1", 80)]


@pytest.mark.slow
def test_watch_sends_what_an_earlier_run_could_not(
    cli, colour_model, receiver, tmp_path, monkeypatch
):
    video = write_recording(tmp_path / "a.mp4", {"red": 2})
    with receiver() as hook:
        command = "watch", colour_model, video, "--webhook", hook.url, "--json", "--no-reject"
        with monkeypatch.context() as patch:
            patch.setattr(outbox, "FINISHING_SECONDS", 0)
            hook.status = 503
            first = cli(*command)
        hook.status = 200
        second = cli(*command)
    assert "has not taken 2 events" in first.err
    assert hook.got == list(map(json.loads, (first.out + second.out).splitlines()))


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="fills a pipe to its size on Linux")
def test_events_go_out_while_nobody_reads_the_output(colour_model, receiver, tmp_path):
    video, (_, full) = write_recording(tmp_path / "a.mp4", {"red": 2, "blue": 2}), os.pipe()
    os.write(full, bytes(fcntl.fcntl(full, fcntl.F_GETPIPE_SZ)))
    with receiver() as hook:
        command = ["watch", f"{colour_model}.onnx", video, "--no-reject", "--webhook", hook.url]
        with subprocess.Popen(
            [sys.executable, "-m", "reelkeep", *command], stdout=full, stderr=full
        ) as watch:
            eventually(lambda: len(hook.got) == 4)
            watch.terminate()
            assert watch.wait(30) == 0


def test_the_events_file_never_holds_half_a_line(tmp_path, caplog):
    (path := tmp_path / "e.jsonl").write_text('"earlier"\n{"event": "sta')
    file, limits = EventFile(path), resource.getrlimit(resource.RLIMIT_FSIZE)
    file.add(notice(0).event)
    resource.setrlimit(resource.RLIMIT_FSIZE, (path.stat().st_size + 100, limits[1]))
    try:
        file.add(notice(1).event)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    file.add(notice(2).event)
    earlier, *events = map(json.loads, path.read_text().splitlines())
    assert (earlier, ids(events)) == ("earlier", [0, 2]) and "lacks an event" in caplog.text

    path.write_text('{"mine": 1}')
    EventFile(path).add(notice(3).event)
    assert json.loads(path.read_text().splitlines()[0]) == {"mine": 1}
