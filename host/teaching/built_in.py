"""An export of taught sounds, as the memory that a product's library starts with."""

from pathlib import Path

from host.build.firmware import build_for_pc
from host.device.board import Board
from host.device.pc_port import PcPort
from host.teaching.exports import import_sounds
from host.teaching.taught_file import read_export
from model.bundle import Bundle
from model.embedding_id import embedding_id
from model.errors import EarmarkError


def built_in_sounds(bundle: Bundle, export: Path) -> tuple[bytes, list[str]]:
    """The memory and its sounds' names. A board with an empty store imports them, and so checks them."""
    if not any(memory.startswith(embedding_id(bundle)) for memory in read_export(export).memories):
        raise EarmarkError(
            f"The sounds in {export} were taught under another model than {bundle.name}.",
            "generate the model that they were taught under, or teach them again.",
        )
    with Board(PcPort(build_for_pc(bundle)), bundle) as board:
        names, _ = import_sounds(board, export)
        return board.learner.read().pack(), names
