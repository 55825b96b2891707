import tomllib
from pathlib import Path

import pytest

from model.bundle import Bundle
from model.errors import EarmarkError
from model.training.recipe import load_recipe


def test_a_recipe_changes_only_what_it_names(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b'\xef\xbb\xbfextends = "finetune"\r\n[schedule]\r\nsteps = 7\r\n')
    recipe = load_recipe(tmp_path / "mine.toml")
    assert (recipe.name, recipe.schedule.steps, recipe.schedule.fine_tune) == ("mine", 7, True)
    assert recipe.network == load_recipe("default").network


@pytest.mark.parametrize(("recipe", "bundle"), [("default", "esc10"), ("baseline", "baseline")])
def test_shipped_models_have_their_recipes_front_ends(recipe, bundle):
    assert load_recipe(recipe).front_end == Bundle.load(bundle).settings.front_end


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('extends = "default"\n[schedule]\nstep = 7', "schedule.step"),
        ('extends = "default"\n[schedule]\nlearning_rate = nan', "learning_rate"),
        ('extends = "default"\n[network]\nwindow_frames = 81', "frames unused"),
        ('extends = "default"\n[front_end]\nbands = 8', "larger than its input"),
        ('extends = "default"\nformat_version = 2', "format_version"),
        ('extends = "other"', "no recipe other"),
        ("steps =", "Cannot read"),
        ('extends = "default"\n[schedule]\nsteps = 1_000_000_000_000', "schedule.steps.*1000000"),
        ('extends = "default"\n[network]\nlayers = [[4096, 1, 1], [4096, 3, 3]]', "20,000,000 weights"),
        pytest.param("a = " + "[" * 5000, "Cannot read", id="nested"),
        pytest.param("#" * 2**21, "larger than the limit of 1 MiB", id="huge"),
    ],
)
def test_a_bad_recipe_is_refused_with_its_cause(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(EarmarkError, match=cause):
        load_recipe(tmp_path / "bad.toml")


def test_a_recipe_of_version_1_keeps_every_value():
    file = Path(__file__).parent / "fixtures/recipe-version-1.toml"
    written, recipe = tomllib.loads(file.read_text()), load_recipe(file).model_dump(mode="json")
    assert written.pop("format_version") == 1
    for section, values in written.items():
        assert {key: recipe[section][key] for key in values} == values
