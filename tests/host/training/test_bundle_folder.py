import pytest

from host.training.bundle_folder import check_output, replacing
from model.errors import EarmarkError


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def fill(folder, **files):
    folder.mkdir()
    for name, text in files.items():
        (folder / name).write_text(text)


def test_replacing_a_bundle_keeps_the_users_own_files(tmp_path):
    fill(tmp_path / "mine", network="old", notes="mine")
    with replacing(tmp_path / "mine") as new:
        fill(new, network="new")
    assert contents(tmp_path / "mine") == {"network": "new", "notes": "mine"}
    assert list(tmp_path.iterdir()) == [tmp_path / "mine"]


def test_an_interrupted_write_leaves_the_old_bundle(tmp_path):
    fill(tmp_path / "mine", network="old")
    with pytest.raises(KeyboardInterrupt), replacing(tmp_path / "mine") as new:
        fill(new, network="half")
        raise KeyboardInterrupt
    assert contents(tmp_path / "mine") == {"network": "old"}
    assert list(tmp_path.iterdir()) == [tmp_path / "mine"]


def test_an_empty_folder_will_do_unless_the_user_is_in_it(tmp_path, monkeypatch):
    (tmp_path / ".DS_Store").touch()
    check_output(tmp_path, force=False)
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EarmarkError, match="in use"):
        check_output(tmp_path, force=True)


def test_a_place_that_cannot_be_written_is_refused_at_once(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(EarmarkError, match="Cannot write"):
        check_output(tmp_path / "file/new/mine", force=False)
