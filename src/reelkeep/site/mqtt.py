"""Publishing events to an MQTT broker, and announcing the cameras to Home Assistant."""

import json
import re
import threading
from collections import deque
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from reelkeep.core import VERSION
from reelkeep.core.addresses import receiver_context
from reelkeep.core.errors import import_extra
from reelkeep.core.files import digest
from reelkeep.core.results import CAMERA_ALERTS, WatchEvent
from reelkeep.model.rejection import UNKNOWN
from reelkeep.site.site_file import MqttSettings

DISCOVERY = "homeassistant"
ENDED = "ended"
DENIALS_KEPT = 100
KEEP_ALIVE_SECONDS, TIMEOUT_SECONDS, LAST_RETRY_SECONDS, PARTING_SECONDS = 15, 5, 4, 1


def event_type(event: WatchEvent) -> str:
    """Return what Home Assistant fires. An alert and a class may have the same name."""
    if event.event == "end":
        return ENDED
    return f"alert_{event.alert}" if event.alert else event.label


def event_types(classes: Iterable[str], alerts: Iterable[str]) -> list[str]:
    named = (f"alert_{name}" for name in (*alerts, *CAMERA_ALERTS))
    return list(dict.fromkeys([*classes, UNKNOWN, *named, ENDED]))


class Mqtt:
    """A receiver. `start` connects it, and it then reconnects by itself."""

    name = "mqtt"

    def __init__(self, settings: MqttSettings, ca_file: Path | None) -> None:
        library = import_extra("paho.mqtt.client", "site", "MQTT")
        self._settings, self._prefix = settings, settings.topic_prefix
        self.shown = f"mqtt://{settings.host}:{settings.chosen_port}"
        # Only version 5 tells a message that an access list has dropped from one that was taken.
        protocol = library.MQTTv5 if settings.version == "5" else library.MQTTv311
        client = library.Client(library.CallbackAPIVersion.VERSION2, protocol=protocol)
        self._client, client.on_publish = client, self._acknowledged
        self._denied: deque[int] = deque(maxlen=DENIALS_KEPT)
        if settings.user is not None:
            client.username_pw_set(settings.user, settings.password)
        if settings.uses_tls:
            client.tls_set_context(receiver_context(settings.ca_file or ca_file))
        client.connect_timeout = TIMEOUT_SECONDS
        client.reconnect_delay_set(1, LAST_RETRY_SECONDS)
        client.on_connect, client.on_message = self._connected, self._heard
        self._available, self._started = f"{self._prefix}/available", False
        self._configs: dict[str, str] = {}
        self._answered, self._refusal = threading.Event(), ""
        self._unconfirmed: Any = None

    def start(self) -> None:
        self._started = True
        self._client.will_set(self._available, "offline", qos=1, retain=True)
        self._client.connect_async(*self._place(), KEEP_ALIVE_SECONDS)
        self._client.loop_start()

    def announce(self, types_by_camera: Mapping[str, list[str]]) -> None:
        """Make each camera a device with one event entity, and publish that if it has changed."""
        configs = dict(map(self._config, types_by_camera, types_by_camera.values()))
        if configs != self._configs:
            self._configs = configs
            self._publish_configs()

    def deliver(self, event: WatchEvent) -> str | None:
        body = json.dumps(asdict(event) | {"event_type": event_type(event)})
        return self._publish(self._topic(event.camera), body)

    def check(self) -> str | None:
        """Log in, and publish on a topic of its own."""
        try:
            self._client.connect(*self._place())
        except (OSError, UnicodeError) as error:
            said = (getattr(error, key, None) for key in ("verify_message", "strerror"))
            return next(filter(None, said), "no answer")
        self._client.loop_start()
        return self._publish(f"{self._prefix}/check", "")

    def close(self) -> None:
        if self._started and self._client.is_connected():
            with suppress(RuntimeError, ValueError):  # Then the last will says the same.
                goodbye = self._client.publish(self._available, "offline", qos=1, retain=True)
                goodbye.wait_for_publish(PARTING_SECONDS)
        self._client.disconnect()

    def _publish(self, topic: str, body: str) -> str | None:
        """The client itself sends an unconfirmed message again, so each is handed over once."""
        if self._unconfirmed is None:
            if not (self._answered.wait(TIMEOUT_SECONDS) and self._client.is_connected()):
                return self._refusal or "it cannot be reached"
            self._denied.clear()
            self._unconfirmed = self._client.publish(topic, body, qos=1)
        try:
            self._unconfirmed.wait_for_publish(TIMEOUT_SECONDS)
            if not self._unconfirmed.is_published():
                return "it has not confirmed it"
        except (RuntimeError, ValueError):
            self._unconfirmed = None
            return "the connection broke"
        number, self._unconfirmed = self._unconfirmed.mid, None
        return f"it does not allow messages on {topic}" if number in self._denied else None

    def _acknowledged(self, _: object, __: object, number: int, reason: Any, ___: object) -> None:
        if reason.is_failure:
            self._denied.append(number)

    def _place(self) -> tuple[str, int]:
        return self._settings.host, self._settings.chosen_port

    def _topic(self, camera: str | None) -> str:
        return f"{self._prefix}/{camera}/events"

    def _config(self, camera: str, types: list[str]) -> tuple[str, str]:
        # An ID may hold only ASCII letters, digits, hyphens and underscores.
        name = f"{self._prefix}_{camera}"
        if (plain := re.sub("[^A-Za-z0-9_-]", "_", name)) != name or "_" in self._prefix:
            plain += f"_{digest(self._prefix, camera)[:8]}"
        entity = {"platform": "event", "name": "Events", "unique_id": f"{plain}_events"}
        config = {
            "device": {"identifiers": [plain], "name": camera, "model": "reelkeep camera"},
            "origin": {"name": "reelkeep", "sw_version": VERSION},
            "availability_topic": self._available,
            "qos": 1,
            "components": {
                "events": entity | {"state_topic": self._topic(camera), "event_types": types}
            },
        }
        return f"{DISCOVERY}/device/{plain}/config", json.dumps(config)

    def _publish_configs(self) -> None:
        if self._client.is_connected():
            for topic, config in self._configs.items():
                self._client.publish(topic, config, qos=1, retain=True)

    def _connected(self, client: Any, _: object, __: object, reason: Any, ___: object) -> None:
        self._refusal = f"it refused the connection ({reason})" if reason.is_failure else ""
        if self._started and not reason.is_failure:
            client.subscribe(f"{DISCOVERY}/status", qos=1)
            self._publish_configs()
            client.publish(self._available, "online", qos=1, retain=True)
        self._answered.set()

    def _heard(self, _: object, __: object, message: Any) -> None:
        if message.payload == b"online":
            self._publish_configs()
