from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from model.datasets.sounds import Sound
from model.datasets.splits import divide_lone_recordings, outer_folds, validation_split


def sound(label, source, **more):
    return Sound("", label, f"{label}/{source}", np.zeros(1, np.float32), **more)


SOUNDS = st.lists(st.builds(sound, st.sampled_from("abc"), st.integers(0, 8)), min_size=1, max_size=60)


@given(SOUNDS, st.integers(0, 9))
def test_no_recording_is_split(sounds, seed):
    for parts in (outer_folds(sounds, 4, seed), validation_split(sounds, seed)):
        sources = [each.source for each in sounds]
        assert len(set(zip(sources, parts, strict=True))) == len(set(sources))


@given(SOUNDS, st.integers(0, 9))
def test_each_label_is_trained_on_and_validated_if_it_has_two_sources(sounds, seed):
    held = validation_split(sounds, seed)
    for label in {each.label for each in sounds}:
        own = [each.label == label for each in sounds]
        assert not held[own].all()
        assert held[own].any() == (len({each.source for each in sounds if each.label == label}) > 1)


def test_folds_share_each_class_evenly():
    sounds = [sound(label, index) for label, count in (("a", 10), ("b", 50)) for index in range(count)]
    counts = Counter(zip((each.label for each in sounds), outer_folds(sounds, 5, 0), strict=True))
    assert sorted(counts.values()) == [2] * 5 + [10] * 5


@pytest.mark.parametrize("kind", ["a background folder", ""])
def test_official_folds_are_kept_and_unrelated_sounds_are_spread_over_them(kind):
    sounds = [sound("a", fold, fold=fold) for fold in (3, 1, 2)] + [
        sound("unknown", n, kind=kind) for n in range(3)
    ]
    folds = outer_folds(sounds, 5, 0).tolist()
    assert (folds[:3], sorted(folds[3:])) == ([3, 1, 2], [1, 2, 3])


def test_every_fold_holds_clips_of_a_class():
    sounds = [sound(label, n) for label, count in (("a", 2), ("unknown", 9)) for n in range(count)]
    folds = outer_folds(sounds, 5, 0)
    assert set(folds) == set(folds[:2])


def test_a_class_from_one_recording_is_divided_with_a_warning(caplog):
    divided = divide_lone_recordings([sound("fan", 0)] * 10)
    assert sorted(Counter(each.source for each in divided).values()) == [2] * 5
    assert "fan" in caplog.messages[0]
