import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from host.validation.model_source import load_model
from model.compiler import DoesNotFit, Limits, compile_model, describe
from model.errors import EarmarkError
from tools.graphs.generator import random_graph
from tools.graphs.layers import Layers
from tools.graphs.recurrent import Recurrent


def small_model(**options):
    model = Layers(**options)
    image = model.pool("MAX_POOL_2D", model.convolution(model.start(1, 6, 6, 2), 3, (3, 3)), (2, 2), (2, 2))
    return model.finish(model.activation("SOFTMAX", model.dense(model.reshape(image, 1, -1), 4)))


def test_an_unsupported_operator_is_named_with_its_layer():
    model = Layers()
    hidden = model.dense(model.start(1, 4), 4)
    with pytest.raises(EarmarkError, match=r"layer 1 \(SIN\): the operator is not supported"):
        compile_model(model.finish(model.activation("SIN", hidden)))


def test_a_refusal_lists_every_unsupported_operator_and_names_custom_ones():
    layers, builder = Layers(), flatbuffers.Builder()
    tensor = layers.start(1, 4)
    for name in ("SIN", "RELU", "COS", "SIN", "CUSTOM"):
        tensor = layers.activation(name, tensor)
    model = schema.ModelT.InitFromPackedBuf(layers.finish(tensor))
    model.operatorCodes[-1].customCode = "AudioMicrofrontend\x1b"
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    with pytest.raises(EarmarkError) as refusal:
        describe(bytes(builder.Output()))
    assert refusal.value.message == (
        "Cannot compile layer 0 (SIN) and 1 more like it, layer 2 (COS), "
        "layer 4 (custom 'AudioMicrofrontend\\x1b'): these 3 operators are not supported."
    )


@pytest.mark.parametrize("suffix", [".tflite", ".h5", ".keras", ".onnx"])
def test_a_git_lfs_pointer_is_known_for_what_it_is(tmp_path, suffix):
    path = tmp_path / f"model{suffix}"
    path.write_text(f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 60264\n")
    with pytest.raises(EarmarkError, match="Git LFS pointer"):
        load_model(str(path))


def test_int8_weights_with_float_activations_are_refused():
    model = Layers(dtype="float32")
    inputs = [model.start(1, 4), model.constant(np.ones((2, 4)), "int8", 0.1)]
    output = model.operator(
        "FULLY_CONNECTED", inputs, model.tensor((1, 2), "float32"), "FullyConnectedOptions"
    )
    with pytest.raises(EarmarkError, match=r"layer 0 \(FULLY_CONNECTED\): it mixes float32 and int8"):
        compile_model(model.finish(output))


@pytest.mark.parametrize("kept", [0, 3, 8, 0.3, 0.6, 0.9])
def test_a_truncated_file_is_refused_with_its_size(kept):
    whole = small_model()
    nbytes = kept if isinstance(kept, int) else int(len(whole) * kept)
    with pytest.raises(EarmarkError, match=f"{nbytes:,} bytes"):
        describe(whole[:nbytes])


def recurrent_model():
    model = Recurrent()
    states = model.lstm(model.reshape(model.delay(model.start(1, 2, 1, 3), 1), 1, 3, 3), 2)
    return model.finish(model.loop(model.reshape(states, 3, 1, 2), 2))


@pytest.mark.parametrize(
    "whole",
    [small_model(), small_model(dtype="float32"), random_graph(0), recurrent_model()],
    ids=["int8", "float", "random", "recurrent"],
)
def test_a_damaged_file_compiles_or_is_refused(whole):
    random = np.random.default_rng(0)
    for _ in range(80):
        damaged = bytearray(whole)
        damaged[random.integers(len(whole))] = random.integers(256)
        try:
            assert "network.c" in compile_model(bytes(damaged), limits=Limits(1 << 20, 320 << 10)).files
        except EarmarkError as error:
            assert error.message


@pytest.mark.parametrize(
    ("limits", "message"),
    [
        (Limits(20_000, 1 << 20), r"bytes of flash, and the chip has 20,000.*layer 2 \(FULLY_CONNECTED\)"),
        (Limits(1 << 20, 2_000), r"bytes of RAM, and the chip has 2,000.*layer 0 \(CONV_2D\)"),
    ],
)
def test_a_model_that_does_not_fit_is_refused_with_its_largest_layer(limits, message):
    model = Layers()
    image = model.convolution(model.start(1, 20, 20, 16), 1, (1, 1))
    with pytest.raises(DoesNotFit, match=message):
        compile_model(model.finish(model.dense(model.reshape(image, 1, -1), 100)), limits=limits)


def test_names_inside_a_model_do_not_reach_the_code():
    assert (
        compile_model(small_model(tensor_name='*/ int oops; /* "\n#error')).files
        == compile_model(small_model()).files
    )


@pytest.mark.parametrize("name", ["", "2fast", "a b", "a;b", "../x", "rete\n", "größe", "stdint", "x" * 41])
def test_a_name_that_is_not_a_c_identifier_is_refused(name):
    with pytest.raises(EarmarkError, match="cannot be named"):
        compile_model(small_model(), name=name)


@pytest.mark.parametrize("name", ["time", "Signal", "string", "math", "platform", "runtime"])
def test_a_name_that_c_or_the_api_uses_is_refused(name):
    with pytest.raises(EarmarkError, match="uses that name"):
        compile_model(small_model(), name=name)


def test_only_the_batch_of_an_input_may_be_left_open():
    def with_signature(*signature):
        layers, builder = Layers(), flatbuffers.Builder()
        whole = layers.finish(layers.convolution(layers.start(1, 1, 6, 2), 3, (1, 1)))
        model = schema.ModelT.InitFromPackedBuf(whole)
        model.subgraphs[0].tensors[0].shapeSignature = list(signature)
        builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
        return bytes(builder.Output())

    assert describe(with_signature(-1, 1, 6, 2)).inputs[0].shape == (1, 1, 6, 2)
    with pytest.raises(EarmarkError, match="no fixed length along axis 1"):
        describe(with_signature(-1, -1, 6, 2))
