"""Estimated cycles of the chip's front end beside CMSIS-DSP's, and its agreement with the PC's."""

import argparse
import itertools
import subprocess
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from host.build.frontend_source import FULL_SCALE, frontend_files
from host.build.toolchain import Toolchain
from host.device.listener import Listener
from host.device.verdict import verdict
from model import audio
from model.bundle import Bundle
from model.compiler import describe
from tools.rigs.front_end import WAIT_STATES, EmulatedFrontEnd, to_pcm

PEER_OPTIONS = (
    ("-O2", "-O3", "-Os"),
    ("-DARM_MATH_LOOPUNROLL", "-UARM_MATH_LOOPUNROLL"),
    ("-ffp-contract=off", "-ffp-contract=fast"),
)
LARGEST_ERROR_DB = 0.01


def cycles_per_frame(front_end: EmulatedFrontEnd, bundle: Bundle, decimation: int = 1) -> float:
    """On loud noise that comes one hop at a time, once its frames have been checked."""
    settings, frames = bundle.settings.front_end, 50
    hop, rate = decimation * settings.hop, decimation * settings.sample_rate
    pcm = to_pcm(np.random.default_rng(0).normal(0, 0.1, max(frames * hop, decimation * settings.fft_size)))
    assert front_end.reset(rate)
    values = front_end.feed(pcm).values
    if decimation == 1:
        assert np.abs(values - bundle.front_end().feed(pcm / FULL_SCALE).values).max() < LARGEST_ERROR_DB
    return front_end.cycles(pcm[: frames * hop], hop) / frames


def peer_builds(bundle: Bundle, sdist: Path) -> Iterator[tuple[str, EmulatedFrontEnd]]:
    """Each compiler with each set of options. Zig borrows newlib's headers, and has its own logf."""
    libc = subprocess.check_output([Toolchain.GCC.command()[0], "-print-file-name=libc.a"], text=True)
    newlib_headers = Path(libc.strip()).resolve().parents[1] / "include"
    common = ["-w", "-ffast-math", "-D__GNUC_PYTHON__", "-DARM_DSP_ATTRIBUTE="]
    common += [f"-I{sdist / folder}" for folder in ("Include", "PrivateInclude", "Source")]
    files, sources = frontend_files(bundle, "portable"), [Path(__file__).with_name("cmsis.c")]
    for toolchain, options in itertools.product(Toolchain, itertools.product(*PEER_OPTIONS)):
        flags = [*common, *options, *([f"-isystem{newlib_headers}"] * (toolchain is Toolchain.ZIG))]
        front_end = EmulatedFrontEnd(bundle, files, sources, toolchain, flags, wait_states=WAIT_STATES)
        yield " ".join([toolchain, *options]), front_end


def compare_speed(bundle: Bundle, sdist: Path) -> None:
    def report(name: str, cycles: float) -> float:
        per_second = cycles * bundle.settings.front_end.frames_per_second
        print(f"{name:72} {cycles:9,.0f} a frame {per_second / 1e6:6.2f}M a second", flush=True)
        return cycles

    ours = []
    for toolchain in Toolchain:
        front_end = EmulatedFrontEnd.ours(bundle, toolchain=toolchain, wait_states=WAIT_STATES)
        ours.append(report(f"Earmark, {toolchain}", cycles_per_frame(front_end, bundle)))
        report(f"Earmark, {toolchain}, at three times the rate", cycles_per_frame(front_end, bundle, 3))
    portable = EmulatedFrontEnd.ours(bundle, "portable", Toolchain.GCC, wait_states=WAIT_STATES)
    report("Earmark, gcc, portable C", cycles_per_frame(portable, bundle))
    peers = [
        report(f"CMSIS-DSP, {name}", cycles_per_frame(peer, bundle))
        for name, peer in peer_builds(bundle, sdist)
    ]
    print(f"CMSIS-DSP's fastest build takes {min(peers) / min(ours):.2f} times as long.")


def compare_answers(bundle: Bundle, clips: Path) -> None:
    """The PC hears each file as `classify` does; the chip hears it as 16-bit PCM, at each rate."""
    rate, labels = bundle.settings.front_end.sample_rate, bundle.settings.labels
    chip, listener, paths = EmulatedFrontEnd.ours(bundle), Listener(bundle), audio.find_audio(clips)
    (port,) = describe(bundle.tflite).inputs
    steps, agreed = np.zeros(3, int), dict.fromkeys((rate, 3 * rate), 0)
    for path in paths:
        expected = verdict(labels, listener.hear(bundle.front_end().feed(audio.load(path, rate)))).label
        for chip_rate in agreed:
            pcm = to_pcm(audio.load(path, chip_rate))
            chip.reset(chip_rate)
            frames = chip.feed(pcm)
            agreed[chip_rate] += verdict(labels, listener.hear(frames)).label == expected
            if chip_rate == rate:
                on_pc = bundle.front_end().feed(pcm / FULL_SCALE)
                apart = np.abs(np.round(frames.values / port.scale) - np.round(on_pc.values / port.scale))
                steps += np.bincount(apart.clip(0, 2).astype(int).ravel(), minlength=3)
    print(
        f"Network inputs from the same PCM: {steps[0]:,} equal, {steps[1]:,} a step apart, {steps[2]:,} more."
    )
    for chip_rate, count in agreed.items():
        print(f"Verdicts at {chip_rate} Hz: {count} of {len(paths)} as on the PC.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cmsis", type=Path, help="the unpacked sdist of cmsisdsp, to compare speed with")
    parser.add_argument("--clips", type=Path, help="a folder of audio, to compare answers on")
    parser.add_argument("--model", default="esc10", help="a bundle")
    options = parser.parse_args()
    if not options.cmsis and not options.clips:
        parser.error("give --cmsis, --clips or both")
    bundle = Bundle.load(options.model)
    if options.cmsis:
        compare_speed(bundle, options.cmsis)
    if options.clips:
        compare_answers(bundle, options.clips)


if __name__ == "__main__":
    main()
