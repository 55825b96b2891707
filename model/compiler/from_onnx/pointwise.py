"""Activations, arithmetic, reductions and normalisations."""

import math
from dataclasses import replace
from functools import cache, reduce

import numpy as np
from ai_edge_litert.schema_py_generated import ActivationFunctionType

from model.compiler.from_onnx.node import OnnxNode, translates
from model.compiler.from_onnx.values import Constant, Value, Writer
from model.compiler.graph import Array
from model.compiler.node import FLOAT_MAX

UNARY = {
    "Sigmoid": "LOGISTIC",
    "Tanh": "TANH",
    "HardSwish": "HARD_SWISH",
    "Exp": "EXP",
    "Log": "LOG",
    "Sqrt": "SQRT",
    "Abs": "ABS",
    "Neg": "NEG",
}
BINARY = {
    "Add": "ADD",
    "Sum": "ADD",
    "Sub": "SUB",
    "Mul": "MUL",
    "Div": "DIV",
    "Min": "MINIMUM",
    "Max": "MAXIMUM",
}
REDUCTIONS = {
    "Mean": "MEAN",
    "AveragePool": "MEAN",
    "Sum": "SUM",
    "Max": "REDUCE_MAX",
    "MaxPool": "REDUCE_MAX",
}
RECTIFIERS = {(0.0, math.inf): "RELU", (0.0, 6.0): "RELU6", (-1.0, 1.0): "RELU_N1_TO_1"}
# Beyond this, erf is within 10^-7 of ±1.
ERF_REACH = 3.8


@translates(*UNARY)
def unary(node: OnnxNode) -> Value:
    result = node.writer.unary(UNARY[node.kind], node.source)
    return replace(result, grain=result.grain / 4) if node.kind == "Sigmoid" else result


def _clipped(writer: Writer, source: Value, low: float, high: float) -> Value:
    if (low, high) == (0, 1):
        return writer.unary("RELU_0_TO_1", source)
    return writer.binary(
        "MINIMUM", writer.binary("MAXIMUM", source, max(low, -FLOAT_MAX)), min(high, FLOAT_MAX)
    )


@translates("Relu", "Clip")
def rectifier(node: OnnxNode) -> Value:
    low, high = (
        node.setting("min", -math.inf if node.kind == "Clip" else 0.0, 1),
        node.setting("max", math.inf, 2),
    )
    low, high = float(np.ravel(low)[0]), float(np.ravel(high)[0])
    if not (name := RECTIFIERS.get((low, high if high < FLOAT_MAX else math.inf))):
        return _clipped(node.writer, node.source, low, high)
    if node.is_only_reader and node.writer.fuse(node.source, getattr(ActivationFunctionType, name)):
        return node.source
    if node.source.quantisation and node.source.quantisation == node.quantisation:
        return node.writer.moved(name, node.source, [], node.source.ref.shape)
    return node.writer.unary(name, node.source)


@translates("LeakyRelu")
def leaky(node: OnnxNode) -> Value:
    return node.writer.unary("LEAKY_RELU", node.source, "LeakyReluOptions", alpha=node.setting("alpha", 0.01))


@translates("PRelu")
def parametric(node: OnnxNode) -> Value:
    return node.writer.binary("PRELU", node.source, node.operand(1))


@translates("Elu", "Selu")
def exponential_unit(node: OnnxNode) -> Value:
    writer, is_scaled = node.writer, node.kind == "Selu"
    alpha, gain = (
        node.setting("alpha", 1.67326319 if is_scaled else 1.0),
        node.setting("gamma", 1.05070102 if is_scaled else 1.0),
    )
    result = writer.unary("ELU", node.source)
    if alpha != 1:
        result = writer.unary("LEAKY_RELU", result, "LeakyReluOptions", alpha=alpha)
    return result if gain == 1 else writer.binary("MUL", result, gain)


@translates("Gelu")
def gelu(node: OnnxNode) -> Value:
    return node.writer.unary(
        "GELU", node.source, "GeluOptions", approximate=node.setting("approximate") == "tanh"
    )


@cache
def _erf_series() -> Array:
    """erf x is within 10^-6 of tanh(x · a polynomial in x²). Its coefficients, the highest first."""
    x = np.linspace(0.01, ERF_REACH, 400)
    erf = np.vectorize(math.erf)(x)
    return np.polyfit(x * x, np.arctanh(erf) / x, 4, w=x * (1 - erf**2) + 1e-6)


@translates("Erf")
def error_function(node: OnnxNode) -> Value:
    """Before version 20, a GELU is written with it, and LiteRT has no such operator."""
    writer, (highest, *others) = node.writer, _erf_series().tolist()
    x = _clipped(writer, node.source, -ERF_REACH, ERF_REACH)
    square, series = writer.unary("SQUARE", x), highest
    for coefficient in others:
        series = writer.binary("ADD", writer.binary("MUL", square, series), coefficient)
    return writer.unary("TANH", writer.binary("MUL", x, series))


@translates("HardSigmoid")
def hard_sigmoid(node: OnnxNode) -> Value:
    scaled = node.writer.binary("MUL", node.source, node.setting("alpha", 0.2))
    return _clipped(node.writer, node.writer.binary("ADD", scaled, node.setting("beta", 0.5)), 0, 1)


