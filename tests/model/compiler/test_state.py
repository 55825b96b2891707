"""Models that remember: variables, LSTMs and loops."""

import numpy as np
import pytest

from host.validation.analyze import analyze
from host.virtual.bare_core import BareCore
from model.compiler import compile_model, describe
from model.errors import EarmarkError
from tools.graphs.recurrent import Recurrent

# Each feeds 1, 2, resets and feeds 3. A line of one earlier value gives that value, then the new one.
LEGACY = """
#include "network.h"
#include "network_data.h"
AI_ALIGNED(4) static ai_u8 activations[AI_NETWORK_DATA_ACTIVATIONS_SIZE];
static ai_handle network;

static int earlier(ai_i8 value) {
    ai_buffer *input = ai_network_inputs_get(network, NULL), *output = ai_network_outputs_get(network, NULL);
    *(ai_i8 *)input->data = value;
    ai_network_run(network, input, output);
    return *(ai_i8 *)output->data;
}

int check(void) {
    const ai_handle pools[] = {activations};
    if (ai_network_reset(network) || !AI_NETWORK_HAS_STATE) return 1;
    ai_network_create_and_init(&network, pools, NULL);
    const int first = earlier(101);
    return first == 0 || earlier(102) != 101 || !ai_network_reset(network) || earlier(103) != first;
}
"""
ST_AI = """
#include "network.h"
STAI_NETWORK_CONTEXT_DECLARE(network, STAI_NETWORK_CONTEXT_SIZE)
STAI_ALIGNED(4) static uint8_t activations[STAI_NETWORK_ACTIVATION_1_SIZE];

static int earlier(uint8_t value) {
    stai_ptr input, output;
    stai_size count;
    stai_network_get_inputs(network, &input, &count);
    stai_network_get_outputs(network, &output, &count);
    *input = value;
    stai_network_run(network, STAI_MODE_SYNC);
    return *output;
}

int check(void) {
    const stai_ptr pools[] = {activations};
    stai_network_init(network);
    if (stai_network_reset(network) == STAI_SUCCESS || !STAI_NETWORK_HAS_STATE) return 1;
    stai_network_set_activations(network, pools, 1);
    const int first = earlier(101);
    if (first == 0 || earlier(102) != 101) return 2;
    return stai_network_reset(network) != STAI_SUCCESS || earlier(103) != first;
}
"""


def delay_line(rows=1, width=1):
    model = Recurrent()
    return model.finish(model.delay(model.start(1, 1, width), rows))


@pytest.mark.parametrize(
    ("c_api", "program"), [("legacy", LEGACY), ("st-ai", ST_AI)], ids=["legacy", "st-ai"]
)
def test_state_lasts_between_runs_until_it_is_reset(tmp_path, c_api, program):
    (tmp_path / "main.c").write_text(program)
    compile_model(delay_line(), c_api=c_api).write(tmp_path)
    sources = [path for path in sorted(tmp_path.iterdir()) if path.suffix in (".c", ".S")]
    assert BareCore.build(sources, ["check"], flags=["-I", str(tmp_path)]).call("check") == 0


def test_state_is_neither_an_input_nor_an_output():
    ports = describe(delay_line(3))
    assert ([port.shape for port in ports.inputs], [port.shape for port in ports.outputs]) == (
        [(1, 1, 1)],
        [(1, 4, 1)],
    )


def test_a_delay_line_is_in_ram_once():
    assert compile_model(delay_line(99, 100)).ram_bytes < 10_200


def test_a_model_with_state_can_neither_stream_nor_listen():
    with pytest.raises(EarmarkError, match="windows that overlap"):
        describe(delay_line()).check_for_listening()
    with pytest.raises(EarmarkError, match="keeps its own state"):
        compile_model(delay_line(), stream=True)


@pytest.mark.parametrize("backend", ["portable", "cortex-m4"])
def test_variables_that_swap_or_are_read_late_keep_their_old_values(matches_litert, backend):
    model = Recurrent()
    source = model.start(1, 6)
    with model.subgraph() as start:
        for value, name in enumerate("abc"):
            initial = model.constant(np.full((1, 6), value), "int8", source.scale, source.zero_point)
            model.add_operator("ASSIGN_VARIABLE", [model.handle(name), initial], [])
    model.add_operator("CALL_ONCE", [], [], "CallOnceOptions", initSubgraphIndex=start)
    handles = [model.handle(name) for name in "abc"]
    a, b, c = (model.operator("READ_VARIABLE", [each], model.like(source, (1, 6))) for each in handles)
    joined = model.concatenate([model.slice(a, slice(None), slice(2, None)), source], 1)
    for handle, value in zip(handles, (model.slice(joined, slice(None), slice(6)), a, b), strict=True):
        model.add_operator("ASSIGN_VARIABLE", [handle, value], [])
    matches_litert(model.finish(c, model.arithmetic("ADD", a, b)), samples=8, backend=backend)


@pytest.mark.parametrize(
    ("steps", "units", "cell_bits", "clip"), [(9, 7, 12, 0.7), (2, 1, 9, 0.0), (8, 18, 15, 10.0)]
)
def test_lstms_are_bit_exact_from_run_to_run(matches_litert, steps, units, cell_bits, clip):
    model = Recurrent(steps)
    first = model.lstm(model.start(1, steps, 5), units, cell_bits, clip)
    matches_litert(model.finish(first, model.lstm(first, 3)), samples=8)


def test_an_unrolled_loop_stores_its_weights_once(matches_litert):
    model = Recurrent()
    state, outputs = model.start(1, 96), []
    weights = model.constant(
        model.random.integers(-127, 128, (96, 96)), "int8", model.random.uniform(1, 2, 96) / 1000
    )
    for _ in range(8):
        output = model.result((1, 96), state.scale * model.random.uniform(0.9, 1.1))
        state = model.operator("FULLY_CONNECTED", [state, weights], output, "FullyConnectedOptions")
        outputs.append(state)
    compiled = matches_litert(model.finish(*outputs), samples=8)
    assert sum(layer.flash_bytes for layer in compiled.layers) < 2 * 96 * 96


def test_a_loop_copies_each_result_once():
    model = Recurrent()
    compiled = compile_model(model.finish(model.loop(model.start(30, 1, 2), 2)), backend="portable")
    assert compiled.files["network_kernels.h"].count("transfer(&") == 30


@pytest.mark.parametrize("name", ["mww_okay_nabu", "mww_v2_okay_nabu", "tflm_trained_lstm_int8"])
def test_published_models_with_state_are_exact_and_quick(shared, matches_litert, name):
    compiled = matches_litert((shared / f"data/models/{name}.tflite").read_bytes(), samples=40)
    assert analyze(compiled).cycles <= 2.5 * compiled.macs
