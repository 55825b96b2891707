"""A copy of a board's store on the PC, kept from just before flashing until it is back on the board."""

import base64
import json
from pathlib import Path

from host.device.store import read_all, read_value, write_value
from host.home import home
from host.link.link import Link
from host.link.protocol import Identity
from model.errors import EarmarkError
from model.files import write_whole

FORMAT_VERSION = 1


def back_up(link: Link, identity: Identity) -> None:
    """A copy that an interrupted flashing left supplies the keys that the board has lost."""
    file = _file(identity)
    if values := _load(file) | read_all(link):
        encoded = {key: base64.b64encode(value).decode() for key, value in values.items()}
        file.parent.mkdir(parents=True, exist_ok=True)
        write_whole(file, json.dumps({"format_version": FORMAT_VERSION, "values": encoded}).encode())


def restore(link: Link, identity: Identity) -> bool:
    """Put back what flashing erased. True if it had erased anything."""
    lost = _lost(link, identity)
    for key, value in lost.items():
        write_value(link, key, value)
    _file(identity).unlink(missing_ok=True)
    return bool(lost)


def discard_unless_needed(link: Link, identity: Identity) -> None:
    """A copy that was kept for nothing would one day bring back what the user has deleted since."""
    if not _lost(link, identity):
        _file(identity).unlink(missing_ok=True)


def _lost(link: Link, identity: Identity) -> dict[int, bytes]:
    return {key: value for key, value in _load(_file(identity)).items() if not read_value(link, key)}


def _file(identity: Identity) -> Path:
    return home() / "backups" / f"{bytes(identity.serial).hex()}.json"


def _load(file: Path) -> dict[int, bytes]:
    if not file.exists():
        return {}
    try:
        fields = json.loads(file.read_bytes())
        if fields["format_version"] != FORMAT_VERSION:
            raise ValueError(f"its format version is {fields['format_version']}")
        return {int(key): base64.b64decode(value) for key, value in fields["values"].items()}
    except (ValueError, KeyError, TypeError) as error:
        raise EarmarkError(
            f"Cannot read the backup {file}: {error}.", "upgrade Earmark, or move the file away."
        ) from error
