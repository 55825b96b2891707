"""Real servers on loopback that play sound in real time, and can be stopped and started again."""

import json
import shutil
import socket
import struct
import subprocess
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

import av
import numpy as np
import pytest

from tests.support.tones import RATE

USER, PASSWORD = "viewer", "ses@me!42"
PACKET = RATE // 20


def endless_wav(rate=RATE):
    fields = b"RIFF", 2**32 - 1, b"WAVEfmt ", 16, 1, 1, rate, 2 * rate, 2, 16, b"data", 2**32 - 1
    return struct.pack("<4sI8sIHHIIHH4sI", *fields)


def pcm(samples):
    return (samples * 32767).astype("<i2")


class Speaker:
    """Gives what it was told to play, and silence between, by the clock."""

    def __init__(self):
        self._waiting = deque()
        self._stopped = threading.Event()

    def play(self, samples):
        self._waiting.extend(pcm(samples).reshape(-1, PACKET))

    def _packets(self):
        began, stopped = time.monotonic(), self._stopped
        for number in count(1):
            if stopped.wait(began + number * PACKET / RATE - time.monotonic()):
                return
            yield self._waiting.popleft() if self._waiting else np.zeros(PACKET, "<i2")


class RtspCamera(Speaker):
    """MediaMTX, with nothing on but RTSP over TCP. Reading needs the password."""

    def __init__(self, folder):
        super().__init__()
        self._program = shutil.which("mediamtx") or pytest.skip("needs MediaMTX; see .ci/install-mediamtx")
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.place = f"127.0.0.1:{probe.getsockname()[1]}"
        self.url, self._folder, self.process = f"rtsp://{self.place}/porch", folder, None
        off = ("api", "metrics", "pprof", "playback", "rtmp", "hls", "webrtc", "srt")
        settings = dict.fromkeys(off, False) | {
            "rtspAddress": self.place,
            "rtspTransports": ["tcp"],
            "paths": {"porch": {}},
            "authInternalUsers": [
                {"user": "any", "permissions": [{"action": "publish"}]},
                {"user": USER, "pass": PASSWORD, "permissions": [{"action": "read"}]},
            ],
        }
        (folder / "mediamtx.yml").write_text(json.dumps(settings))

    def start(self):
        command = [self._program, "mediamtx.yml"]
        self.process = subprocess.Popen(command, cwd=self._folder, stdout=subprocess.PIPE, text=True)
        assert any("[RTSP]" in line for line in self.process.stdout)
        self._stopped = threading.Event()
        self._thread = threading.Thread(target=self._publish)
        self._thread.start()
        assert any("is publishing" in line for line in self.process.stdout)

    def stop(self):
        if self.process:
            self.process.kill()
            self.process.communicate()
            self._stopped.set()
            self._thread.join()
            self.process = None

    def _publish(self):
        with (
            suppress(av.FFmpegError),
            av.open(self.url, "w", "rtsp", container_options={"rtsp_transport": "tcp"}) as container,
        ):
            stream = container.add_stream("pcm_s16be", RATE, layout="mono")
            for number, packet in enumerate(self._packets()):
                frame = av.AudioFrame.from_ndarray(packet[None], "s16", "mono")
                frame.rate, frame.pts = RATE, number * PACKET
                container.mux(stream.encode(frame))


class HttpCamera(Speaker):
    """It serves endless WAV at /live, and `recording` at any other path, in ten parts."""

    def __init__(self):
        super().__init__()
        self.recording, self.pause_s, self.requests = b"", 0.0, 0
        self._hung = threading.Event()
        camera = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                camera.requests += 1
                self.send_response(200)
                with suppress(OSError):
                    (camera._serve_live if self.path.startswith("/live") else camera._serve_recording)(self)

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def hang(self):
        """Say no more on the open connection, but keep it open."""
        hung, self._stopped = self._stopped, threading.Event()
        hung.set()

    def stop(self):
        self._stopped.set()
        self._hung.set()
        self._server.shutdown()
        self._server.server_close()

    def _serve_live(self, request):
        request.end_headers()
        request.wfile.write(endless_wav())
        for packet in self._packets():
            request.wfile.write(packet.tobytes())
        self._hung.wait()

    def _serve_recording(self, request):
        request.send_header("Content-Length", len(self.recording))
        request.end_headers()
        for part in np.array_split(np.frombuffer(self.recording, np.uint8), 10):
            request.wfile.write(part.tobytes())
            time.sleep(self.pause_s)
