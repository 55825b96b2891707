"""What all commands share."""

from importlib.metadata import version


def test_help_and_the_version_are_there_by_their_usual_names(earmark):
    assert earmark("--version")[:2] == (0, f"earmark {version('earmark')}\n")
    assert earmark("listen", "-h") == earmark("listen", "--help")
    assert "--sample" in earmark("listen", "-h").out


def test_a_failure_of_the_system_names_the_file_without_a_traceback(earmark, tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "file"))
    monkeypatch.delenv("EARMARK_CACHE", raising=False)
    finished = earmark("info", "--port", "virtual")
    assert (finished.status, finished.err.startswith(f"Cannot use {tmp_path / 'file'}")) == (1, True)
