"""Servers on loopback that stand in for a camera and for a webhook's receiver."""

import queue
import struct
import threading
import time
from collections import deque
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np

RATE, BLOCK = 16_000, 1600
PATIENCE_S = 60


def eventually(probe):
    """The probe's first answer that is true."""
    deadline = time.monotonic() + PATIENCE_S
    while not (answer := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.05)
    return answer


class Server:
    def __init__(self):
        self.closing = threading.Event()
        members = {"do_GET": lambda h: self.answer(h), "log_message": lambda *_: None}
        handler = type("Handler", (BaseHTTPRequestHandler,), members | {"do_POST": members["do_GET"]})
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), handler)
        self.address = f"127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.05,), daemon=True).start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.closing.set()
        self._server.shutdown()
        self._server.server_close()


class Camera(Server):
    """Streams a WAV without end, in real time: what it is told to play, and else silence."""

    def __init__(self):
        self.status = 200
        self._blocks = deque()
        super().__init__()
        self.url = f"http://admin:hunter2@{self.address}/audio.wav?key=hunter2"

    def play(self, *sounds):
        samples = np.concatenate(sounds)
        self._blocks.extend(np.pad(samples, (0, -len(samples) % BLOCK)).reshape(-1, BLOCK))

    def answer(self, request):
        request.send_response(self.status)
        request.end_headers()
        head = struct.pack("<4sI8sIHHIIHH", b"RIFF", 2**32 - 1, b"WAVEfmt ", 16, 1, 1, RATE, 2 * RATE, 2, 16)
        due = time.monotonic()
        with suppress(OSError):
            request.wfile.write(head + b"data\xff\xff\xff\xff")
            while self.status == 200 and not self.closing.wait(max(0, due - time.monotonic())):
                block = self._blocks.popleft() if self._blocks else np.zeros(BLOCK)
                request.wfile.write((block * 32767).astype("<i2").tobytes())
                due += BLOCK / RATE


class Receiver(Server):
    """Answers each post with the next of `statuses`, and then with 200. A status of None never answers."""

    def __init__(self, *statuses):
        self._statuses, self.posts = deque(statuses), queue.Queue()
        super().__init__()
        self.url = f"http://{self.address}/secret-topic"

    def answer(self, request):
        body = request.rfile.read(int(request.headers["Content-Length"]))
        status = self._statuses.popleft() if self._statuses else 200
        self.posts.put(SimpleNamespace(path=request.path, headers=request.headers, body=body))
        if status is None:
            self.closing.wait()
        else:
            request.send_response(status)
            request.send_header("Location", "/elsewhere")
            request.end_headers()

    def next(self):
        return self.posts.get(timeout=PATIENCE_S)
