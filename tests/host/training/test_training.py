"""Train and evaluate from end to end, with schedules of a few seconds."""

import json
import os
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

from host.cli.main import app
from host.device.board import Board
from host.training import train as workflow
from host.training.metrics import Rate
from host.training.sweep import Size, Sweep
from host.training.train import train
from model.bundle import Bundle
from model.errors import EarmarkError
from model.training.recipe import load_recipe
from tests.support.cluster import local_cluster

RATTLE, WHISTLE = "râle & co %s", "whistle's"
QUICK = """extends = "finetune"
schedule = { steps = 80, batch_size = 16, learning_rate = 4e-3, pilot = 0.5, patience = 20 }
augmentation.copies = 2
negatives.synthetic_clips = 50
"""
TINY = """extends = "default"
front_end.bands = 16
network = { window_frames = 24, layers = [[16, 4, 4, 4, 2], [16, 2, 0]] }
schedule = { steps = 200, batch_size = 16, pilot = 0.5, source_loss = 0 }
augmentation.copies = 2
negatives.synthetic_clips = 50
"""


def clip(label, seed):
    random, time = np.random.default_rng(seed), np.arange(24_000) / 16_000
    sounds = {
        RATTLE: random.normal(size=len(time)) * (time * random.uniform(5, 6) % 1 < 0.3),
        WHISTLE: np.sin(2 * np.pi * random.uniform(2900, 3100) * time + 30 * np.sin(20 * time)),
        "unknown": np.sin(2 * np.pi * random.uniform(95, 105) * time),
    }
    return 0.1 * sounds[label] + random.normal(0, 0.002, len(time))


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("training")
    for label, count in ((RATTLE, 10), (WHISTLE, 16), ("unknown", 6)):
        (root / "data" / label).mkdir(parents=True)
        for index in range(count):
            soundfile.write(root / "data" / label / f"clip {index}.WAV", clip(label, index), 16_000)
    (root / "quick.toml").write_text(QUICK)
    (root / "tiny.toml").write_text(TINY)
    return root


