import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
import soundfile

from host.training.fetch import fetch_esc10
from model.datasets.layouts import find_clips
from model.errors import EarmarkError

TABLE = """filename,fold,target,category,esc10,src_file,take
1-11-A-0.wav,1,0,dog,True,11,A
1-13-A-3.wav,1,3,cow,False,13,A
2-12-A-10.wav,2,10,rain,True,12,A
"""


@pytest.fixture
def mirror(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    root = tmp_path / "mirror"
    for folder in ("meta", "audio"):
        (root / folder).mkdir(parents=True)
    (root / "meta/esc50.csv").write_text(TABLE)
    (root / "LICENSE").write_text("credits")
    for name in ("1-11-A-0.wav", "2-12-A-10.wav"):
        soundfile.write(root / "audio" / name, np.ones(99) / 2, 8000)
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=root)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield root, f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_fetch_gives_a_data_set_with_its_official_folds(earmark, mirror, tmp_path):
    finished = earmark("fetch", "esc10", "-o", tmp_path / "data", "--url", mirror[1])
    assert (finished.status, "the 2 clips" in finished.out) == (0, True)
    assert [(clip.label, clip.fold) for clip in find_clips(tmp_path / "data")] == [("dog", 1), ("rain", 2)]
    assert (tmp_path / "data/LICENSE.txt").read_text() == "credits"


def test_a_failed_fetch_resumes(mirror, tmp_path):
    root, url = mirror
    (root / "audio/2-12-A-10.wav").rename(root / "away")
    with pytest.raises(EarmarkError, match=r"2-12-A-10\.wav.*404"):
        fetch_esc10(tmp_path / "data", url)
    (root / "away").rename(root / "audio/2-12-A-10.wav")
    (root / "audio/1-11-A-0.wav").unlink()
    fetch_esc10(tmp_path / "data", url)
    assert len(find_clips(tmp_path / "data")) == 2


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("audio/1-11-A-0.wav", "<html>Log in</html>", "not audio"),
        ("meta/esc50.csv", "<html>Log in</html>", "not ESC-50"),
        ("meta/esc50.csv", TABLE.replace("1-11", "../1-11"), "not ESC-50"),
    ],
)
def test_what_is_not_the_data_set_is_not_kept(mirror, tmp_path, name, text, cause):
    (mirror[0] / name).write_text(text)
    with pytest.raises(EarmarkError, match=cause):
        fetch_esc10(tmp_path / "data", mirror[1])
    assert not list((tmp_path / "data").rglob("1-11*"))
