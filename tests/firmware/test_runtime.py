"""The adapters for X-CUBE-AI's two APIs, on our own whole-window networks laid out as ST's tools would."""

import dataclasses
import re

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema
from ai_edge_litert.interpreter import Interpreter, OpResolverType

from host.build.firmware import build_firmware
from host.build.toolchain import Toolchain
from host.build.xcubeai import check_st_network, st_network
from host.device.board import Board
from host.virtual.port import VirtualPort
from model.bundle import Bundle
from model.compiler import compile_model

FRAMES, EMBEDDING = 6, 5
Op, Type = schema.BuiltinOperator, schema.TensorType
TYPES = {"float32": Type.FLOAT32, "int8": Type.INT8, "uint8": Type.UINT8}
APIS = ("legacy", "st-ai")


def small_model(dtype, bands, labels):
    """Two dense layers and a softmax in int8, with input and outputs of `dtype`: embedding, probabilities."""
    rng = np.random.default_rng(0)
    model = schema.ModelT()
    graph = schema.SubGraphT()
    model.version, model.subgraphs, model.buffers, model.operatorCodes = 3, [graph], [schema.BufferT()], []
    graph.tensors, graph.operators = [], []

    def tensor(shape, kind, scale, zero_point, values=None):
        made = schema.TensorT()
        made.name, made.shape, made.type = f"t{len(graph.tensors)}", list(shape), kind
        if kind != Type.FLOAT32:
            made.quantization = schema.QuantizationParametersT()
            made.quantization.scale = [scale]
            made.quantization.zeroPoint = [zero_point + 128 * (kind == Type.UINT8)]
        if values is not None:
            made.buffer = len(model.buffers)
            model.buffers.append(schema.BufferT())
            model.buffers[-1].data = np.frombuffer(values.tobytes(), np.uint8)
        graph.tensors.append(made)
        return len(graph.tensors) - 1

    def operator(code, inputs, output, options=None):
        model.operatorCodes.append(schema.OperatorCodeT())
        model.operatorCodes[-1].builtinCode = model.operatorCodes[-1].deprecatedBuiltinCode = code
        made = schema.OperatorT()
        made.opcodeIndex, made.inputs, made.outputs = len(graph.operators), inputs, [output]
        if options:
            made.builtinOptions = options
            made.builtinOptionsType = getattr(schema.BuiltinOptions, type(options).__name__[:-1])
        graph.operators.append(made)
        return output

    def dense(source, scale, inputs, units, weight_scale):
        weights = rng.integers(-127, 128, (units, inputs), np.int8)
        constants = [
            tensor(weights.shape, Type.INT8, weight_scale, 0, weights),
            tensor([units], Type.INT32, scale * weight_scale, 0, np.zeros(units, np.int32)),
        ]
        output = tensor([1, units], Type.INT8, 0.0625, 3)
        return operator(Op.FULLY_CONNECTED, [source, *constants], output, schema.FullyConnectedOptionsT())

    def converted(source, size, scale, zero_point):
        if dtype == "int8":
            return source
        code = Op.DEQUANTIZE if dtype == "float32" else Op.QUANTIZE
        return operator(code, [source], tensor([1, size], TYPES[dtype], scale, zero_point))

    window = [1, FRAMES * bands]
    graph.inputs = [first := tensor(window, TYPES[dtype], 0.03125, -7)]
    if dtype != "int8":
        first = operator(Op.QUANTIZE, [first], tensor(window, Type.INT8, 0.03125, -7))
    embedding = dense(first, 0.03125, FRAMES * bands, EMBEDDING, 2**-10)
    scores = dense(embedding, 0.0625, EMBEDDING, labels, 2**-8)
    softmax = schema.SoftmaxOptionsT()
    softmax.beta = 1.0
    probabilities = operator(Op.SOFTMAX, [scores], tensor([1, labels], Type.INT8, 1 / 256, -128), softmax)
    graph.outputs = [
        converted(embedding, EMBEDDING, 0.0625, 3),
        converted(probabilities, labels, 1 / 256, -128),
    ]
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def small_bundle(dtype):
    shipped = Bundle.load("esc10")
    changes = {
        "window_frames": FRAMES,
        "step_frames": 2,
        "streaming": False,
        "embedding_output": 0,
        "probabilities_output": 1,
    }
    tflite = small_model(dtype, shipped.settings.front_end.bands, len(shipped.settings.labels))
    return dataclasses.replace(shipped, settings=shipped.settings.model_copy(update=changes), tflite=tflite)


def litert_probabilities(tflite, window):
    interpreter = Interpreter(model_content=tflite, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    interpreter.allocate_tensors()
    (source,), (_, result) = interpreter.get_input_details(), interpreter.get_output_details()
    scale, zero_point = source["quantization"]
    if scale:
        limits = np.iinfo(source["dtype"])
        window = np.clip(np.round(window / scale) + zero_point, limits.min, limits.max)
    interpreter.set_tensor(source["index"], window.astype(source["dtype"]).reshape(source["shape"]))
    interpreter.invoke()
    scale, zero_point = result["quantization"]
    return ((interpreter.get_tensor(result["index"])[0].astype(float) - zero_point) * (scale or 1)).tolist()


def write_project(folder, bundle, api, name="network", edit=lambda header: header):
    """A CubeMX project in which the runtime library is empty, since our networks need none."""
    app, middleware = folder / "X-CUBE-AI/App", folder / "Middlewares/ST/AI"
    for made in (app, middleware / "Inc", middleware / "Lib"):
        made.mkdir(parents=True)
    (middleware / "Lib/NetworkRuntime1000_CM4_GCC.a").write_bytes(b"!<arch>\n")
    for file, text in compile_model(bundle.tflite, name=name, backend="portable", c_api=api).files.items():
        generated = re.fullmatch(rf"{name}(_data)?\.[ch]", file)
        path = (app if generated else middleware / "Inc") / file
        path.write_text(edit(text) if file == f"{name}.h" else text, encoding="utf-8")
    return folder


def assert_matches_litert(bundle, project):
    network = st_network(project)
    check_st_network(network, bundle)
    image = build_firmware(bundle, toolchain=Toolchain.GCC, network=network)
    windows = np.random.default_rng(1).normal(0, 2, (4, FRAMES, bundle.settings.front_end.bands))
    with Board(VirtualPort(image), bundle) as board:
        answers = [list(board.infer(window).probabilities.values()) for window in windows.astype(np.float32)]
    assert answers == [litert_probabilities(bundle.tflite, window) for window in windows.astype(np.float32)]
    assert len(set(map(tuple, answers))) == len(windows)


@pytest.mark.parametrize("dtype", TYPES)
@pytest.mark.parametrize("api", APIS)
def test_each_api_and_tensor_type_matches_litert(tmp_path, api, dtype):
    bundle = small_bundle(dtype)
    assert_matches_litert(bundle, write_project(tmp_path, bundle, api))


@pytest.mark.parametrize("api", APIS)
def test_a_network_of_another_name_with_tensors_left_to_the_application_matches_litert(tmp_path, api):
    def unallocated(header):
        edited = re.sub(r"#define \w+PUTS_IN_ACTIVATIONS.*", "", header)
        edited = edited.replace("STAI_FLAG_PREALLOCATED", "0")
        assert edited != header
        return edited

    bundle = small_bundle("int8")
    assert_matches_litert(bundle, write_project(tmp_path, bundle, api, "sound_2", unallocated))
