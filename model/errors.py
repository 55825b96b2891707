"""The one exception type for failures that are not bugs."""


class EarmarkError(Exception):
    """An expected failure: `message` names the cause, and `hint` says what to do next."""

    def __init__(self, message: str, hint: str = "") -> None:
        super().__init__(message, hint)
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message}\nHint: {self.hint}" if self.hint else self.message


class LiteRtMissing(EarmarkError):
    def __init__(self) -> None:
        super().__init__(
            "This needs LiteRT, which is not installed.",
            "run `pip install ai-edge-litert`. It has no build for an Intel Mac or the newest Python.",
        )


def is_litert(error: ModuleNotFoundError) -> bool:
    return (error.name or "").partition(".")[0] == "ai_edge_litert"
