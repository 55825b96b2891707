"""Earmark's Python API. Names are imported when first used, so that importing this costs nothing."""

import importlib
import importlib.util
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from host.device.board import Board as Board
    from host.device.listener import Listener as Listener
    from host.device.verdict import Verdict as Verdict
    from host.lesson import Lesson as Lesson
    from host.link.messages import Decision as Decision
    from host.link.messages import Event as Event
    from host.listening.microphone import Microphone as Microphone
    from host.teaching.embeddings import correct as correct
    from host.teaching.embeddings import event_embedding as event_embedding
    from host.teaching.embeddings import teach_embedding as teach_embedding
    from host.teaching.embeddings import undo as undo
    from model.audio import conform as conform
    from model.audio import read_blocks as read_blocks
    from model.bundle import Bundle as Bundle
    from model.compiler import compile_model as compile_model
    from model.errors import EarmarkError as EarmarkError
    from model.features.embedder import Embedder as Embedder
    from model.frontend import Frames as Frames
    from model.hrbf import HRBFRegressor as HRBFRegressor
    from model.hrbf import OnlineHRBFRegressor as OnlineHRBFRegressor

_MODULES = {
    "Board": "host.device.board",
    "Bundle": "model.bundle",
    "Decision": "host.link.messages",
    "EarmarkError": "model.errors",
    "Embedder": "model.features.embedder",
    "Event": "host.link.messages",
    "Frames": "model.frontend",
    "HRBFRegressor": "model.hrbf",
    "Lesson": "host.lesson",
    "Listener": "host.device.listener",
    "Microphone": "host.listening.microphone",
    "OnlineHRBFRegressor": "model.hrbf",
    "Verdict": "host.device.verdict",
    "compile_model": "model.compiler",
    "conform": "model.audio",
    "correct": "host.teaching.embeddings",
    "event_embedding": "host.teaching.embeddings",
    "read_blocks": "model.audio",
    "teach_embedding": "host.teaching.embeddings",
    "undo": "host.teaching.embeddings",
}
__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'earmark' has no attribute {name!r}")
    host = importlib.util.find_spec("host")
    if host and host.origin and Path(host.origin).resolve().parents[1] != Path(__file__).resolve().parents[1]:
        raise ImportError(f"{host.origin} hides Earmark's own `host` package. Hint: rename it.")
    importlib.import_module("host")  # which checks the same of `model`
    return getattr(importlib.import_module(_MODULES[name]), name)


def __dir__() -> list[str]:
    return __all__
