"""Sound from any file, pipe, stream or array, as mono samples at the model's rate."""

from model.audio.folders import EXTENSIONS, find_audio, is_hidden, report_passed_over, scan
from model.audio.reading import SHORTEST_S, Counted, duration_s, load, read_blocks, read_sound
from model.audio.samples import LOWEST_RATE, Converter, Samples, Sound, conform
from model.audio.sources import SourceLost, is_pipe, is_url, shown

__all__ = [
    "EXTENSIONS",
    "LOWEST_RATE",
    "SHORTEST_S",
    "Converter",
    "Counted",
    "Samples",
    "Sound",
    "SourceLost",
    "conform",
    "duration_s",
    "find_audio",
    "is_hidden",
    "is_pipe",
    "is_url",
    "load",
    "read_blocks",
    "read_sound",
    "report_passed_over",
    "scan",
    "shown",
]
