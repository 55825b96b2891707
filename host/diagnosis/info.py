"""All that a board says about itself."""

from host.device.board import Board
from host.flashing.backup import describe_waiting
from host.link.protocol import VERSION, Microphone


def describe_board(board: Board) -> dict[str, object]:
    identity, settings, state = board.identity, board.model.settings, board.state()
    fault = {"fault_address": f"{identity.fault_address:#010x}"} if identity.fault_address else {}
    backup = {"backup": waiting} if (waiting := describe_waiting(identity)) else {}
    return {
        "board": board.name,
        "type": identity.board.decode(errors="replace"),
        "serial": bytes(identity.serial).hex(),
        "port": board.port_name,
        "baud": board.baud,
        "protocol": VERSION,
        "clock_hz": identity.clock_hz,
        "last_reset": board.reset_cause,
        **fault,
        "uptime_s": state.uptime_ms // 1000,
        "model": board.model.name,
        "model_id": bytes(identity.model_id).hex(),
        "labels": board.labels,
        "taught": [sound.name for sound in board.taught.values()],
        "corrections": [f"{one.id} (not {one.label})" for one in board.corrections],
        "other_model_taught": board.taught_under_other_models,
        **backup,
        "muted": [label for label in board.labels if board.config.is_muted(label)],
        "sample_rate": settings.front_end.sample_rate,
        "bands": settings.front_end.bands,
        "window_frames": settings.window_frames,
        "step_frames": settings.step_frames,
        "microphone": Microphone(state.microphone).name.lower() if state.can_listen else "unusable",
        "events": state.events,
        "overruns": state.overruns,
        "lost_samples": state.lost_samples,
    }
