"""The whole service in this process, listening to cameras on loopback through a tiny teachable model."""

import os
from contextlib import ExitStack
from dataclasses import dataclass

import pytest
import requests

from host.serving.config import read_config
from host.serving.server import serving
from host.serving.service import Service
from tests.support.notes import make_bundle
from tools.rigs.serving import Camera, eventually


@dataclass
class Running:
    service: Service
    url: str
    stop: object

    def ask(self, method, path, body=None, **options):
        return requests.request(method, f"{self.url}/api/{path}", json=body, timeout=60, **options)

    def get(self, path, **query):
        response = self.ask("GET", path, params=query)
        assert response.ok, response.text
        return response.json()

    def source(self, name):
        return self.service.stations[name].state()

    def wait_for(self, name, state="listening"):
        eventually(lambda: self.source(name)["state"] == state)

    def hear(self, camera, *sounds):
        """Plays the sounds, and gives the event that the last of them raises, once it can be corrected."""
        earlier = {event["key"] for event in self.get("events")}
        camera.play(*sounds)

        def finished():
            new = [event for event in self.get("events", limit=1) if event["key"] not in earlier]
            return new and camera.is_quiet and new[0]["end"] and new[0]["teachable"] and new[0]

        return eventually(finished)


@pytest.fixture(scope="session")
def notes(private_home):
    return make_bundle(private_home / f"serving-{os.getpid()}" / "notes")


@pytest.fixture
def camera():
    with Camera() as running:
        yield running


@pytest.fixture
def start(own_home, notes, tmp_path, monkeypatch):
    """Takes the text of the file, and cameras by their sources' names."""
    monkeypatch.delenv("EARMARK_TOKEN", raising=False)
    monkeypatch.setattr("host.serving.station.FIRST_RETRY_S", 0.1)
    monkeypatch.setattr("host.serving.station.LONGEST_RETRY_S", 0.2)
    monkeypatch.setattr("host.listening.feed.PROBE_S", 0.2)

    def start_one(text="", **cameras):
        sources = [f"[[source]]\nname = '{name}'\nurl = '{camera.url}'" for name, camera in cameras.items()]
        (tmp_path / "home.toml").write_text("\n".join([text, *sources]), encoding="utf-8")
        config = read_config(tmp_path / "home.toml", "127.0.0.1:0", model=str(notes.path))
        own = stack.enter_context(ExitStack())
        service, address = own.enter_context(serving(config))
        running = Running(service, f"http://{address}", own.close)
        for name, camera in cameras.items():
            running.wait_for(name, "listening" if camera.status == 200 else "away")
        return running

    with ExitStack() as stack:
        yield start_one
