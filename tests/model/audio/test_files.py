import numpy as np
import pytest
import soundfile
from scipy.io import wavfile

from model import audio
from model.errors import EarmarkError


def tone(rate, seconds=1.0):
    return 0.25 * np.sin(2 * np.pi * 440 * np.arange(round(rate * seconds)) / rate)


@pytest.mark.parametrize(
    ("name", "subtype", "rate", "channels"),
    [
        ("plain.wav", "PCM_16", 16_000, [1]),
        ("phone.WAV", "ULAW", 8_000, [1]),
        ("studio é.flac", "PCM_24", 96_000, [1, 1]),
        ("inverted.wav", "FLOAT", 44_100, [1, -1]),
        ("dead left.aiff", "PCM_16", 48_000, [0, 1]),
        ("surround.wav", "PCM_32", 48_000, [1, 1, 0, 0, -1, 1]),
        ("lossy.ogg", "VORBIS", 22_050, [1, 1]),
    ],
)
def test_any_encoding_gives_the_same_samples(tmp_path, name, subtype, rate, channels):
    soundfile.write(tmp_path / name, np.outer(tone(rate), channels), rate, subtype)
    samples = audio.load(tmp_path / name, 16_000)
    assert samples.dtype == np.float32
    np.testing.assert_allclose(samples[500:-500], tone(16_000)[500:-500], atol=0.02)


def test_sounds_on_separate_channels_are_both_kept():
    left, right = np.random.default_rng(0).normal(0, 0.1, (2, 8000))
    np.testing.assert_allclose(
        audio.Converter(8000, 8000).feed(np.c_[left, right]), (left + right) / 2, atol=1e-6
    )


def test_a_long_file_comes_in_small_blocks(tmp_path):
    soundfile.write(tmp_path / "long.wav", tone(16_000, 60), 16_000)
    sizes = [len(block) for block in audio.read_blocks(tmp_path / "long.wav", 16_000)]
    assert sum(sizes) == 60 * 16_000
    assert max(sizes) < 10 * 16_000


@pytest.mark.parametrize("name", ["really a wav.mp3", "no extension"])
def test_the_content_decides_the_format(tmp_path, name):
    soundfile.write(tmp_path / name, tone(16_000), 16_000, format="WAV")
    assert len(audio.load(tmp_path / name, 16_000)) == 16_000


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "no such file"),
        (lambda path: path.touch(), "empty"),
        (lambda path: path.write_text("a shopping list\n" * 9), "as audio"),
        (lambda path: soundfile.write(path, np.zeros(0), 16_000), "no samples"),
        (lambda path: soundfile.write(path, [0, np.nan], 16_000, "FLOAT"), "NaN"),
        (lambda path: soundfile.write(path, [0, np.inf], 16_000, "FLOAT"), "infinite"),
        (lambda path: soundfile.write(path, np.zeros(9), 1), "sample rate"),
    ],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, make, cause):
    make(tmp_path / "bad.wav")
    with pytest.raises(EarmarkError, match=rf"bad\.wav.*{cause}"):
        audio.load(tmp_path / "bad.wav", 16_000)


def test_headerless_samples_are_refused(tmp_path):
    (tmp_path / "dump.RAW").write_bytes(bytes(99))
    with pytest.raises(EarmarkError, match="no rate"):
        audio.load(tmp_path / "dump.RAW", 16_000)


@pytest.mark.filterwarnings("ignore::scipy.io.wavfile.WavFileWarning")
def test_odd_wav_files_are_read_as_scipy_reads_them_or_refused_by_name(shared):
    refused = set()
    for path in audio.find_audio(shared / "data/wav-formats"):
        try:
            samples = audio.load(path, int(path.name.split("-")[1].removesuffix("Hz")))
        except EarmarkError as error:
            assert path.name in error.message
            refused.add(path.stem.rpartition("-")[2])
            continue
        if "ulaw" in path.name:  # which SciPy refuses; it is covered above
            continue
        rate, stored = wavfile.read(str(path).replace("-inconsistent", ""))  # the same, with a right header
        if stored.dtype.kind != "f":
            limits = np.iinfo(stored.dtype)
            stored = (stored - float(limits.min)) / (limits.max + 1.0 - limits.min) * 2 - 1
        np.testing.assert_allclose(
            samples, audio.Converter(rate, rate).feed(stored), atol=1e-6, err_msg=path.name
        )
    assert refused <= {"data", "chunk", "36bit", "45bit", "53bit", "64bit"}


def test_find_audio_passes_over_stray_and_hidden_files(tmp_path):
    for name in ("b.WAV", "a/c.ogg", "notes.txt", "._b.wav", ".git/d.wav", "__MACOSX/e.wav", "Thumbs.db"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert audio.find_audio(tmp_path) == [tmp_path / "a/c.ogg", tmp_path / "b.WAV"]
