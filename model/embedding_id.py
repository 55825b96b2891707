"""The name of a bundle's embedding, under which taught sounds are kept."""

import hashlib
import json
import re
import struct
from typing import Any

import numpy as np

from model.bundle import Bundle
from model.errors import EarmarkError

ID_BYTES = 8
# A FlatBuffer with no field: the root's offset, an empty vtable, and the root.
_EMPTY_TABLE = struct.pack("<IHHi", 8, 4, 4, 4)
_NOT_A_FIELD = re.compile("^(_|Init$|GetRootAs)|(HasIdentifier|AsNumpy|Length|IsNone)$")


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
    import tflite

    model = tflite.Model.GetRootAs(bundle.tflite)
    graph = model.Subgraphs(0)
    if output >= graph.OutputsLength():
        raise EarmarkError(
            f"The network of {bundle.name} has no output {output} to be its embedding.",
            "correct embedding_output in model.json, or make it null.",
        )
    digests = {-1: "absent"}
    for index, tensor in enumerate(map(graph.Tensors, range(graph.TensorsLength()))):
        scaling, data = tensor.Quantization(), _field(model.Buffers(tensor.Buffer()), "Data")
        scale, zero_point = (_field(scaling, name) if scaling else None for name in ("Scale", "ZeroPoint"))
        contents = hashlib.sha256(b"" if data is None else bytes(data)).hexdigest()
        digests[index] = _digest(_field(tensor, "Shape"), tensor.Type(), scale, zero_point, contents)
    for operator in map(graph.Operators, range(graph.OperatorsLength())):
        code = model.OperatorCodes(operator.OpcodeIndex())
        kind, chosen = max(code.BuiltinCode(), code.DeprecatedBuiltinCode()), _chosen_options(operator)
        inputs = [digests[index] for index in map(operator.Inputs, range(operator.InputsLength()))]
        for place, index in enumerate(map(operator.Outputs, range(operator.OutputsLength()))):
            digests[index] = _digest(digests[index], kind, chosen, inputs, place)
    return digests[graph.Outputs(output)].encode()


def _chosen_options(operator: Any) -> dict[str, Any]:
    """An option at its default is left out, so that one which a later schema adds changes nothing."""
    import tflite

    kinds = {number: name for name, number in vars(tflite.BuiltinOptions).items() if name.endswith("Options")}
    table = operator.BuiltinOptions()
    if not table or operator.BuiltinOptionsType() not in kinds:
        return {}
    reader = getattr(tflite, kinds[operator.BuiltinOptionsType()])
    options, defaults = reader(), reader.GetRootAs(_EMPTY_TABLE)
    options.Init(table.Bytes, table.Pos)
    return {
        name[0].lower() + name[1:]: _field(options, name)
        for name in vars(reader)
        if not _NOT_A_FIELD.search(name) and not np.array_equal(_field(options, name), _field(defaults, name))
    }


def _field(table: Any, name: str) -> Any:
    """A number, a string, an array, or None for an array that is absent."""
    if not hasattr(table, f"{name}AsNumpy"):
        return getattr(table, name)()
    return None if getattr(table, f"{name}IsNone")() else getattr(table, f"{name}AsNumpy")()


def _digest(*parts: Any) -> str:
    text = json.dumps(parts, sort_keys=True, default=_plain)
    return hashlib.sha256(text.encode()).hexdigest()


def _plain(value: Any) -> Any:
    return list(value) if isinstance(value, bytes) else np.asarray(value).tolist()
