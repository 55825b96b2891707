"""Converts a float or QDQ int8 ONNX model to a .tflite with the same inputs and outputs."""

from model.compiler.from_onnx.convert import Converted, convert

__all__ = ["Converted", "convert"]
