"""The service's file: what it means, and how its mistakes are named."""

import pytest

from host.serving.config import Address, DefaultSource, read_config
from model.errors import EarmarkError

TOKEN = "a-token-that-is-long-enough"
CAMERA = '[[source]]\nname = "Porch"\nurl = "rtsp://admin:hunter2@camera.invalid/live"\n'


@pytest.fixture
def read(tmp_path, monkeypatch):
    monkeypatch.delenv("EARMARK_TOKEN", raising=False)

    def read_text(text, **options):
        (tmp_path / "home.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return read_config(tmp_path / "home.toml", **options)

    return read_text


def test_by_default_it_is_on_loopback_keeps_no_sound_and_hears_what_listen_would(read):
    config = read("version = 1")
    assert (config.address, config.clips.enabled, config.webhook, config.mqtt) == (
        Address("127.0.0.1", 8410), False, [], None,
    )  # fmt: skip
    (source,) = config.source
    assert isinstance(source, DefaultSource)
    assert (source.microphone, source.chosen_port) == (True, "auto")


def test_options_fill_in_what_the_file_leaves_out(read):
    config = read(CAMERA + 'model = "baseline"', listen="[::1]:9", sample=True, model="esc10")
    assert config.address == Address("::1", 9)
    assert [(one.name, one.chosen_port, one.model) for one in config.source] == [
        ("Porch", "pc", "baseline"),
        ("Sample", "pc", "esc10"),
    ]


def test_a_file_saved_on_windows_means_the_same(read):
    assert read(b"\xef\xbb\xbf" + CAMERA.replace("\n", "\r\n").encode()) == read(CAMERA)


def test_a_bundle_is_found_beside_the_file(read, tmp_path):
    (tmp_path / "mine").mkdir()
    assert read(CAMERA + 'model = "mine"').source[0].model == str(tmp_path / "mine")


def test_a_password_from_the_environment_may_hold_any_character(read, monkeypatch):
    monkeypatch.setenv("PORCH", "a/b@c#d")
    config = read(CAMERA.replace("hunter2", "${PORCH}"))
    assert config.source[0].url == "rtsp://admin:a%2Fb%40c%23d@camera.invalid/live"
    assert "camera" not in repr(config)


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (CAMERA + CAMERA.replace("Porch", "Hall") + "prot = 1", "source[2].prot: there is no such key"),
        (CAMERA + CAMERA.replace("Porch", "PORCH"), "source[2].name: another source has that name"),
        (CAMERA + "microphone = true", "source[1]: give exactly one of"),
        (
            CAMERA + "thresholds = { dog = 70 }",
            "source[1].thresholds.dog: it must be less than or equal to 1",
        ),
        (CAMERA + 'mute = "dog"', "source[1].mute: it must be a valid list"),
        (CAMERA.replace("rtsp://", "file://"), "source[1].url: write a URL that starts with rtsp://"),
        (CAMERA.replace("hunter2", "hunter2/3"), "source[1].url: "),
        (CAMERA.replace("admin", "${NOT_SET}"), "source[1].url: the environment has no NOT_SET"),
        (CAMERA.replace("[[source]]", "[source]"), "source: head each one with [[source]]"),
        (CAMERA.replace('live"', "live"), "line 3"),
        (CAMERA + '[[webhook]]\nurl = "http://a"\nsources = ["Hall"]', "webhook[1].sources: no source is"),
        ("[[source]]\nmicrophone = true", "source[1].name: it is missing"),
        ('[[source]]\nname = "a"\nmicrophone = 1.5', "source[1].microphone: give true, a number"),
        (
            '[[source]]\nname = "a"\nboard = true\n[[source]]\nname = "b"\nboard = true',
            "source[2].port: with",
        ),
        ('[clips]\nenabled = "no"', "clips.enabled: it must be a valid boolean"),
        ("[history]\ndays = nan", "history.days: "),
        ('listen = "8410"', "listen: write HOST:PORT"),
        ('hosts = ["https://a.example"]', "hosts[1]: write a bare name"),
        ("version = 2\nnew = 1", "version: this Earmark reads only 1"),
        ("# nothing", "is empty"),
        (CAMERA.encode("utf-16"), "is not UTF-8"),
        pytest.param("#" * (2 << 20), "is over 1 MiB", id="huge"),
    ],
)
def test_a_mistake_is_named_with_its_key_and_never_with_a_password(read, text, named):
    with pytest.raises(EarmarkError) as raised:
        read(text)
    assert named in raised.value.message
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("text", ['listen = "0.0.0.0:8410"', 'listen = "[::]:1"', 'hosts = ["a.example"]'])
def test_any_address_but_loopback_needs_a_token(read, text, monkeypatch):
    with pytest.raises(EarmarkError, match="needs a token"):
        read(text)
    with pytest.raises(EarmarkError, match="at least 16"):
        read(f'token = "1234"\n{text}')
    monkeypatch.setenv("EARMARK_TOKEN", TOKEN)
    assert read(text).token == TOKEN
