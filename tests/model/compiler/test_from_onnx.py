"""ONNX graphs as PyTorch writes them, against ONNX Runtime."""

import json
import re

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from onnxruntime import quantization
from typer.testing import CliRunner

from host.cli.compiler import app
from host.validation import validate
from host.validation.model_source import load_model
from host.validation.oracles import onnx_runtime_outputs
from host.validation.validate import random_samples
from model.compiler import compile_model, describe
from model.compiler.passes.read import read
from model.errors import EarmarkError
from model.reference import Reference

# In ONNX's text format, from x to y. w8_3 is random weights of that shape, p8 positive ones, i1_m1 the
# integers 1 and -1, and f6 a float.
CNN = """
    a = Conv<pads=[1,1,1,1], strides=[2,1]>(x, w8_3_3_3, w8)
    b = Relu(a)
    c = Conv<group=8, pads=[2,2,2,2], dilations=[2,2]>(b, w8_1_3_3, w8)
    d = HardSwish(c)
    e = Add(b, d)
    f = MaxPool<kernel_shape=[2,2], strides=[2,2], ceil_mode=1>(e)
    g = Conv<group=2>(f, w6_4_1_1)
    h = Flatten(g)
    y = Gemm<transB=1>(h, w5_72, w5)
"""
GRAPHS = {
    "cnn": ((1, 3, 9, 7), 2, CNN),
    "signal": ((1, 4, 11), 3, """
        a = Pad<mode="reflect">(x, i0_0_2_0_0_1)
        b = Conv<strides=[2], pads=[2,0]>(a, w6_4_3)
        c = BatchNormalization(b, p6, w6, w6, p6)
        d = PRelu(c, w6_1)
        e = AveragePool<kernel_shape=[3], pads=[1,1], count_include_pad=1>(d)
        f = InstanceNormalization(e, p6, w6)
        g = ConvTranspose<strides=[2], pads=[1,1], output_padding=[1]>(f, w6_3_3, w3)
        y = Softmax<axis=1>(g)
    """),
    "image": ((1, 2, 4, 5), 4, """
        a = Resize<coordinate_transformation_mode="asymmetric", nearest_mode="floor">(x, "", "", i1_2_7_10)
        b = Resize<mode="linear">(a, "", "", i1_2_5_6)
        c = GlobalAveragePool(b)
        d = HardSigmoid(c)
        e = Mul(b, d)
        f, g = Split<axis=1, num_outputs=2>(e)
        h = Selu(f)
        k = Softplus(g)
        l = Greater(g, f0)
        m = Where(l, g, k)
        n = Concat<axis=1>(m, h, f)
        o = Slice(n, i4, i0, i2, im2)
        y = Clip(o, f0, f2)
    """),
    "attention": ((1, 5, 6), 2, """
        a = MatMul(x, w6_8)
        b = Add(w8, a)
        s = Shape<end=2>(b)
        t = Concat<axis=0>(s, i2_m1)
        c = Reshape(b, t)
        d = Transpose<perm=[0,2,1,3]>(c)
        e = Transpose<perm=[0,2,3,1]>(c)
        f = MatMul(d, e)
        g = LayerNormalization(f, p5, w5)
        h = Erf(g)
        k = Gelu<approximate="tanh">(h)
        l = ReduceMean<keepdims=0>(k, i1_2)
        m = ReduceL2(l, i1)
        n = Div(l, m)
        y = LogSoftmax(n)
    """),
    "recurrent": ((4, 1, 3), 3, """
        a = LSTM<hidden_size=2, direction="bidirectional">(x, w2_8_3, w2_8_2, w2_16)
        b = Transpose<perm=[0,2,1,3]>(a)
        c = Reshape(b, i0_0_m1)
        d, e = GRU<hidden_size=3, linear_before_reset=1>(c, w1_9_4, w1_9_3, w1_18)
        f = Squeeze(d, i1)
        g = GRU<hidden_size=3, direction="reverse">(f, w1_9_3, w1_9_3, w1_18, "", e)
        y = Squeeze(g, i1)
    """),
}  # fmt: skip


