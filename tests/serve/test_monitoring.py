"""The server's metrics and its request log."""

import logging

from prometheus_client.parser import text_string_to_metric_families

from reelkeep.inference.monitoring import PredictionMetrics
from support.serving import serving

TOKEN = {"Authorization": "Bearer secret"}


def test_metrics_count_the_answers_behind_the_token(model, clips, tiny):
    with serving(model, tiny, token="secret", metrics=PredictionMetrics()) as client:
        for colour in "red", "red", "blue", "green":
            client.ask("/api/predict", [clips / colour / "0.mp4"], TOKEN, reject=True)
        assert client.ask("/metrics")[0] == 401
        families = text_string_to_metric_families(client.ask("/metrics", headers=TOKEN)[1])
    values = {(s.name, *s.labels.values()): s.value for each in families for s in each.samples}
    assert values["reelkeep_predictions_total", "red"] == 2
    assert values["reelkeep_unknown_ratio",] == 0.25
    assert values["reelkeep_prediction_seconds_count",] == 4


def test_the_log_has_each_request_but_no_token_no_control_code_and_little_polling(
    model, clips, tiny, caplog
):
    caplog.set_level(logging.INFO, "reelkeep.serve.app")
    with serving(model, tiny, token="secret") as client:
        for headers in TOKEN, TOKEN, TOKEN, {}, {}:
            client.ask("/api/model?token=secret", headers=headers)
        for _ in range(2):
            client.ask("/api/predict", [clips / "red/0.mp4"], TOKEN)
        assert client.ask("/page.js")[0] == 200
        client.ask("/%23token=secret%1b%0a")
        assert "--metrics" in client.ask("/metrics", headers=TOKEN)[1]["error"]
    lines = [each.getMessage() for each in caplog.records if each.name == "reelkeep.serve.app"]
    assert [" ".join(line.split(" ")[1:-2]) for line in lines] == [
        "127.0.0.1 GET /api/model 200",
        "127.0.0.1 GET /api/model 401",
        "127.0.0.1 POST /api/predict 200",
        "127.0.0.1 POST /api/predict 200",
        r"127.0.0.1 GET /#token=TOKEN\x1b\n 404",
        "127.0.0.1 GET /metrics 404",
    ]
