"""What `--target` and the options beside it come to."""

import math
from dataclasses import dataclass

from host.targets.chips import FAMILIES, KIB, MHZ, STM32L496
from host.targets.cores import CORES, CORTEX_M4, Core
from model.errors import EarmarkError

MOST_WAIT_STATES = 15


@dataclass(frozen=True)
class Target:
    """A core that is named without a chip has no memory sizes or clock, unless they are given."""

    title: str
    core: Core
    flash_bytes: int | None
    ram_bytes: int | None
    clock_hz: int | None
    wait_states: int | None
    """None where there is no model of the cycles, so that instructions are counted."""


def find_target(
    name: str = "stm32",
    flash_kib: int | None = None,
    ram_kib: int | None = None,
    clock_mhz: float | None = None,
    wait_states: int | None = None,
) -> Target:
    """A core, one of ST's families, or a part's number, which stands for its family."""
    key = name.lower().replace("+", "plus")
    key = "cortex-m0plus" if key == "cortex-m0" else key
    family = max((family for family in FAMILIES if key.startswith(family)), key=len, default="stm32")
    chip = FAMILIES[family] if family != "stm32" or key == family else None
    core = chip.core if chip else CORES.get(key)
    if not core:
        raise EarmarkError(f"There is no target called {name}.", f"use {', '.join([*CORES, *FAMILIES])}.")
    clock_hz = round(clock_mhz * MHZ) if clock_mhz else chip.clock_hz if chip else None
    if core is not CORTEX_M4:
        wait_states = None
    elif wait_states is None and not chip:
        wait_states = STM32L496.wait_states
    elif wait_states is None and chip and chip.wait_states and clock_hz:
        # Reading flash takes the same time at any clock.
        wait_states = min(math.ceil((chip.wait_states + 1) * clock_hz / chip.clock_hz) - 1, MOST_WAIT_STATES)
    return Target(
        f"{chip.title} ({core.title})" if chip else core.title,
        core,
        flash_kib * KIB if flash_kib else chip.flash_bytes if chip else None,
        ram_kib * KIB if ram_kib else chip.ram_bytes if chip else None,
        clock_hz,
        wait_states,
    )
