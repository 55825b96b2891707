"""What one Cortex-M4 instruction costs after another, with no wait states.

The timings are those of the Cortex-M4 technical reference manual. Where a source says that an
instruction may stall, it is taken to. docs/benchmarks.md lists the rules and their sources.
"""

import re
from dataclasses import dataclass
from typing import Self

# A division takes 2 to 12 cycles, by its operands.
FIXED_CYCLES = (
    (re.compile("ldrd|strd|vn?ml[as]|vfn?m[as]"), 3),
    (re.compile("vdiv|vsqrt"), 14),
    (re.compile("[su]div"), 7),
    (re.compile("tb[bh]"), 2),
)
MOVES_A_LIST = re.compile("v?(ldm|stm|push|pop)")
IF_THEN = re.compile("it[te]*")
CORE_REGISTER = re.compile(r"\b(?:r\d+|s[blp]|[fi]p|lr|pc)\b")
HAS_NO_RESULT = re.compile(r"cm[pn]|tst|teq|cbn?z|it|b(?!ic|f[ci])|vcmp")
HAS_TWO_RESULTS = re.compile("[su]m(ull|lal|aal|lsld)")
FPU_ARITHMETIC = re.compile("v(add|sub|n?mul|n?ml[as]|fn?m[as]|cvt)")
READS_ITS_FIRST_OPERAND = re.compile("v(str|stm|push|cmp|n?ml[as]|fn?m[as])")


@dataclass(frozen=True)
class Instruction:
    address: int
    nbytes: int
    mnemonic: str
    operands: str

    @classmethod
    def nothing(cls) -> Self:
        return cls(0, 4, "nop", "")

    @property
    def loads_one_word(self) -> bool:
        """Or less than a word."""
        is_double = self.mnemonic.startswith("ldrd") or self.operands.startswith("d")
        return self.mnemonic.startswith(("ldr", "vldr")) and not is_double

    @property
    def address_registers(self) -> list[str]:
        if MOVES_A_LIST.match(self.mnemonic):
            return CORE_REGISTER.findall(self.operands.partition("{")[0])
        return CORE_REGISTER.findall(self.operands.partition("[")[2])

    @property
    def writes_back(self) -> bool:
        return self.operands.endswith("!") or "], " in self.operands

    @property
    def computed(self) -> list[str]:
        """The registers that it sets other than from memory."""
        if "[" in self.operands or MOVES_A_LIST.match(self.mnemonic) or HAS_NO_RESULT.match(self.mnemonic):
            return []
        return self.operands.split(", ")[: 2 if HAS_TWO_RESULTS.match(self.mnemonic) else 1]

    def overlaps(self, before: "Instruction") -> bool:
        """Whether its address goes out while the load before it gets its data, if both read one memory."""
        straddles_two_fetches = self.nbytes == 4 and self.address % 4 != 0
        return (
            self.loads_one_word
            and before.loads_one_word
            and before.operands.partition(",")[0] not in self.address_registers
            and not (self.writes_back or before.writes_back or straddles_two_fetches)
        )

    def cycles(self, before: "Instruction") -> int:
        return self._own_cycles(before) + self.waits_for(before)

    def _own_cycles(self, before: "Instruction") -> int:
        mnemonic, operands = self.mnemonic, self.operands
        for pattern, cycles in FIXED_CYCLES:
            if pattern.match(mnemonic):
                return cycles
        if MOVES_A_LIST.match(mnemonic):
            listed = operands.partition("{")[2]
            return 1 + (listed.count(",") + 1) * (2 if listed.startswith("d") else 1)
        if self.loads_one_word:
            return 1 if self.overlaps(before) else 2
        if mnemonic.startswith(("vldr", "vstr")):
            return 3 if operands.startswith("d") else 2
        if mnemonic.startswith("str"):
            return 2 if len(self.address_registers) > 1 and not before.loads_one_word else 1
        if mnemonic.startswith("vmov") and operands.count(",") > 1:
            return 2
        return 0 if before.nbytes == 2 and IF_THEN.fullmatch(mnemonic) else 1

    def waits_for(self, before: "Instruction") -> bool:
        """For the write buffer to drain, for an address to be computed, or for the FPU's result."""
        if self.mnemonic.startswith(("ldr", "vldr")) and before.mnemonic.startswith(("str", "vstr")):
            return True
        if not set(before.computed).isdisjoint(self.address_registers):
            return True
        if not FPU_ARITHMETIC.match(before.mnemonic):
            return False
        named = re.findall(r"\bs\d+", self.operands)
        return before.computed[0] in named[not READS_ITS_FIRST_OPERAND.match(self.mnemonic) :]
