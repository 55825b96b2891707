"""A real MQTT broker on loopback."""

import getpass
import os
import queue
import shutil
import socket
import subprocess
import threading
import uuid

import pytest
from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion


class Mosquitto:
    def __init__(self, folder):
        path = f"{os.environ['PATH']}{os.pathsep}/usr/sbin"
        self.program = shutil.which("mosquitto", path=path) or pytest.skip("needs Mosquitto")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url, self.folder, self.process = f"mqtt://127.0.0.1:{self.port}", folder, None

    def start(self, *settings):
        lines = [f"user {getpass.getuser()}", "persistence true", f"persistence_location {self.folder}/"]
        lines += [
            "max_queued_messages 5000",
            f"listener {self.port} 127.0.0.1",
            *(settings or ["allow_anonymous true"]),
        ]
        (self.folder / "conf").write_text("\n".join(lines))
        self.process = subprocess.Popen(
            [self.program, "-c", self.folder / "conf"], stderr=subprocess.PIPE, text=True
        )
        assert any(line.endswith("running\n") for line in self.process.stderr)
        # It logs each connection, and would block once the pipe is full.
        self.reader = threading.Thread(target=self.process.stderr.read, daemon=True)
        self.reader.start()

    def stop(self):
        if self.process:
            self.process.terminate()
            self.reader.join()
            self.process.communicate()
            self.process = None

    def collect(self):
        """Retained messages, and all since the last call: the broker keeps this client's session."""
        messages = queue.Queue()
        client = Client(CallbackAPIVersion.VERSION2, "watcher", clean_session=False)
        client.on_message = lambda _client, _data, message: messages.put(message)
        client.connect("127.0.0.1", self.port)
        client.subscribe("#", qos=1)
        # An earlier call's marker comes again if that call hung up before acknowledging it.
        marker = f"marker/{uuid.uuid4()}"
        client.publish(marker, "", qos=1)
        client.loop_start()
        found = []
        while (message := messages.get(timeout=60)).topic != marker:
            if not message.topic.startswith("marker/"):
                found.append(message)
        client.disconnect()
        client.loop_stop()
        retained = {message.topic: message.payload.decode() for message in found if message.retain}
        return retained, [
            (message.topic, message.payload.decode()) for message in found if not message.retain
        ]


def on(topic, messages):
    return [payload for name, payload in messages if name.endswith(topic)]
