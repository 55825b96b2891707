import hashlib
import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile

from host.training import fetch
from host.training.fetch import fetch_esc10
from model.datasets.layouts import find_clips
from model.errors import EarmarkError

CLIPS = ("001 - Dog bark/1-11-A.ogg", "002 - Rain/2-12-A.ogg")


def sha256(path):
    return hashlib.sha256(path.read_bytes()).hexdigest()


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = tmp_path / "mirror"
    for name in CLIPS:
        (root / name).parent.mkdir(parents=True)
        soundfile.write(root / name, np.ones(99) / 2, 8000)
    (root / "README.txt").write_text("credits")
    sums = "".join(f"{sha256(root / name)}  {name}\n" for name in (*CLIPS, "README.txt"))
    (tmp_path / "sums").write_text(sums)
    monkeypatch.setattr(fetch, "CHECKSUMS", tmp_path / "sums")
    monkeypatch.setattr(fetch, "RETRIES", 0)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield root, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_fetch_gives_a_data_set_with_its_official_folds(earmark, mirror, tmp_path):
    finished = earmark("fetch", "esc10", "-o", tmp_path / "data", "--url", mirror[1])
    assert (finished.status, "the 2 clips" in finished.out) == (0, True)
    assert [(clip.label, clip.fold) for clip in find_clips(tmp_path / "data")] == [("dog", 1), ("rain", 2)]
    assert (tmp_path / "data/LICENSE.txt").read_text() == "credits"


def test_a_failed_fetch_resumes_and_mends_a_damaged_clip(mirror, tmp_path):
    (root, url), data = mirror, tmp_path / "data"
    (root / CLIPS[1]).rename(root / "away")
    with pytest.raises(EarmarkError, match=r"2-12-A\.ogg.*404"):
        fetch_esc10(data, url)
    (root / "away").rename(root / CLIPS[1])
    (root / CLIPS[0]).unlink()
    fetch_esc10(data, url)
    assert len(find_clips(data)) == 2
    (data / "rain/2-12-A.ogg").write_text("cut short")
    fetch_esc10(data, url)
    assert sha256(data / "rain/2-12-A.ogg") == sha256(root / CLIPS[1])


def test_another_sound_under_a_clips_name_is_not_kept(mirror, tmp_path):
    soundfile.write(mirror[0] / CLIPS[0], np.zeros(99), 8000)
    with pytest.raises(EarmarkError, match=r"1-11-A\.ogg is not ESC-10's file"):
        fetch_esc10(tmp_path / "data", mirror[1])
    assert not list((tmp_path / "data/dog").iterdir())


def test_a_clip_that_came_from_esc50_is_not_doubled(mirror, tmp_path):
    (tmp_path / "data/dog").mkdir(parents=True)
    soundfile.write(tmp_path / "data/dog/1-11-A-0.wav", np.ones(99) / 2, 8000)
    fetch_esc10(tmp_path / "data", mirror[1])
    assert [clip.path.name for clip in find_clips(tmp_path / "data")] == ["1-11-A-0.wav", "2-12-A.ogg"]


def test_the_checksums_are_those_of_the_data_set_at_a_fixed_commit(shared):
    listed = dict(line.split(maxsplit=1)[::-1] for line in fetch.CHECKSUMS.read_text().splitlines())
    assert len(listed) == 401
    assert listed == {name: sha256(shared / "data/esc10" / name) for name in listed}
    assert re.search("/[0-9a-f]{40}$", fetch.ESC10_URL)
