"""A client of anp-node's local API."""

from ._client import AsyncClient, Client
from ._errors import ApiError, LeaseLost, TaskFailure
from ._task import AsyncClaimedTask, ClaimedTask
from ._types import Record, Task

__all__ = [
    "ApiError",
    "AsyncClaimedTask",
    "AsyncClient",
    "ClaimedTask",
    "Client",
    "LeaseLost",
    "Record",
    "Task",
    "TaskFailure",
]
