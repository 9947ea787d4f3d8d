"""A task as its handler sees it."""

import asyncio
import threading
from collections.abc import Callable
from typing import Any, Protocol, TypeVar
from urllib.parse import quote

from . import _calls
from ._errors import ApiError, LeaseLost
from ._http import WAIT, Call
from ._types import File

T = TypeVar("T")

RETRY_S = 0.5


class Run(Protocol):
    def __call__(self, call: Call[T], /) -> T: ...


class Lease:
    def __init__(self, run: Run, id: str) -> None:
        self._run = run
        self._path = f"/v1/work/{quote(id, safe='')}"
        self.ended = threading.Event()
        self.uploads: list[dict[str, str]] = []

    def insist(self, call: Callable[[], Call[T]]) -> T:
        """Work that is done must not be lost to a restart of the node."""
        while not self.ended.is_set():
            try:
                return self._run(call())
            except ApiError as error:
                if error.code == "lease_lost":
                    self.ended.set()
                elif not error.is_passing:
                    raise
            self.ended.wait(RETRY_S)
        raise LeaseLost

    def post(self, verb: str, body: dict[str, Any], wait: str | None = None) -> Any:
        return self.insist(lambda: _calls.request("POST", f"{self._path}/{verb}", body, wait=wait))


class _Facts:
    def __init__(self, lease: Lease, assignment: dict[str, Any]) -> None:
        self._lease = lease
        self._assignment = assignment
        #: The same on every attempt, so a handler can use it to do its work only once.
        self.id: str = assignment["id"]
        self.caller: str = assignment["caller"]
        self.attempt: int = assignment["attempt"]
        self.deadline: str = assignment["deadline"]
        self.files: list[File] = assignment.get("files", [])
        self.grants: list[dict[str, Any]] = assignment.get("grants", [])
        #: W3C Trace Context, if the task is part of a trace.
        self.traceparent: str | None = assignment.get("traceparent")
        self.tracestate: str | None = assignment.get("tracestate")

    @property
    def canceled(self) -> bool:
        """The task has been canceled, or has run out of time. Its methods then raise `LeaseLost`."""
        return self._lease.ended.is_set()


class ClaimedTask(_Facts):
    def progress(self, message: str) -> None:
        self._lease.post("progress", {"message": message})

    def ask(self, question: str) -> Any:
        """Asks the requester, and waits for its answer."""
        standing = self._lease.post("ask", {"question": question})
        while "answer" not in standing:
            standing = self._lease.post("heartbeat", {}, WAIT)
        return standing["answer"]

    def read(self, file: File) -> bytes:
        return self._lease.insist(lambda: _calls.download(self.id, file))

    def attach(self, name: str, content: bytes | str) -> None:
        """Stores a file that goes back with the output."""
        self._lease.uploads.append(self._lease.insist(lambda: _calls.upload(name, content)))


class AsyncClaimedTask(_Facts):
    def __init__(self, task: ClaimedTask) -> None:
        super().__init__(task._lease, task._assignment)
        self._task = task

    async def progress(self, message: str) -> None:
        await asyncio.to_thread(self._task.progress, message)

    async def ask(self, question: str) -> Any:
        """Asks the requester, and waits for its answer."""
        # An answer may take days, so this holds no thread of the loop's pool for longer than one wait.
        standing = await asyncio.to_thread(self._lease.post, "ask", {"question": question})
        while "answer" not in standing:
            standing = await asyncio.to_thread(self._lease.post, "heartbeat", {}, "1s")
        return standing["answer"]

    async def read(self, file: File) -> bytes:
        return await asyncio.to_thread(self._task.read, file)

    async def attach(self, name: str, content: bytes | str) -> None:
        """Stores a file that goes back with the output."""
        await asyncio.to_thread(self._task.attach, name, content)
