"""The C core under ASan and UBSan, on sessions that are spoilt at random."""

import shutil
import struct
import subprocess
from random import Random

import pytest

from tools.alarm_sounds import rules_only
from tools.fuzz import PACKET, RAW, REPEAT, WAIT, build, operation, valid_requests

EXTREMES = [struct.pack("<f", value) for value in (3e38, -3e38, 1e-45, float("nan"), float("inf"))]
EXTREMES += [struct.pack("<I", value) for value in (0, 1, 0xFFFF, 0x7FFF_FFFF, 0xFFFF_FFF9, 0xFFFF_FFFF)]


@pytest.fixture(scope="module")
def rules(tmp_path_factory):
    return rules_only(tmp_path_factory.mktemp("rules") / "rules")


@pytest.fixture(scope="module", params=["tones", "shipped", "rules"])
def core(request, tmp_path_factory):
    compiler = shutil.which("gcc") or shutil.which("clang") or pytest.skip("needs gcc or clang, for ASan")
    bundle = request.getfixturevalue(request.param)
    return build(tmp_path_factory.mktemp("core"), bundle, compiler), valid_requests(bundle)


def spoilt_session(requests, random):
    steps = []
    for message, payload in requests * 2:
        spoilt = bytearray(payload)
        for _ in range(random.choice([0, 0, 1, 3])):
            at = 4 * random.choice([0, 1, 2, random.randrange(len(spoilt) // 4 + 1)])
            spoilt[at : at + 4] = random.choice([*EXTREMES, random.randbytes(4), b""])
        kind = random.choice([RAW, WAIT, REPEAT, *[PACKET] * 12])
        steps.append(operation(kind, random.choice([random.randrange(0x40), *[message] * 9]), spoilt[:2304]))
    return b"".join(steps)


def test_the_core_survives_a_spoilt_session_and_answers_every_packet(core):
    program, requests = core
    for seed in range(60):
        finished = subprocess.run(
            [program], input=spoilt_session(requests, Random(seed)), capture_output=True
        )
        assert (finished.returncode, finished.stderr.decode()) == (0, ""), seed