def earmark(*arguments):
    result = CliRunner().invoke(app, [*map(str, arguments), "--json"], catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return [json.loads(line) for line in result.stdout.splitlines()]


@pytest.fixture(scope="module")
def bundle(root):
    (line,) = earmark("train", root / "data", "-o", root / "mine", "--recipe", root / "quick.toml")
    return Bundle.load(line["bundle"])


def test_a_fine_tuned_model_hears_the_users_sounds_on_the_board(bundle, tmp_path):
    assert bundle.settings.labels == [RATTLE, WHISTLE, "unknown"]
    assert "| whistle's | 16 |" in (bundle.path / "README.md").read_text("utf-8")
    with Board.open("virtual", model=bundle.path) as board:
        for label in bundle.settings.labels:
            soundfile.write(tmp_path / "new.wav", clip(label, 99), 16_000)
            assert board.classify(tmp_path / "new.wav").label == label


def test_an_interrupted_run_resumes_to_the_same_bundle(root, bundle):
    def interrupt(stage, done, total):
        if (stage, done) == ("Final run", 50):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train(root / "data", root / "again", root / "quick.toml", report=interrupt)
    assert not (root / "again").exists()
    steps = []
    resumed = train(
        root / "data", root / "again", root / "quick.toml", report=lambda *step: steps.append(step)
    )
    assert min(done for stage, done, _ in steps if stage == "Final run") == 48
    assert (resumed.bundle.tflite, resumed.bundle.settings) == (bundle.tflite, bundle.settings)


def test_nothing_is_overwritten_unasked_and_data_never(root, bundle):
    with pytest.raises(EarmarkError, match="--force"):
        train(root / "data", bundle.path)
    with pytest.raises(EarmarkError, match="not a bundle"):
        train(root / "data", root / "data", force=True)


def test_a_network_too_large_for_the_board_is_refused_before_it_trains(root):
    stages = set()
    recipe = load_recipe(root / "tiny.toml").changed(
        network={"layers": [[512, 4, 0, 4], [512, 5, 1], [8, 1, 1]]}, schedule={"steps": 4}
    )
    with pytest.raises(EarmarkError, match="does not fit"):
        train(root / "data", root / "huge", recipe, report=lambda stage, *_: stages.add(stage))
    assert "Pilot run" not in stages


def test_a_finished_model_is_scored_and_labels_stay_text(root, bundle, tmp_path):
    folder = shutil.copytree(bundle.path, tmp_path / "model")
    settings = (folder / "model.json").read_text("utf-8")
    (folder / "model.json").write_text(settings.replace(WHISTLE, "<script>"), "utf-8")
    lines = earmark("evaluate", root / "data", "--model", folder, "-o", tmp_path / "report.html")
    values = {line["measure"]: (line["value"], line["clips"]) for line in lines}
    assert values["recall of the verdict"] == (1, 10)
    assert values["unrelated sounds given a class"] == (16 / 22, 22)
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert "<script>" not in page


def test_cross_validation_on_a_cluster_never_trains_on_what_it_scores(root, tmp_path, monkeypatch):
    seen, new_trainer = [], workflow.new_trainer

    def spy(recipe, sounds, *rest):
        seen.append({sound.name for sound in sounds})
        return new_trainer(recipe, sounds, *rest)

    monkeypatch.setattr(workflow, "new_trainer", spy)
    with local_cluster(1) as cluster:
        options = ["--folds", 2, "--cluster", cluster.scheduler_address, "--keep", tmp_path]
        lines = earmark(
            "evaluate", root / "data", "--recipe", root / "tiny.toml", "-o", tmp_path / "r.html", *options
        )
    values = {line["measure"]: line for line in lines}
    for measure in ("accuracy", "accuracy in float"):
        assert values[measure]["clips"] == 26
        assert values[measure]["value"] > 0.9
    scored = [set(json.loads(file.read_bytes())) for file in tmp_path.glob("fold-*/held_out.json")]
    everything = {str(path) for path in (root / "data").glob("*/*")}
    assert sorted(map(sorted, seen)) == sorted(sorted(everything - names) for names in scored)
    page = (tmp_path / "r.html").read_text("utf-8")
    assert page.count('src="data:image/png') == page.count("src=") == 2 + page.count('class="spectrogram"')


def test_a_sweep_measures_each_width(root, tmp_path):
    options = ["--recipe", root / "tiny.toml", "--sweep", "0.5,2", "-o", tmp_path / "sweep.html"]
    narrow, wide = earmark("evaluate", root / "data", *options)
    # Two convolutions, with a bias and with batch normalisation, then three outputs from mean and maximum.
    assert narrow["parameters"] == 4 * 4 * 8 + 2 * 7 * 8 * 8 + 8 + 4 * 8 + 17 * 3
    assert 0 < narrow["cycles"] < wide["cycles"]
    assert narrow["chosen"] != wide["chosen"]


def test_each_doubling_of_parameters_must_save_a_point_of_error():
    sizes = [
        Size(1, 1000, 1, 0, 0.2),
        Size(2, 4000, 1, 0, 0.17),
        Size(3, 8000, 1, 0, 0.165),
        Size(4, 9000, None, 0, 0),
    ]
    assert Sweep("", sizes).best.width == 2


def test_the_interval_is_wilsons():
    # Newcombe's first example, in Statistics in Medicine 17 (1998).
    assert Rate(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)


@pytest.mark.parametrize("name", ["dog/1-100032-A.ogg", "chien/1-100032-A-0.wav"])
def test_esc10_is_never_scored_by_weights_that_have_seen_it(tmp_path, name):
    (tmp_path / name).parent.mkdir()
    (tmp_path / name).touch()
    with pytest.raises(EarmarkError, match="has seen"):
        earmark("evaluate", tmp_path, "--recipe", "finetune", "-o", tmp_path / "r.html")


def test_tensorflow_says_nothing_on_the_terminal(root):
    command = [sys.executable, "-c", "from host.cli.main import main; main()", "train", root / "data"]
    (root / "brief.toml").write_text(TINY.replace("steps = 200", "steps = 4"))
    result = subprocess.run(
        [*command, "-o", root / "quiet", "--recipe", root / "brief.toml"],
        capture_output=True,
        encoding="utf-8",
        # As on Intel's processors, where it announces this as it loads.
        env=os.environ | {"TF_ENABLE_ONEDNN_OPTS": "1", "PYTHONUTF8": "1"},
    )
    assert result.returncode == 0, result.stderr
    others = [line for line in result.stderr.splitlines() if not re.fullmatch(r"[\w ]+: \d+ of \d+", line)]
    assert [line.partition(":")[0] for line in others] == ["Clips", "Try it with"]


def test_without_the_extra_the_command_says_what_to_install(root):
    code = "import sys; sys.modules['scipy'] = None; from host.cli.main import main; main()"
    result = subprocess.run(
        [sys.executable, "-c", code, "train", root, "-o", root / "x"], capture_output=True, text=True
    )
    assert result.returncode == 1
    assert "[train]" in result.stderr
