"""Straight-line float code, written as formulas and given its registers afterwards."""

from collections.abc import Sequence
from dataclasses import dataclass

from model.compiler.cortex_m4.assembler import Assembler

FLOAT_REGISTERS = 32


@dataclass(eq=False)
class Real:
    """A value in a register. Arithmetic on it adds instructions to its block."""

    block: "Block"
    register: int | None = None

    def __add__(self, other: "Real") -> "Real":
        return self.block.compute("vadd.f32", self, other)

    def __sub__(self, other: "Real") -> "Real":
        return self.block.compute("vsub.f32", self, other)

    def __mul__(self, other: "Real") -> "Real":
        return self.block.compute("vmul.f32", self, other)


@dataclass(frozen=True)
class Step:
    mnemonic: str
    result: Real | None
    operands: tuple[Real | str, ...]


class Block:
    """The body of a loop. It never fuses a multiply with an add: on the M4 that takes a cycle more."""

    def __init__(self) -> None:
        self.constants: dict[float, Real] = {}
        self._steps: list[Step] = []
        self._first_kept = FLOAT_REGISTERS

    def kept(self, count: int) -> list[Real]:
        """Consecutive registers that the block only reads."""
        self._first_kept -= count
        return [Real(self, self._first_kept + index) for index in range(count)]

    def constant(self, value: float) -> Real:
        value = round(value, 12)
        if value not in self.constants:
            (self.constants[value],) = self.kept(1)
        return self.constants[value]

    def compute(self, mnemonic: str, *operands: Real | str) -> Real:
        self._steps.append(Step(mnemonic, result := Real(self), operands))
        return result

    def do(self, mnemonic: str, *operands: Real | str) -> None:
        self._steps.append(Step(mnemonic, None, operands))

    def store_all(self, pointer: str, values: Sequence[Real]) -> None:
        """Store values one after another, and move the pointer past them. They are computed in place."""
        for register, value in enumerate(values):
            value.register = register
        self._steps.append(Step("vstmia", None, (f"{pointer}!", f"{{s0-s{len(values) - 1}}}")))

    def write(self, asm: Assembler) -> None:
        self._allocate()
        for step in self._steps:
            operands = [step.result, *step.operands] if step.result else step.operands
            asm.emit(step.mnemonic, *(f"s{x.register}" if isinstance(x, Real) else x for x in operands))

    def _allocate(self) -> None:
        """Linear scan. A value borrows the register of the earliest stored result that comes after it."""
        last_use = {operand: time for time, step in enumerate(self._steps) for operand in step.operands}
        results = [(time, step.result) for time, step in enumerate(self._steps) if step.result]
        free_from = dict.fromkeys(range(self._first_kept), 0)
        free_until = dict.fromkeys(free_from, len(self._steps))
        free_until |= {value.register: time for time, value in results if value.register is not None}
        for time, value in results:
            if value.register is None:
                fitting = [r for r in free_from if free_from[r] <= time and last_use[value] <= free_until[r]]
                value.register = min(fitting, key=free_until.__getitem__)
                free_from[value.register] = last_use[value]


def span(values: Sequence[Real]) -> str:
    """The register list of values that `kept` gave."""
    return f"{{s{values[0].register}-s{values[-1].register}}}"
