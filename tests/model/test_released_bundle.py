"""The fixture was written by Earmark 0.1.0, which also gave its id."""

from pathlib import Path

from host.device.listener import Listener
from host.device.verdict import verdict
from host.link.description import model_id
from model.bundle import Bundle
from tests.support.notes import chord


def test_a_bundle_of_version_1_keeps_its_id_and_its_answers():
    bundle = Bundle.load(Path(__file__).parent / "fixtures/bundle-version-1")
    assert (bundle.settings.format_version, model_id(bundle).hex()) == (1, "a1750c7e71071fd8")
    decisions = Listener(bundle).hear(bundle.front_end().feed(chord(12)))
    assert verdict(bundle.settings.labels, decisions).label == "rain"
