import queue
import threading

from reelkeep.site import webhook
from support.streaming import PASSWORD, http_server


def test_a_webhook_that_fails_is_retried_and_one_that_hangs_blocks_nothing(monkeypatch, caplog):
    monkeypatch.setattr(webhook, "RETRY_SECONDS", [0])
    monkeypatch.setattr(webhook, "PARTING_SECONDS", 0)
    bodies, released = queue.Queue(), threading.Event()

    def failing(request):
        bodies.put(body := request.rfile.read(1))
        released.wait(60 * (body == b"2"))
        request.reply(500)

    with http_server(failing) as url:
        with webhook.Webhook(url) as hook:
            for body in "123":
                hook.send(body)
            assert [bodies.get(timeout=60) for _ in range(3)] == [b"1", b"1", b"2"]
        released.set()
    assert "it answered 500" in caplog.text and "did not take the last 2 events" in caplog.text
    assert PASSWORD not in caplog.text
