"""The generated folder, as an application meets it."""

import hashlib
import os
import subprocess
import sys

import flatbuffers
import numpy as np
import pytest
from ai_edge_litert import schema_py_generated as schema

from host.virtual.bare_core import BareCore
from model.compiler import compile_model, describe
from model.errors import EarmarkError
from model.reference import Reference
from tools.graphs.generator import random_graph
from tools.graphs.layers import Layers

LEGACY = """
#include "NAME.h"
#include "NAME_data.h"
#define CHECK(condition) if (!(condition)) return __LINE__
ai_i8 NAME_input[AI_UPPER_IN_1_SIZE], NAME_output[AI_UPPER_OUT_1_SIZE_BYTES];
ai_float NAME_scale;
AI_ALIGNED(4) static ai_u8 activations[AI_UPPER_DATA_ACTIVATIONS_SIZE];

int NAME_main(void) {
    ai_handle network;
    const ai_handle pools[] = {activations}, misaligned[] = {activations + 1};
    CHECK(ai_NAME_create_and_init(&network, misaligned, NULL).type != AI_ERROR_NONE);
    CHECK(ai_NAME_run(network, NULL, NULL) == 0);
    CHECK(ai_NAME_create_and_init(&network, pools, NULL).type == AI_ERROR_NONE);
    ai_buffer *input = ai_NAME_inputs_get(network, NULL), *output = ai_NAME_outputs_get(network, NULL);
    CHECK(AI_BUFFER_FMT_GET_TYPE(AI_BUFFER_FORMAT(input)) == AI_BUFFER_FMT_TYPE_Q);
    CHECK(AI_BUFFER_FMT_GET_SIGN(input->format) && AI_BUFFER_FMT_GET_BITS(input->format) == 8);
    CHECK(AI_UPPER_IN_1_HEIGHT == 9 && AI_UPPER_IN_1_WIDTH == 7 && AI_UPPER_IN_1_CHANNEL == 2);
    NAME_scale = AI_BUFFER_META_INFO_INTQ_GET_SCALE(AI_BUFFER_META_INFO(output), 0);
    input->data = NULL;
    CHECK(ai_NAME_run(network, input, output) == 0);
    CHECK(ai_NAME_get_error(network).type == AI_ERROR_INVALID_INPUT);
    input->data = NAME_input;
    output->data = NAME_output;
    CHECK(ai_NAME_run(network, input, output) == 1 && ai_NAME_get_error(network).type == AI_ERROR_NONE);
    CHECK(ai_NAME_destroy(network) == AI_HANDLE_NULL && ai_NAME_run(network, input, output) == 0);
    return 0;
}
"""

