"""The name of a bundle's embedding, under which taught sounds are kept."""

import hashlib
import json
from typing import Any

import numpy as np

from model.bundle import Bundle
from model.errors import EarmarkError

ID_BYTES = 8


def embedding_id(bundle: Bundle) -> bytes:
    """Changes with all that the embedding depends on, but not with labels or thresholds.

    From format 2 on, nor does it change with the layers that only the probabilities need.
    """
    settings, filters = bundle.settings, bundle.filters.astype("<f4").tobytes()
    if settings.format_version == 1 or settings.embedding_output is None:
        network = bundle.tflite + settings.model_dump_json(include={"front_end", "embedding_output"}).encode()
    else:
        network = (
            _digest_output(bundle, settings.embedding_output) + settings.front_end.model_dump_json().encode()
        )
    return hashlib.sha256(network + filters).digest()[:ID_BYTES]


def _digest_output(bundle: Bundle, output: int) -> bytes:
    """A tensor's digest covers its operator and that one's inputs, but no name or place in the file."""
    from ai_edge_litert import schema_py_generated as schema

    model = schema.ModelT.InitFromPackedBuf(bundle.tflite)
    graph = model.subgraphs[0]
    if output >= len(graph.outputs):
        raise EarmarkError(
            f"The network of {bundle.name} has no output {output} to be its embedding.",
            "correct embedding_output in model.json, or make it null.",
        )
    digests = {-1: "absent"}
    for index, tensor in enumerate(graph.tensors):
        scaling = tensor.quantization or schema.QuantizationParametersT()
        data = model.buffers[tensor.buffer].data
        contents = hashlib.sha256(b"" if data is None else bytes(data)).hexdigest()
        digests[index] = _digest(tensor.shape, tensor.type, scaling.scale, scaling.zeroPoint, contents)
    for operator in graph.operators or ():
        code = model.operatorCodes[operator.opcodeIndex]
        # An option at its default is left out, so that one which a later schema adds changes nothing.
        options = operator.builtinOptions
        defaults = vars(type(options)()) if options else {}
        chosen = {
            name: getattr(options, name)
            for name, default in defaults.items()
            if not np.array_equal(getattr(options, name), default)
        }
        inputs = [digests[index] for index in operator.inputs]
        for place, index in enumerate(operator.outputs):
            kind = max(code.builtinCode, code.deprecatedBuiltinCode)
            digests[index] = _digest(digests[index], kind, chosen, inputs, place)
    return digests[graph.outputs[output]].encode()


def _digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=lambda value: np.asarray(value).tolist())
    return hashlib.sha256(text.encode()).hexdigest()