@translates("Softplus")
def softplus(node: OnnxNode) -> Value:
    """max(x, 0) − ln(logistic |x|), which cannot overflow."""
    writer, x = node.writer, node.writer.stored_as(node.source, None)
    rest = writer.unary("LOG", writer.unary("LOGISTIC", writer.unary("ABS", x)))
    return writer.binary("SUB", writer.unary("RELU", x), rest)


@translates("Reciprocal")
def reciprocal(node: OnnxNode) -> Value:
    return node.writer.binary("DIV", 1.0, node.source)


@translates("Pow")
def power(node: OnnxNode) -> Value:
    writer, exponent = node.writer, node.constant(1).values.item()
    if name := {2: "SQUARE", 0.5: "SQRT", -0.5: "RSQRT"}.get(exponent):
        return writer.unary(name, node.source)
    if exponent not in (1, 3, 4):
        raise ValueError(f"its exponent is {exponent}")
    return reduce(
        lambda a, b: writer.binary("MUL", a, b), [writer.stored_as(node.source, None)] * int(exponent)
    )


@translates(*BINARY)
def arithmetic(node: OnnxNode) -> Value:
    """With a single constant, int8 is taken through float, which becomes a table."""
    name, operands = BINARY[node.kind], [node.operand(index) for index in range(len(node.inputs))]
    is_table = any(isinstance(each, Constant) and each.values.size == 1 for each in operands)
    target = node.target if name in ("ADD", "SUB", "MUL") and len(operands) == 2 and not is_table else None
    result = reduce(lambda a, b: node.writer.binary(name, a, b, target), operands)
    assert isinstance(result, Value)
    return result


@translates("Greater", "GreaterOrEqual", "Less", "LessOrEqual")
def comparison(node: OnnxNode) -> Value:
    return node.writer.binary(node.kind.replace("Or", "_").upper(), node.operand(0), node.operand(1))


@translates("Where")
def selection(node: OnnxNode) -> Value:
    writer, condition = node.writer, node.source
    choices = [writer.operand(node.operand(index), condition) for index in (1, 2)]
    refs = [condition.ref, *(each.ref for each in choices)]
    output = writer.result(np.broadcast_shapes(*(ref.shape for ref in refs)), None)
    return Value(
        writer.operator("SELECT_V2", refs, output), condition.order, max(each.grain for each in choices)
    )


@translates("Softmax", "LogSoftmax")
def softmax(node: OnnxNode) -> Value:
    writer, source = node.writer, node.source
    axis = node.setting("axis", -1 if node.opset >= 13 else 1) % source.rank
    if node.opset < 13 and math.prod(source.shape[axis + 1 :]) > 1:
        raise ValueError("before version 13, it must be over the last axis")
    source = writer.ordered(source, (*(other for other in source.order if other != axis), axis))
    if node.kind == "LogSoftmax":
        return replace(writer.unary("LOG_SOFTMAX", source), grain=2 * source.grain)
    return replace(writer.unary("SOFTMAX", source, "SoftmaxOptions", beta=1.0), grain=source.grain / 2)


@translates("ReduceMean", "ReduceSum", "ReduceMax", "ReduceL2", "GlobalAveragePool", "GlobalMaxPool")
def reduction(node: OnnxNode) -> Value:
    writer, source, name = node.writer, node.source, REDUCTIONS.get(node.kind[6:])
    axes = [axis % source.rank for axis in node.setting("axes", [], 1)]
    if not axes and node.setting("noop_with_empty_axes"):
        return source
    axes = axes or list(range(2 * node.kind.startswith("Global"), source.rank))
    if name:
        result = writer.reduced(
            name, source, axes, source.quantisation if name == "REDUCE_MAX" else node.target
        )
    else:
        result = writer.unary("SQRT", writer.reduced("SUM", writer.unary("SQUARE", source), axes))
    kept = [length for axis, length in enumerate(source.shape) if axis not in axes]
    return result if node.setting("keepdims", 1) else writer.reshaped(result, kept)


def _by_channel(node: OnnxNode, index: int) -> Array:
    return node.constant(index).values.reshape(-1, *(1,) * (node.source.rank - 2))


@translates("BatchNormalization")
def batch_normalization(node: OnnxNode) -> Value:
    if node.setting("training_mode"):
        raise ValueError("it was exported for training; call the module's eval() first")
    gain, shift, mean, variance = (_by_channel(node, index) for index in range(1, 5))
    gain = gain / np.sqrt(variance + node.setting("epsilon", 1e-5))
    return node.writer.binary(
        "ADD", node.writer.binary("MUL", node.source, Constant(gain)), Constant(shift - mean * gain)
    )


@translates("LayerNormalization", "InstanceNormalization")
def normalization(node: OnnxNode) -> Value:
    writer, source, is_layer = node.writer, node.writer.stored_as(node.source, None), node.kind[0] == "L"
    axes = range(node.setting("axis", -1) % source.rank if is_layer else 2, source.rank)
    centred = writer.binary("SUB", source, writer.reduced("MEAN", source, axes))
    variance = writer.reduced("MEAN", writer.unary("SQUARE", centred), axes)
    result = writer.binary(
        "MUL", centred, writer.unary("RSQRT", writer.binary("ADD", variance, node.setting("epsilon", 1e-5)))
    )
    for index, name in enumerate(("MUL", "ADD"), start=1):
        if node.given(index):
            result = writer.binary(
                name, result, node.constant(index) if is_layer else Constant(_by_channel(node, index))
            )
    return result
