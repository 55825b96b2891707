"""Straight-line code on named values, with registers allocated and loads scheduled afterwards.

A load takes two cycles, or one if it follows another, so loads are gathered into runs. A loaded
value gives up its register when registers are short, and is loaded again.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from model.compiler.cortex_m4.assembler import Assembler, Operand, Pointer, Unsuited
from model.compiler.cortex_m4.schedule import share_no_register

SUBTRACT_IF_LESS = "cmp; it; sub"


class Value:
    """Something that lives in a register for a while."""


@dataclass(frozen=True)
class Load(Value):
    mnemonic: str
    pointer: Pointer
    offset: int


@dataclass(frozen=True)
class _Instruction:
    mnemonic: str
    result: Value | None
    operands: Sequence[Value | Operand]
    target: tuple[Pointer, int] | None = None
    in_place: bool = False

    @property
    def sources(self) -> list[Value]:
        return list(dict.fromkeys(operand for operand in self.operands if isinstance(operand, Value)))


@dataclass
class _Stay:
    """A value holds a register on entry to each instruction from `first` to `last`."""

    value: Value
    first: int
    last: int


class Block:
    def __init__(self, asm: Assembler) -> None:
        self.asm = asm
        self._instructions: list[_Instruction] = []
        self._given: dict[Value, str] = {}
        self._kept: dict[Value | Operand, str] = {}

    def given(self, register: str) -> Value:
        """What a held register contains. The block may reuse the register once the value is spent."""
        value = Value()
        self._given[value] = register
        return value

    def kept_in(self, register: str, value: Value) -> None:
        """Tell the block that a held register has a loaded value for good."""
        self._kept[value] = register

    def load(self, pointer: Pointer, offset: int, mnemonic: str = "ldr") -> Value:
        """The load may move ahead of any store, so no earlier store of the block may be to this address."""
        return Load(mnemonic, pointer, offset)

    def constant(self, value: int) -> Value:
        return self.load(self.asm.frame, self.asm.word(int(value)))

    def op(self, mnemonic: str, *operands: Value | Operand) -> Value:
        result = Value()
        self._instructions.append(
            _Instruction(mnemonic, result, [self._kept.get(item, item) for item in operands])
        )
        return result

    def update(self, mnemonic: str, spent: Value, *operands: Value | Operand) -> Value:
        """An instruction that changes its first operand, which must have no later use."""
        result = Value()
        self._instructions.append(_Instruction(mnemonic, result, (spent, *operands), in_place=True))
        return result

    def subtract_if_less(self, spent: Value, limit: Value, amount: Value) -> Value:
        """Two cycles, as an IT folds into the 16-bit CMP before it."""
        return self.update(SUBTRACT_IF_LESS, spent, limit, amount)

    def emit(self, mnemonic: str, *operands: Value | Operand) -> None:
        """An instruction whose result, if any, goes to a held register."""
        self._instructions.append(_Instruction(mnemonic, None, operands))

    def store(self, value: Value | str, pointer: Pointer, offset: int, mnemonic: str = "str") -> None:
        self._instructions.append(_Instruction(mnemonic, None, (value,), (pointer, offset)))

    def write(self) -> None:
        self._drop_unused()
        free = list(self.asm.free)
        stays = self._stays(len(free) + len(self._given))
        self._gather_loads(stays, len(free) + len(self._given))
        loads, spent = defaultdict(list), defaultdict(list)
        for stay in stays:
            spent[stay.last].append(stay.value)
            if isinstance(stay.value, Load):
                loads[stay.first].append(stay.value)
        registers, stores = dict(self._given), range(0)
        for index, instruction in enumerate(self._instructions):
            for load in self._by_pointer(loads[index]):
                registers[load] = free.pop(0)
                self.asm.emit(load.mnemonic, registers[load], self.asm.address(load.pointer, load.offset))
            if loads[index] and stores:
                self._delay_stores(stores)
            operands = [registers[item] if isinstance(item, Value) else item for item in instruction.operands]
            # Low registers go first, to loads, which then have a short encoding.
            free = sorted([*free, *(registers.pop(value) for value in spent[index])], key=_register_number)
            if instruction.result:
                register = str(operands.pop(0)) if instruction.in_place else free[-1]
                free.remove(register)
                registers[instruction.result] = register
                operands.insert(0, register)
            if instruction.target:
                operands.append(self.asm.address(*instruction.target))
            self._emit(instruction.mnemonic, operands)
            end = len(self.asm.lines)
            joins = stores and stores.stop == end - 1 and not loads[index]
            stores = range(stores.start if joins else end - 1, end) if instruction.target else range(0)

    def _emit(self, mnemonic: str, operands: Sequence[Operand]) -> None:
        if mnemonic == SUBTRACT_IF_LESS:
            value, limit, amount = operands
            self.asm.emit("cmp", value, limit)
            self.asm.emit("it", "lt")
            mnemonic, operands = "sublt.w", (value, value, amount)
        self.asm.emit(mnemonic, *operands)

    def _by_pointer(self, run: list[Load]) -> list[Load]:
        """Loads overlap only within one memory, and each pointer keeps to one."""
        order = list(dict.fromkeys([self.asm.frame, *(load.pointer for load in run)]))
        return sorted(run, key=lambda load: order.index(load.pointer))

    def _delay_stores(self, stores: range) -> None:
        """A load waits a cycle for a store just before it, so these lines go after the run if they can."""
        lines = self.asm.lines
        delayed, run = lines[stores.start : stores.stop], lines[stores.stop :]
        if all(share_no_register(store, load) for store in delayed for load in run):
            lines[stores.start :] = run + delayed

    def _drop_unused(self) -> None:
        """An instruction that sets the flags stays if the next one does."""
        needed, kept, kept_next = set[Value](), [], False
        for instruction in reversed(self._instructions):
            sets_flags = instruction.mnemonic in ("subs", "lsrs")
            kept_next = not instruction.result or instruction.result in needed or (sets_flags and kept_next)
            if kept_next:
                kept.append(instruction)
                needed.update(instruction.sources)
        self._instructions = kept[::-1]

    def _stays(self, registers: int) -> list[_Stay]:
        """When there is no room, the loaded value that is needed last leaves."""
        uses: dict[Value, list[int]] = defaultdict(list)
        for index, instruction in reversed(list(enumerate(self._instructions))):
            for value in instruction.sources:
                uses[value].append(index)
        resident = {value: _Stay(value, 0, 0) for value in self._given}
        stays = list(resident.values())

        def admit(value: Value, index: int, pinned: Sequence[Value]) -> None:
            if len(resident) == registers:
                loaded = [other for other in resident if isinstance(other, Load) and other not in pinned]
                if not loaded:
                    raise Unsuited
                del resident[max(loaded, key=lambda other: uses[other][-1])]
            resident[value] = _Stay(value, index, index)
            stays.append(resident[value])

        for index, instruction in enumerate(self._instructions):
            sources = instruction.sources
            for value in sources:
                if value not in resident:
                    admit(value, index, sources)
            for value in sources:
                resident[value].last = uses[value].pop()
                if not uses[value]:
                    del resident[value]
            if instruction.result:
                admit(instruction.result, index + 1, ())
        return stays

    def _gather_loads(self, stays: list[_Stay], registers: int) -> None:
        """Move each load up to the run before it, if a register is free all the way."""
        pressure = [0] * (len(self._instructions) + 1)
        for stay in stays:
            for index in range(stay.first, stay.last + 1):
                pressure[index] += 1
        run, left = 0, dict[Value, int]()
        for stay in (stay for stay in stays if isinstance(stay.value, Load)):
            if left.get(stay.value, -1) < run and max(pressure[run : stay.first], default=0) < registers:
                for index in range(run, stay.first):
                    pressure[index] += 1
                stay.first = run
            run, left[stay.value] = stay.first, stay.last


def _register_number(register: str) -> int:
    return 14 if register == "lr" else int(register[1:])


@contextmanager
def straight(asm: Assembler) -> Iterator[Block]:
    block = Block(asm)
    yield block
    block.write()
