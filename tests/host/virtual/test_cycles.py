"""Expected counts are worked out from the Cortex-M4 manual's timings."""

import pytest

from host.virtual.bare_core import BareCore

SNIPPETS = {
    "nothing": ("", 0),
    "arithmetic": ("adds r0, #1; smlal r0, r1, r2, r3; smlad r0, r1, r2, r3", 3),
    "lone_loads": ("ldr r0, [sp, #-4]; nop; ldr r1, [sp, #-8]", 2 + 1 + 2),
    "pipelined_loads": ("ldr r0, [sp, #-4]; ldr r1, [sp, #-8]; ldr r2, [sp, #-12]", 2 + 1 + 1),
    "dependent_loads": ("str sp, [sp, #-4]; ldr r0, [sp, #-4]; ldr r1, [r0, #-8]", 1 + 3 + 2),
    "unaligned_load": ("ldr r0, [sp, #-7]", 2 + 2),
    "register_lists": ("push {r0-r3}; pop {r0-r3}", 5 + 5),
    "loop": ("movs r0, #10; 1: subs r0, #1; bne 1b", 1 + 10 * 2 + 9 * 2),
    "floats": ("vmul.f32 s0, s1, s2; vfma.f32 s0, s1, s2; vdiv.f32 s0, s1, s2", 1 + 4 + 14),
    "fresh_address": ("mov r0, sp; ldr r1, [r0, #-4]", 1 + 3),
    "settled_address": ("mov r0, sp; movs r2, #0; ldr r1, [r0, #-4]", 1 + 1 + 2),
    "updated_base": ("mov r0, sp; nop; ldr r1, [r0, #-4]!; ldr r2, [sp, #-4]", 1 + 1 + 2 + 2),
    "misaligned_code": ("nop; ldr r0, [sp, #-4]; ldr r1, [sp, #-8]; nop", 1 + 2 + 2 + 1),
    "two_memories": ("mov r0, #0x8000000; ldr r1, [sp, #-4]; ldr.w r2, [r0]; ldr.w r3, [r0]", 1 + 2 + 2 + 1),
    "load_after_store": ("str r0, [sp, #-4]; ldr r1, [sp, #-8]", 1 + 3),
    "fresh_float": ("vmul.f32 s0, s1, s2; vadd.f32 s3, s3, s0", 1 + 2),
    "settled_float": ("vmul.f32 s0, s1, s2; vmul.f32 s4, s1, s2; vadd.f32 s3, s3, s0", 3),
    "conditional_load": ("movs r0, #0; it eq; ldreq r1, [sp, #-4]; movs r0, #7", 1 + 0 + 2 + 1),
}
# Each runs ten times over so many lines of flash.
SWEEP = (
    "movs r2, #10; 2: mov r0, #{:#x}; movs r1, #{}; "
    "1: ldr r3, [r0], #8; subs r1, #1; bne 1b; subs r2, #1; bne 2b"
)
STRAIGHT = "movs r2, #10; 2: .rept {}; nop.w; nop.w; .endr; subs r2, #1; bne 2b"
PROGRAMS = {name: code for name, (code, _) in SNIPPETS.items()} | {
    "small_table": SWEEP.format(0x0800_0000, 32),
    "large_table": SWEEP.format(0x0800_0000, 33),
    "far_table": SWEEP.format(0x0810_0000, 33),
    "short_code": STRAIGHT.format(100),
    "long_code": STRAIGHT.format(200),
}


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    source = tmp_path_factory.mktemp("cycles") / "snippets.S"
    functions = (
        f".balign 8; .global {name}; .thumb_func; {name}: {code}; bx lr; nop"
        for name, code in PROGRAMS.items()
    )
    source.write_text(
        "\n".join(
            [
                ".syntax unified; .thumb; .bss; .global spare; spare: .space 4; .text",
                *functions,
                ".space 0x101000",
                "",
            ]
        ).replace("; ", "\n")
    )
    return lambda wait_states: BareCore.build([source], [*PROGRAMS, "spare"], wait_states=wait_states)


def cycles_of(core, name):
    before = core.cycles
    core.call(name)
    return core.cycles - before


def test_instructions_take_the_cycles_in_the_manual(build):
    core = build(0)
    overhead = cycles_of(core, "nothing")
    assert {name: cycles_of(core, name) - overhead for name in SNIPPETS} == {
        name: cycles for name, (_, cycles) in SNIPPETS.items()
    }
    assert core.call("conditional_load") == 7


def test_flash_waits_only_for_what_outgrows_its_caches(build):
    fast, slow = build(0), build(4)
    waits = {name: cycles_of(slow, name) - cycles_of(fast, name) for name in PROGRAMS}
    assert waits["small_table"] == pytest.approx(32 * 4, abs=16)
    assert waits["large_table"] == pytest.approx(10 * 33 * 4, abs=32 * 4 + 16)
    assert waits["far_table"] == pytest.approx(10 * 33 * 4, abs=32 * 4 + 16)
    # A line takes five cycles to arrive, two of which its predecessor spends running.
    assert waits["short_code"] == pytest.approx(100 * 3, abs=16)
    assert waits["long_code"] == pytest.approx(10 * 200 * 3, abs=60)
