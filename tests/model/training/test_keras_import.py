"""Models as Keras really exports them, through the compiler."""

import json

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
from keras import layers

from host.cli.compiler import generate
from host.validation.model_source import load_model
from host.validation.validate import compare, random_samples, trials
from host.virtual.runner import DesktopRunner, EmulatedRunner
from model.compiler import compile_model
from model.errors import EarmarkError


def sequential(shape, *stack):
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input(shape), *stack])
    model.set_weights([weights + 0.1 * (weights.ndim == 1) for weights in model.get_weights()])
    return model


def signal_model():
    return sequential(
        (41, 4),
        layers.Conv1D(8, 3, dilation_rate=2, activation="relu"),
        layers.DepthwiseConv1D(3, dilation_rate=3),
        layers.SeparableConv1D(6, 3),
        layers.MaxPool1D(),
        layers.Dense(5),
        layers.Flatten(),
        layers.Dense(3),
    )


def image_model():
    return sequential(
        (13, 12, 2),
        layers.Conv2D(8, 3, dilation_rate=2, activation="relu"),
        layers.DepthwiseConv2D(3, dilation_rate=2, padding="same"),
        layers.Reshape((-1, 8)),
        layers.Conv1D(8, 3, dilation_rate=4, padding="causal"),
        layers.BatchNormalization(),
        layers.LeakyReLU(),
        layers.GlobalMaxPool1D(),
    )


@pytest.mark.parametrize("quantised", [False, True], ids=["float", "int8"])
@pytest.mark.parametrize(("make", "stream"), [(signal_model, True), (image_model, False)])
def test_dilations_and_a_dynamic_batch_compile(make, stream, quantised):
    model = make()
    converter = tf.lite.TFLiteConverter.from_keras_model(model)
    if quantised:
        examples = np.random.default_rng(0).normal(size=(8, 1, *model.input_shape[1:])).astype(np.float32)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: ([example] for example in examples)
    tflite = converter.convert()
    compiled = compile_model(tflite, stream=stream)
    assert (
        compare(tflite, trials(EmulatedRunner(compiled), random_samples(compiled.inputs, 4))).wrong_values
        == 0
    )


@pytest.mark.parametrize("suffix", [".keras", ".h5"])
def test_a_saved_model_gives_the_outputs_of_keras(tmp_path, suffix):
    model, path = signal_model(), tmp_path / f"model{suffix}"
    model.save(path)
    values = np.random.default_rng(0).normal(size=(1, 41, 4)).astype(np.float32)
    runner = DesktopRunner(compile_model(load_model(str(path)).tflite, backend="portable"))
    np.testing.assert_allclose(runner.run(values)[0], model(values), atol=1e-4)


def test_calibration_data_makes_it_int8(tmp_path):
    signal_model().save(tmp_path / "model.keras")
    np.save(tmp_path / "typical.npy", np.random.default_rng(0).uniform(-1, 1, (20, 41, 4)))
    (port,) = compile_model(load_model(str(tmp_path / "model.keras"), tmp_path / "typical.npy").tflite).inputs
    assert (port.dtype, port.scale) == (np.int8, pytest.approx(2 / 255, rel=0.01))


def saved_by_keras_2(model, path, **settings):
    """With these settings added to the layers of each class."""
    model.save(path)
    with h5py.File(path, "r+") as file:
        config = json.loads(file.attrs["model_config"])
        for layer in config["config"]["layers"]:
            layer["config"] |= settings.get(layer["class_name"], {})
        file.attrs["model_config"] = json.dumps(config)
    return str(path)


def test_a_file_of_keras_2_with_recurrent_layers_gives_the_outputs_of_keras(tmp_path):
    stack = (
        layers.DepthwiseConv1D(3),
        layers.LSTM(3, return_sequences=True),
        layers.Bidirectional(layers.GRU(2)),
    )
    model = sequential((5, 2), *stack)
    old = {"DepthwiseConv1D": {"groups": 1}, "LSTM": {"time_major": False, "implementation": 2}}
    tflite = load_model(saved_by_keras_2(model, tmp_path / "model.h5", **old)).tflite
    values = np.random.default_rng(0).normal(size=(1, 5, 2)).astype(np.float32)
    outputs = DesktopRunner(compile_model(tflite, backend="portable")).run(values)
    np.testing.assert_allclose(outputs[0], model(values), atol=1e-4)


def test_a_setting_that_keras_3_lost_is_named_without_the_whole_configuration(tmp_path):
    path = saved_by_keras_2(
        sequential((5, 2), layers.LSTM(3)), tmp_path / "model.h5", LSTM={"time_major": True}
    )
    with pytest.raises(EarmarkError, match="time_major") as refusal:
        load_model(path)
    assert "initializer" not in refusal.value.message


def test_a_loop_as_keras_exports_it_compiles():
    keras.utils.set_random_seed(0)
    frames = keras.Input((4, 3), batch_size=1)
    states = layers.GRU(5, return_sequences=True, go_backwards=True, stateful=True)(frames)
    tflite = tf.lite.TFLiteConverter.from_keras_model(keras.Model(frames, states)).convert()
    compiled = compile_model(tflite, backend="portable")
    assert (
        compare(tflite, trials(DesktopRunner(compiled), random_samples(compiled.inputs, 4))).wrong_values == 0
    )


def test_a_file_that_keras_cannot_load_is_refused(tmp_path):
    (tmp_path / "model.keras").write_text("not a model")
    with pytest.raises(EarmarkError, match=r"Keras cannot load.*11 bytes are not a whole"):
        load_model(str(tmp_path / "model.keras"))


@pytest.mark.parametrize(
    ("shape", "examples", "message"),
    [
        ((None, 4), np.eye(4), "no fixed shape"),
        ((6, 4), np.arange(48).reshape(2, 4, 6), r"shape \(2, 4, 6\) is not"),
        ((6, 4), np.zeros((2, 6, 4)), "shows no range"),
    ],
)
def test_what_would_be_quantised_wrongly_is_refused(tmp_path, shape, examples, message):
    sequential(shape, layers.Conv1D(2, 3)).save(tmp_path / "model.keras")
    np.save(tmp_path / "typical.npy", examples)
    with pytest.raises(EarmarkError, match=message):
        load_model(str(tmp_path / "model.keras"), tmp_path / "typical.npy")


def test_generate_leaves_the_users_own_export_alone(tmp_path):
    sequential((4,), layers.Dense(2)).save(tmp_path / "pump.keras")
    (tmp_path / "pump.tflite").write_text("mine")
    generate(str(tmp_path / "pump.keras"), name="pump", output=tmp_path)
    assert (tmp_path / "pump.tflite").read_text() == "mine"
    assert compile_model((tmp_path / "pump_earmark.tflite").read_bytes()).outputs[0].shape == (1, 2)
