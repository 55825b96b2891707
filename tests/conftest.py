"""Settings and fixtures for every test."""

import os
import random
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    suppress_health_check=[HealthCheck.too_slow],
    database=None,
    max_examples=50,
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public data and the referee, which a user's clone does not have."""
    folder = Path(__file__).parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the public data sets in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def private_home(tmp_path_factory, pytestconfig):
    """Keep tests out of the user's own build cache and virtual board. Builds are kept for the next run."""
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "home"
    home.mkdir(exist_ok=True)
    os.environ.setdefault("EARMARK_CACHE", str(pytestconfig.rootpath / ".pytest_cache/earmark"))
    (home / "virtual").touch()  # in the folder's way, so that no test can leave a store for the others
    os.environ["EARMARK_HOME"] = str(home)
    os.environ["PLATFORMIO_DISABLE_UPGRADE_CHECK"] = "true"
    os.environ["PLATFORMIO_SETTING_ENABLE_TELEMETRY"] = "no"
    return home


@pytest.fixture(scope="session", autouse=True)
def port_like_usb():
    """The virtual port is as awkward as an ST-LINK's."""
    from host.virtual.port import VirtualPort

    VirtualPort.like_usb = True


@pytest.fixture(autouse=True)
def same_sequence_numbers(monkeypatch):
    """A link starts at a random number, which changes its bytes and so what noise does to them."""
    monkeypatch.setattr("host.link.link.secrets", SimpleNamespace(randbelow=random.Random(0).randrange))


@pytest.fixture
def own_home(tmp_path, monkeypatch):
    """For a test that changes the virtual board's flash or makes backups. It still shares the builds."""
    monkeypatch.setenv("EARMARK_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture(scope="session")
def tones(private_home):
    """A bundle whose answers can be worked out by hand."""
    from tests.support.tones import make_bundle

    return make_bundle(private_home / f"bundle-{os.getpid()}" / "tones")


@pytest.fixture(scope="session")
def shipped():
    from model.bundle import Bundle

    return Bundle.load("esc10")


@pytest.fixture
def open_board():
    """Opens a virtual board with an empty store. `through` wraps its port."""
    from host.build.firmware import build_firmware
    from host.device.board import Board
    from host.virtual.port import VirtualPort

    def open_one(bundle, through=lambda port: port, **build):
        return Board(through(VirtualPort(build_firmware(bundle, **build))), bundle)

    return open_one


@pytest.fixture
def earmark(capsys, monkeypatch):
    """Runs the command in this process, on a PC with no board plugged in."""
    from host.cli.main import main
    from tests.support.command import Finished

    monkeypatch.setattr("serial.tools.list_ports.comports", list)

    def run(*arguments):
        monkeypatch.setattr("sys.argv", ["earmark", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            main()
        return Finished(stopped.value.code, *capsys.readouterr())

    return run


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI installs everything, so there a skip is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome = "failed"
        report.longrepr = f"Skipped in CI: {report.longrepr[2]}"
    return report


@pytest.fixture
def notices(caplog):
    """Gives the lines that a command would have printed on stderr so far."""
    for package in ("host", "model"):
        caplog.set_level("INFO", package)
    return lambda: [record.message for record in caplog.records if record.name.startswith(("host", "model"))]


@pytest.fixture
def mosquitto(tmp_path, monkeypatch):
    """A broker that has yet to be started."""
    from host.outputs.mqtt.broker import CA_FILE, PASSWORD, USERNAME
    from tests.support.mosquitto import Mosquitto

    for name in (USERNAME, PASSWORD, CA_FILE):
        monkeypatch.delenv(name, raising=False)
    broker = Mosquitto(tmp_path)
    yield broker
    broker.stop()
