import pytest
import soundfile

from model.datasets.layouts import find_clips
from tests.support.yard import RATE, knock, whistle, yard

WHISTLES = {"night 1.flac": [4, 31], "night 2.wav": [17]}


@pytest.fixture
def find(earmark, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nights").mkdir()
    for seed, (name, times) in enumerate(WHISTLES.items()):
        sounds = [*((at, whistle(at)) for at in times), (10, knock(seed)), (24, knock(seed + 2))]
        soundfile.write(f"nights/{name}", yard(40, sounds, seed), RATE)
    soundfile.write("wren.wav", yard(6, [(3, whistle(0))], 9), RATE)
    return lambda *arguments: earmark("find", *arguments, "-m", "home")


def places(records):
    return sorted((record["file"][len("nights/") :], record["start"], record["end"]) for record in records)


def test_the_places_most_like_the_example_come_first_and_their_labels_can_be_trained_on(find, tmp_path):
    finished = find("wren.wav", "nights", "--json", "--top", 3, "-o", "nights")
    assert [list(record) for record in finished.records] == [["file", "start", "end", "score"]] * 3
    scores = [record["score"] for record in finished.records]
    assert (finished.status, scores) == (0, sorted(scores, reverse=True))
    expected = [
        (name, pytest.approx(at, abs=0.6), pytest.approx(at + 1.2, abs=0.7))
        for name, times in WHISTLES.items()
        for at in times
    ]
    assert places(finished.records) == expected
    regions = [
        (clip.path.name, *region) for clip in find_clips(tmp_path / "nights") for region in clip.regions
    ]
    assert regions == [(*place, "wren", True) for place in expected]


def test_the_example_may_be_a_part_of_a_recording(find):
    finished = find("nights/night 2.wav", "nights", "--from", 10, "--to", 10.8, "--top", 4, "--json")
    assert [start for _, start, _ in places(finished.records)] == pytest.approx([10, 24] * 2, abs=0.6)


def test_each_of_several_examples_finds_its_own(find):
    soundfile.write("knock.wav", knock(8), RATE)
    finished = find("wren.wav", "nights/night 2.wav", "-e", "knock.wav", "--top", 3, "--json")
    assert [start for _, start, _ in places(finished.records)] == pytest.approx([10, 17, 24], abs=0.6)


def test_labels_that_were_checked_by_ear_are_not_replaced_unasked(find, tmp_path):
    (checked := tmp_path / "nights/night 2.txt").write_text("1\t2\towl\n")
    finished = find("wren.wav", "nights", "-o", "nights")
    assert (finished.status, "--force" in finished.err, checked.read_text()) == (1, True, "1\t2\towl\n")


def test_a_recording_that_is_too_short_says_so_and_is_no_match(find):
    soundfile.write("blip.wav", yard(0.045, [], 0), RATE)
    finished = find("wren.wav", "blip.wav")
    assert (finished.status, finished.out, "blip.wav is too short" in finished.err) == (1, "", True)


def test_a_bad_recording_is_named_and_the_others_are_searched(find, tmp_path):
    (tmp_path / "nights/broken.mp3").write_text("no sound")
    finished = find("wren.wav", "nights", "gone.wav", "--top", 1)
    assert (finished.status, len(finished.out.splitlines())) == (1, 1)
    assert "broken.mp3" in finished.err
    assert "gone.wav" in finished.err


@pytest.mark.parametrize(
    ("samples", "cause"),
    [(yard(0.04, [], 0), "too short"), (0 * yard(1, [], 0), "only silence"), (yard(61, [], 0), "--from")],
)
def test_an_example_that_says_nothing_is_refused(find, samples, cause):
    soundfile.write("wren.wav", samples, RATE)
    finished = find("wren.wav", "nights")
    assert (finished.status, cause in finished.err) == (1, True)
