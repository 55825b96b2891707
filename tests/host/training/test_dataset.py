import shutil

import numpy as np
import pytest
import soundfile

from host.training.dataset import Dataset
from model.errors import EarmarkError
from model.training.recipe import load_recipe


def write(root, *names):
    for seed, name in enumerate(names):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(root / name, np.random.default_rng(seed).normal(0, 0.1, 1600), 16_000)


def read(root, *backgrounds, recipe="default"):
    dataset = Dataset.find(root / "data", [root / name for name in backgrounds])
    return dataset.read_to_train(load_recipe(recipe), lambda *_: None)


@pytest.mark.parametrize("backgrounds", [["data/room"], ["data/room", "data/room"], ["data/room", "."]])
def test_a_file_in_both_the_data_and_a_background_counts_once(tmp_path, backgrounds):
    write(tmp_path, "data/dog/a.wav", "data/room/b.wav")
    assert [sound.label for sound in read(tmp_path, *backgrounds)] == ["dog", "unknown"]


def test_a_copy_among_the_backgrounds_cannot_be_both_learnt_and_scored(tmp_path):
    write(tmp_path, "data/dog/a.wav", "data/unknown/b.wav")
    for copy in ("one/music", "one/speech", "two"):
        shutil.copytree(tmp_path / "data/unknown", tmp_path / copy)
    assert len(read(tmp_path, "one", "two")) == 2
    shutil.copy(tmp_path / "data/dog/a.wav", tmp_path / "two")
    with pytest.raises(EarmarkError, match=r"a\.wav \(unknown\) is a duplicate"):
        read(tmp_path, "two")


def test_each_folder_of_a_background_is_a_kind(tmp_path):
    write(tmp_path, "data/dog/a.wav", "town/b.wav", "town/music/c.wav", "town/music/old/d.wav")
    assert [sound.kind for sound in read(tmp_path, "town")] == ["", "town/", "town/music/", "town/music/"]


def test_a_recipe_without_unknown_needs_two_classes_and_says_what_it_passes_over(tmp_path, caplog):
    write(tmp_path, "data/dog/a.wav", "data/unknown/b.wav")
    with pytest.raises(EarmarkError, match="too few classes"):
        read(tmp_path, recipe="baseline")
    write(tmp_path, "data/dog/a.wav", "data/unknown/b.wav", "data/cat/c.wav")
    caplog.set_level("INFO", "host")
    read(tmp_path, recipe="baseline")
    assert "Clips: cat (1), dog (1), unknown (1)." in caplog.messages
    assert "learns nothing" in caplog.messages[-1]


def test_labels_that_differ_only_in_case_are_pointed_out(tmp_path, caplog):
    write(tmp_path, "data/a.wav", "data/b.wav")
    (tmp_path / "data/list.csv").write_text("filename,category\na.wav,dog\nb.wav,Dog\n")
    caplog.set_level("INFO", "host")
    read(tmp_path)
    assert any(text.startswith("dog and Dog") for text in caplog.messages)