def saved(folder, shape, rank, body):
    random, lengths = np.random.default_rng(0), ",".join(map(str, shape))
    ports = f"(float[{lengths}] x) => (float[{','.join('?' * rank)}] y)"
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 20]> net {ports} {{{body}}}')
    for name in sorted(set(re.findall(r"\b[wpif]m?\d\w*", body))):
        numbers = [int(each.replace("m", "-")) for each in name[1:].split("_")]
        if name[0] in "wp":
            values = random.normal(0, np.prod(numbers[1:]) ** -0.5, numbers).astype(np.float32)
            values = values if name[0] == "w" else np.abs(values) + 0.5
        else:
            values = np.array(numbers) if name[0] == "i" else np.float32(numbers[0])
        model.graph.initializer.append(numpy_helper.from_array(values, name))
    onnx.save(model, folder / "net.onnx")
    return folder / "net.onnx"


def quantised(path, **options):
    class Examples(quantization.CalibrationDataReader):
        samples = iter(random_samples(describe(load_model(str(path)).tflite).inputs, 16))

        def get_next(self):
            return next(({"x": x} for (x,) in self.samples), None)

    quantization.quantize_static(path, path.with_stem("int8"), Examples(), **options)
    return path.with_stem("int8")


@pytest.mark.parametrize("name", GRAPHS)
def test_float_graphs_give_the_outputs_of_onnx_runtime(tmp_path, name):
    path = saved(tmp_path, *GRAPHS[name])
    tflite = load_model(str(path)).tflite
    samples, reference = (
        random_samples(compile_model(tflite, backend="portable").inputs, 1),
        Reference(tflite),
    )
    actual = [reference.run(*sample) for sample in samples]
    np.testing.assert_allclose(actual, onnx_runtime_outputs(path, samples), rtol=1e-4, atol=1e-4, strict=True)


@pytest.mark.parametrize(
    "options", [{"per_channel": True}, {"activation_type": quantization.QuantType.QUInt8}]
)
def test_a_qdq_model_computes_in_int8_within_two_steps_of_onnx_runtime(tmp_path, options):
    path = quantised(saved(tmp_path, *GRAPHS["cnn"]), **options)
    source = load_model(str(path))
    assert all(layer.input.is_int8 for layer in read(source.tflite).layers if layer.macs)
    samples, reference = random_samples(describe(source.tflite).inputs, 8), Reference(source.tflite)
    actual = [reference.run(*sample) for sample in samples]
    np.testing.assert_allclose(actual, onnx_runtime_outputs(path, samples), atol=2.01 * source.grains[0])


def test_validate_notices_a_conversion_that_onnx_runtime_disagrees_with(tmp_path, monkeypatch):
    arguments = ["validate", "-m", str(quantised(saved(tmp_path, *GRAPHS["cnn"]))), "--json"]
    report = json.loads(CliRunner().invoke(app, arguments).stdout)
    assert (report["reference"], report["wrong_values"]) == ("ONNX Runtime", 0)
    monkeypatch.setattr(
        validate, "onnx_runtime_outputs", lambda *given: np.flip(onnx_runtime_outputs(*given), -1)
    )
    assert CliRunner().invoke(app, arguments).exit_code == 1


@pytest.mark.parametrize(
    ("shape", "body", "message"),
    [
        ((1, 4), "a = Sin(x) b = Relu(a) y = Cos(b)", "it uses Sin, Cos"),
        ((1, "frames"), "y = Relu(x)", "no fixed length along axis 1"),
        ((1, 4), "y = Pow(x, f7)", "Pow node.*its exponent is 7"),
    ],
)
def test_what_cannot_be_converted_is_named(tmp_path, shape, body, message):
    with pytest.raises(EarmarkError, match=message):
        load_model(str(saved(tmp_path, shape, 2, body)))


def test_a_truncated_file_is_refused(tmp_path):
    path = saved(tmp_path, *GRAPHS["cnn"])
    path.write_bytes(path.read_bytes()[:900])
    with pytest.raises(EarmarkError, match="as an ONNX model"):
        load_model(str(path))


def test_weights_in_a_file_of_their_own_are_read_and_count_towards_the_limit(tmp_path, monkeypatch):
    path = saved(tmp_path, (1, 60), 2, "y = MatMul(x, w60_50)")
    whole = load_model(str(path)).tflite
    onnx.save(onnx.load(path), path, save_as_external_data=True, location="net.onnx.data")
    assert load_model(str(path)).tflite == whole
    monkeypatch.setattr("host.validation.model_source.MAX_MODEL_BYTES", 10_000)
    with pytest.raises(EarmarkError, match="have 12,000 bytes"):
        load_model(str(path))
