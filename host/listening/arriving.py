"""Sound that comes when it will, and may stop coming."""

from abc import ABC, abstractmethod
from collections.abc import Iterator

from model.audio import Samples

BACKLOG_S = 10.0
"""How far the listener may fall behind before sound is lost."""
STALLED_AFTER_S = 3.0
TURN_S = 0.2
"""A reader waits no longer than this for a block, though the block may then be empty."""


class Arriving(ABC):
    """Mono blocks at the model's rate. The attributes tell of the latest block."""

    title: str
    live = True
    """Whether it goes by the clock, so that what is not heard now is lost."""
    present = True
    lost_s = 0.0
    """How much sound is missing before the latest block, in all."""

    @abstractmethod
    def __iter__(self) -> Iterator[Samples]: ...

    @abstractmethod
    def skip_to_now(self) -> None:
        """Count what waits as lost, so that old sound does not pass for new."""
