class ApiError(Exception):
    """A refusal by the node, or a failure to reach it, which has the code `node_unreachable`."""

    def __init__(self, code: str, message: str, hint: str | None = None) -> None:
        super().__init__(code, message, hint)
        self.code = code
        self.message = message
        self.hint = hint

    def __str__(self) -> str:
        return f"{self.message} ({self.code})" + (f". {self.hint}" if self.hint else "")

    @property
    def is_passing(self) -> bool:
        """The same call may work a moment later."""
        return self.code in ("node_unreachable", "unavailable", "rate_limited")


class TaskFailure(Exception):
    """Fails a task with a message for the requester. Any other error's text stays in the worker's log."""


class LeaseLost(Exception):
    """The task has been canceled, or has run out of time, so nothing more of this attempt counts."""
