import json
import os
import shutil
from dataclasses import replace

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from host.link.description import model_id
from model.bundle import Bundle
from model.embedding_id import embedding_id
from model.errors import EarmarkError

DETECTOR = Bundle.load("esc10").settings.detector.model_dump() | {"label_smoothing_s": {"dgo": 0}}
INDEPENDENT = {"format_version": 2, "output_kind": "independent"}


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(Bundle.load("esc10").path, tmp_path / "mine")


def edit(folder, **changes):
    file = folder / "model.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | changes))


def test_settings_saved_by_a_windows_editor_load(folder):
    file = folder / "model.json"
    file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    assert Bundle.load(folder).settings == Bundle.load("esc10").settings


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: edit(folder, format_version=99), "format version 99"),
        (lambda folder: edit(folder, labels=["one"]), "one value for each label"),
        (lambda folder: edit(folder, detector=DETECTOR), "names dgo"),
        (lambda folder: edit(folder, step_frames=0), "step_frames"),
        (lambda folder: edit(folder, lables=[]), "lables"),
        (lambda folder: (folder / "model.json").write_text("{"), "not JSON"),
        (lambda folder: (folder / "model.tflite").unlink(), "model.tflite"),
        (lambda folder: (folder / "model.tflite").write_text("a pointer file"), "not a TensorFlow Lite"),
        (lambda folder: (folder / "mel_filters.npy").write_text(""), "not a NumPy array"),
        (lambda folder: np.save(folder / "mel_filters.npy", np.ones((2, 2))), "non-negative weights"),
        (lambda folder: edit(folder, output_kind="independent"), "need format_version 2"),
        (lambda folder: edit(folder, format_version=2, rules={"dog": "t3"}), "output_kind of independent"),
        (lambda folder: edit(folder, **INDEPENDENT, rules={"dog": "t3"}), "40 to 200 frames a second"),
        (lambda folder: edit(folder, **INDEPENDENT, rules={"dog": "loudness"}), "must be the last"),
        (lambda folder: edit(folder, **INDEPENDENT, rules={"dgo": "t4"}), "rules names dgo"),
        (lambda folder: os.truncate(folder / "model.json", 2 << 30), "model.json is larger than 1 MiB"),
        (lambda folder: os.truncate(folder / "model.tflite", 2 << 30), "model.tflite is larger than 64 MiB"),
        (lambda folder: (folder / "model.json").write_text("[" * 100_000), "not JSON"),
        (shutil.rmtree, "no such folder"),
    ],
)
def test_a_damaged_bundle_is_refused_with_its_cause(folder, damage, cause):
    damage(folder)
    with pytest.raises(EarmarkError, match=cause):
        Bundle.load(folder)


@pytest.mark.parametrize(
    ("name", "embedding", "model"),
    [("esc10", "095ed5e04d0825b2", "b6066b3dbccb19e7"), ("baseline", "a5351ca0faf1cb7e", "4dfe0cd888cbf000")],
)
def test_the_ids_under_which_boards_know_the_released_models_never_change(name, embedding, model):
    bundle = Bundle.load(name)
    assert (embedding_id(bundle).hex(), model_id(bundle).hex()) == (embedding, model)


def changed_network(bundle, pick):
    """The bundle as version 2, with one byte changed in the weights of the layer that the function picks."""
    model = schema.ModelT.InitFromPackedBuf(bundle.tflite)
    graph = model.subgraphs[0]
    layers = [layer for layer in graph.operators if len(layer.inputs) == 3]
    weights = model.buffers[graph.tensors[pick(layers).inputs[1]].buffer]
    weights.data = weights.data ^ np.eye(1, len(weights.data), dtype=np.uint8)[0]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return replace(bundle, tflite=bytes(builder.Output()))


def test_a_new_head_keeps_the_embedding_id_and_a_new_body_or_front_end_does_not():
    old = Bundle.load("esc10")
    bundle = replace(old, settings=old.settings.model_copy(update={"format_version": 2}))
    assert embedding_id(bundle).hex() == "b23d367c2bd2a8d2"
    assert embedding_id(changed_network(bundle, lambda layers: layers[-1])) == embedding_id(bundle)
    assert embedding_id(changed_network(bundle, lambda layers: layers[0])) != embedding_id(bundle)
    front_end = bundle.settings.front_end.model_copy(update={"floor_db": -50.0})
    other = replace(bundle, settings=bundle.settings.model_copy(update={"front_end": front_end}))
    assert embedding_id(other) != embedding_id(bundle)
