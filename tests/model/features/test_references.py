"""Making and reading a bundle's references."""

import codecs
from dataclasses import replace

import numpy as np
import pytest

from host.link.description import model_id
from model.bundle import REFERENCES_FILE, Bundle
from model.errors import EarmarkError
from model.features.references import with_references
from model.references import References
from tests.support.notes import NOTES, chord, make_bundle, with_examples


@pytest.fixture(scope="module")
def notes(tmp_path_factory):
    return make_bundle(tmp_path_factory.mktemp("bundle") / "notes", independent=True)


def test_new_examples_are_of_what_the_model_hears_and_leave_the_rest_as_it_was(notes):
    earlier = with_examples(notes, rain=[(12,)])
    sounds = [("bark", chord(2)), ("bark", chord(6)), ("bark", chord(15)), ("no label", chord(4))]
    references = References.of(with_references(earlier, sounds))
    barks, rains, hums = references.groups(notes, NOTES)
    assert (set(barks.argmax(axis=1)), list(rains.argmax(axis=1)), len(hums)) == ({2, 6}, [12], 0)
    assert references.calibration == References.of(earlier).calibration


def test_calibration_finds_how_alike_unrelated_sounds_are_and_how_long_a_click_stays(notes):
    """Sounds of different labels share one note of two. The embedding is a maximum over four steps."""
    sounds = [(label, chord(note, 29, seconds=0.5)) for label, note in (("bark", 2), ("rain", 12))] * 50
    with pytest.raises(EarmarkError, match="too few"):
        with_references(notes, sounds[:20])
    calibration = References.of(with_references(notes, sounds)).calibration
    assert calibration.chance == pytest.approx(0.5, abs=0.1)
    assert (calibration.lag_steps, calibration.held_steps) == (0, 4)


def test_they_are_saved_with_the_bundle_whatever_an_editor_does_to_the_file(notes, tmp_path):
    bundle = replace(with_examples(notes, bark=[(2,)]), path=tmp_path)
    bundle.write()
    (tmp_path / REFERENCES_FILE).write_bytes(codecs.BOM_UTF8 + bundle.references.replace(b"\n", b"\r\n"))
    assert model_id(Bundle.load(tmp_path)) == model_id(bundle) != model_id(notes)
    replace(bundle, references=b"").write()
    assert References.of(Bundle.load(tmp_path)) is None


def test_those_of_another_network_and_damaged_ones_are_refused(notes):
    bundle = with_examples(notes, bark=[(2,)])
    with pytest.raises(EarmarkError, match="another network"):
        References.of(replace(bundle, filters=bundle.filters * np.float32(2)))
    with pytest.raises(EarmarkError, match=REFERENCES_FILE):
        References.of(replace(bundle, references=bundle.references[:-20]))
    with pytest.raises(EarmarkError, match="rows of 7 values"):
        References.of(bundle).groups(bundle, 7)
