import numpy as np
import pytest

from model import audio
from model.errors import EarmarkError
from tests.support.tones import RATE, sound


@pytest.mark.parametrize("block", [160, 1234, 100_000])
@pytest.mark.parametrize("earlier", [(1, -1), (1, 0), (0, 1), (1, 1)])
@pytest.mark.parametrize("later", [(1, -1), (1, 0), (0, 1), (1, 1)])
def test_an_earlier_sound_never_hides_a_later_one(block, earlier, later):
    beep, bark = 0.9 * np.sin(np.arange(RATE) * 0.4), np.random.default_rng(0).normal(0, 0.002, RATE // 4)
    stereo = np.vstack([np.outer(beep, earlier), np.outer(bark, later)])
    blocks = np.split(stereo, range(block, len(stereo), block))
    mono = np.concatenate(list(audio.conform(blocks, RATE, RATE)))
    np.testing.assert_allclose(mono[-RATE // 6 :], bark[-RATE // 6 :], atol=1e-6)


@pytest.mark.parametrize(
    ("convert", "rate"),
    [
        (lambda samples: np.c_[samples, samples], 44_100),
        (lambda samples: (samples * 32767).astype(np.int16), RATE),
        (lambda samples: (np.c_[samples, -samples] * 2**31).astype(np.int32), 48_000),
        (lambda samples: samples[None], RATE),
    ],
)
def test_a_board_hears_an_array_of_any_kind_at_its_true_level(tones, open_board, convert, rate):
    board, array = open_board(tones), convert(sound((0.3, "bark"), rate=rate))
    loudest = max(decision.level_db for decision in board.listen([sound((0.3, "bark"))]))
    assert max(decision.level_db for decision in board.listen([array], rate)) == pytest.approx(loudest, abs=1)
    assert board.classify(array, rate).label == "bark"


@pytest.mark.parametrize(
    ("block", "rate", "cause"),
    [
        (np.zeros((2, 8000)), RATE, r"shaped \(2, 8000\)"),
        (np.zeros(8000, np.int64), RATE, "int64"),
        (np.zeros(8000), None, "does not state its rate"),
        (np.zeros(8000), 44.1, "44.1 Hz"),
    ],
)
def test_an_array_that_could_be_misread_is_refused_by_name(block, rate, cause):
    with pytest.raises(EarmarkError, match=cause):
        list(audio.read_sound(block, rate, RATE))


@pytest.mark.parametrize("block", [np.zeros((999, 2)), np.zeros(999, np.int16)])
def test_the_front_end_refuses_stereo_and_integers(tones, block):
    with pytest.raises(EarmarkError, match="mono floats"):
        tones.front_end().feed(block)