# As in tutorials for X-CUBE-AI 5 and 6, then 7.0, with what CubeMX's app_x-cube-ai.c names.
OLDER = """
#include "ai_datatypes_defines.h"
#include "NAME.h"
#include "NAME_data.h"
#define CHECK(condition) if (!(condition)) return __LINE__
ai_i8 NAME_input[2 * AI_UPPER_IN_1_SIZE], NAME_output[AI_UPPER_OUT_1_SIZE];
ai_float NAME_scale;
AI_ALIGNED(4) static ai_u8 activations[AI_UPPER_DATA_ACTIVATIONS_SIZE];
static ai_buffer input[AI_UPPER_IN_NUM] = AI_UPPER_IN;

int NAME_main(void) {
    ai_handle network = AI_HANDLE_NULL;
    ai_buffer output[AI_UPPER_OUT_NUM] = AI_UPPER_OUT;
    ai_i8 both[2][AI_UPPER_OUT_1_SIZE];
    ai_network_report report;
    const ai_network_params listed = {
        AI_UPPER_DATA_WEIGHTS(ai_NAME_data_weights_get()), AI_UPPER_DATA_ACTIVATIONS(activations)};
    ai_network_params params = AI_NETWORK_PARAMS_INIT(
        AI_UPPER_DATA_WEIGHTS(ai_NAME_data_weights_get()), AI_UPPER_DATA_ACTIVATIONS(NULL));
    input[0].data = AI_HANDLE_PTR(NAME_input);
    output[0].data = AI_HANDLE_PTR(both);
    CHECK(ai_NAME_create(&network, AI_UPPER_DATA_CONFIG).type == AI_ERROR_NONE);
    CHECK(!ai_NAME_run(network, input, output) && ai_NAME_get_error(network).type == AI_ERROR_INVALID_STATE);
    CHECK(!ai_NAME_init(network, &params) && ai_NAME_get_error(network).type == AI_ERROR_INIT_FAILED);
    CHECK(ai_NAME_init(network, &listed) && ai_NAME_data_params_get(&params));
    AI_BUFFER_ARRAY_ITEM_SET_ADDRESS(&params.map_activations, 0, activations);
    CHECK(ai_NAME_init(network, &params) && ai_NAME_get_info(network, &report) && report.n_inputs == 1);
    report.inputs[0].n_batches = 2;
    CHECK(!ai_NAME_run(network, report.inputs, output));
    CHECK(ai_NAME_get_error(network).code == AI_ERROR_CODE_INVALID_BATCH);

    /* The test's input goes second, after a blank one. */
    for (int i = 0; i < AI_UPPER_IN_1_SIZE; i++) {
        NAME_input[AI_UPPER_IN_1_SIZE + i] = NAME_input[i];
        NAME_input[i] = 0;
    }
    input[0].n_batches = output[0].n_batches = 2;
    CHECK(ai_NAME_run(network, input, output) == 2);
    for (int i = 0; i < AI_UPPER_OUT_1_SIZE; i++) NAME_output[i] = both[1][i];
    NAME_scale = AI_BUFFER_META_INFO_INTQ_GET_SCALE(AI_BUFFER_META_INFO(output), 0);
    return 0;
}
"""

ST_AI = """
#include "NAME.h"
#define CHECK(condition) if (!(condition)) return __LINE__
uint8_t NAME_input[STAI_UPPER_IN_1_SIZE_BYTES], NAME_output[STAI_UPPER_OUT_1_SIZE_BYTES];
float NAME_scale;
STAI_ALIGNED(4) static uint8_t activations[STAI_UPPER_ACTIVATIONS_SIZE_BYTES];
static STAI_NETWORK_CONTEXT_DECLARE(network, STAI_UPPER_CONTEXT_SIZE)

int NAME_main(void) {
    stai_ptr pools[] = {activations}, inputs[] = {NAME_input}, outputs[] = {NAME_output}, inside[1];
    stai_size count;
    CHECK(stai_runtime_init() == STAI_SUCCESS && stai_NAME_run(network, STAI_MODE_SYNC) != STAI_SUCCESS);
    CHECK(stai_NAME_init(network) == STAI_SUCCESS);
    CHECK(stai_NAME_set_activations(network, pools, 1) == STAI_SUCCESS);
    CHECK(stai_NAME_get_inputs(network, inside, &count) == STAI_SUCCESS && count == 1);
    CHECK(inside[0] >= activations && inside[0] < activations + sizeof activations);
    CHECK(stai_NAME_set_inputs(network, inputs, 1) == STAI_SUCCESS);
    CHECK(stai_NAME_set_outputs(network, outputs, 1) == STAI_SUCCESS);
    CHECK(stai_NAME_run(network, STAI_MODE_SYNC) == STAI_SUCCESS);
    CHECK(stai_NAME_get_error(network) == STAI_SUCCESS);
    CHECK(stai_NAME_set_inputs(network, inputs, 2) != STAI_SUCCESS);
    CHECK(stai_NAME_get_error(network) != STAI_SUCCESS);
    NAME_scale = STAI_UPPER_OUT_1_SCALE;
    return stai_NAME_deinit(network);
}
"""


