"""MAX_POOL_2D and AVERAGE_POOL_2D. Padding takes no part in either."""

from dataclasses import dataclass

import tflite

from model.compiler.calls import Call, call
from model.compiler.graph import Tensor
from model.compiler.node import FLOAT_MAX, Node, reads
from model.compiler.operators.window import Placement, Windowed


@dataclass(frozen=True, eq=False, kw_only=True)
class Pool(Windowed):
    averages: bool

    @property
    def clamps(self) -> bool:
        return (self.low, self.high) != (
            (-FLOAT_MAX, FLOAT_MAX) if self.input.is_float else self.input.extremes
        )

    def portable(self) -> list[Call]:
        name = f"pool_{self.input.suffix}"
        limits = {"low": self.low, "high": self.high}
        return [
            call(
                "pool",
                name,
                self.input,
                self.output,
                window=self.window_fields(),
                averages=int(self.averages),
                **limits,
            )
        ]


@reads("MAX_POOL_2D", "AVERAGE_POOL_2D")
def read_pool(node: Node) -> Tensor:
    options, (source,) = node.options(tflite.Pool2DOptions), node.inputs
    node.require_one_type(source)
    place = Placement.of(
        node, options, (options.FilterHeight(), options.FilterWidth()), (1, 1), source.shape[-1]
    )
    averages = node.origin.operator == "AVERAGE_POOL_2D"
    layer = Pool(**place.arguments(node, options.FusedActivationFunction()), averages=averages)
    node.add(layer)
    return place.result