def classifier(seed):
    model = Layers(seed)
    image = model.convolution(model.start(1, 9, 7, 2), 5 + seed, (3, 3))
    return model.finish(model.activation("SOFTMAX", model.dense(model.reshape(image, 1, -1), 6)))


@pytest.mark.parametrize(
    ("c_api", "application"),
    [("legacy", LEGACY), ("legacy", OLDER), ("st-ai", ST_AI)],
    ids=["legacy", "older", "st-ai"],
)
def test_two_networks_link_into_one_program(tmp_path, c_api, application):
    models = {"doors": classifier(0), "Pumps_2": classifier(1)}
    for name, tflite in models.items():
        compile_model(tflite, name=name, c_api=c_api, stream=name == "doors").write(tmp_path)
        (tmp_path / f"{name}_main.c").write_text(
            application.replace("NAME", name).replace("UPPER", name.upper())
        )
    sources = sorted(tmp_path.glob("*.[cS]"))
    core = BareCore.build(sources, [f"{name}_main" for name in models], flags=["-std=c99", "-pedantic"])
    values = np.random.default_rng(0).integers(-128, 128, (1, 9, 7, 2), np.int8)
    for name, tflite in models.items():
        core.write(core.addresses[f"{name}_input"], values.tobytes())
        assert core.call(f"{name}_main") == 0
        assert core.read(core.addresses[f"{name}_output"], 6) == Reference(tflite).run(values)[0].tobytes()
        assert core.read(core.addresses[f"{name}_scale"], 4) == np.float32(1 / 256).tobytes()


def test_ports_are_described_in_the_files_order():
    model = Layers()
    source = model.input((1, 5), "uint8", 0.5, 7)
    hidden = model.dense(model.convert(source, "int8"), 3)
    ports = describe(model.finish(model.convert(hidden, "float32"), hidden))
    assert [
        (port.shape, port.dtype, port.scale, port.zero_point) for port in (*ports.inputs, *ports.outputs)
    ] == [
        ((1, 5), np.uint8, 0.5, 7),
        ((1, 3), np.float32, 0, 0),
        ((1, 3), np.int8, hidden.scale, hidden.zero_point),
    ]


def test_constants_may_be_appended_to_the_file():
    tflite, builder, start, appended = classifier(0), flatbuffers.Builder(), 1 << 14, b""
    model = schema.ModelT.InitFromPackedBuf(tflite)
    for buffer in model.buffers[1:]:
        data, buffer.data = buffer.data.tobytes(), None
        buffer.offset, buffer.size = start + len(appended), len(data)
        appended += data + bytes(-len(data) % 16)
    builder.Finish(model.Pack(builder), file_identifier=b"TFL3")
    moved = bytes(builder.Output()).ljust(start, b"\0") + appended
    assert compile_model(moved).files == compile_model(tflite).files
    with pytest.raises(EarmarkError, match="truncated"):
        compile_model(moved[:-20])


def test_generating_again_leaves_no_stale_assembly(tmp_path):
    compile_model(classifier(0)).write(tmp_path)
    written = compile_model(classifier(0), backend="portable").write(tmp_path)
    assert sorted(tmp_path.iterdir()) == sorted(written)


def test_another_process_writes_the_same_files_without_importing_an_interpreter(tmp_path):
    tflite = random_graph(3)
    (tmp_path / "model.tflite").write_bytes(tflite)
    program = (
        "import hashlib, sys; from model.compiler import compile_model;"
        "files = compile_model(open(sys.argv[1], 'rb').read(), optimize='ram').files;"
        "assert not {'tensorflow', 'ai_edge_litert', 'librosa'} & set(sys.modules);"
        "print(hashlib.sha256(repr(files).encode()).hexdigest())"
    )
    command = [sys.executable, "-c", program, tmp_path / "model.tflite"]
    digest = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": "12345"}, text=True)
    assert (
        digest.strip()
        == hashlib.sha256(repr(compile_model(tflite, optimize="ram").files).encode()).hexdigest()
    )
