import asyncio
import functools
import inspect
import threading
from collections.abc import Awaitable, Callable, Coroutine
from typing import Any, Concatenate, ParamSpec, Self, TypeVar, cast

import httpx

from . import _calls
from ._http import Call, Connection
from ._task import AsyncClaimedTask, ClaimedTask
from ._worker import Worker, on_loop, serve

T = TypeVar("T")
P = ParamSpec("P")
Handler = TypeVar("Handler", bound=Callable[[Any, ClaimedTask], Any])
AsyncHandler = TypeVar("AsyncHandler", bound=Callable[[Any, AsyncClaimedTask], Awaitable[Any]])


def _sync(call: Callable[P, Call[T]]) -> Callable[Concatenate["Client", P], T]:
    def method(self: "Client", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return self._run(call(*args, **kwargs))

    return _named_after(call, method)


def _async(call: Callable[P, Call[T]]) -> Callable[Concatenate["AsyncClient", P], Coroutine[Any, Any, T]]:
    async def method(self: "AsyncClient", /, *args: P.args, **kwargs: P.kwargs) -> T:
        return await self._run(call(*args, **kwargs))

    return _named_after(call, method)


def _named_after(call: Callable[..., Any], method: T) -> T:
    """So that `help` shows the call's text and parameters."""
    own = inspect.Parameter("self", inspect.Parameter.POSITIONAL_ONLY)
    wrapped: Any = functools.update_wrapper(cast(Any, method), call)
    wrapped.__signature__ = inspect.Signature([own, *inspect.signature(call).parameters.values()])
    return method


class Client:
    """What is left out comes from `ANP_API_URL` and `ANP_TOKEN`. Threads may share one."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection.of(url, token)
        self._http = httpx.Client(transport=httpx.HTTPTransport(**self._connection.transport()))
        self._workers: list[Worker] = []

    request = _sync(_calls.request)
    upload = _sync(_calls.upload)
    download = _sync(_calls.download)
    task = _sync(_calls.task)
    wait = _sync(_calls.wait)
    delegate = _sync(_calls.delegate)
    hire = _sync(_calls.hire)
    answer = _sync(_calls.answer)
    cancel = _sync(_calls.cancel)
    find = _sync(_calls.find)
    remember = _sync(_calls.remember)
    recall = _sync(_calls.recall)
    context = _sync(_calls.context)
    trace = _sync(_calls.trace)
    feedback = _sync(_calls.feedback)
    propose = _sync(_calls.propose)

    def worker(self, capability: str, *, concurrency: int = 1) -> Callable[[Handler], Handler]:
        """Makes `handler(input, task)` do the tasks of a pull offer, once `serve` is called."""

        def register(handler: Handler) -> Handler:
            if inspect.iscoroutinefunction(handler):
                raise TypeError("an async handler needs AsyncClient")
            self._workers.append(Worker.of(capability, handler, concurrency))
            return handler

        return register

    def serve(self, stop: threading.Event | None = None) -> None:
        """Works until Ctrl-C, SIGTERM or `stop`, and then finishes the tasks that are running."""
        serve(self._run, self._workers, stop or threading.Event())

    def close(self) -> None:
        self._http.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _run(self, call: Call[T]) -> T:
        answer = None
        while True:
            try:
                ask = call.send(answer)
            except StopIteration as end:
                return cast(T, end.value)
            with self._connection.reaching():
                answer = self._connection.read(ask, self._http.send(self._connection.request(ask)))


class AsyncClient:
    """`Client` for asyncio."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection.of(url, token)
        self._http = httpx.AsyncClient(transport=httpx.AsyncHTTPTransport(**self._connection.transport()))
        self._workers: list[Worker] = []

    request = _async(_calls.request)
    upload = _async(_calls.upload)
    download = _async(_calls.download)
    task = _async(_calls.task)
    wait = _async(_calls.wait)
    delegate = _async(_calls.delegate)
    hire = _async(_calls.hire)
    answer = _async(_calls.answer)
    cancel = _async(_calls.cancel)
    find = _async(_calls.find)
    remember = _async(_calls.remember)
    recall = _async(_calls.recall)
    context = _async(_calls.context)
    trace = _async(_calls.trace)
    feedback = _async(_calls.feedback)
    propose = _async(_calls.propose)

    def worker(self, capability: str, *, concurrency: int = 1) -> Callable[[AsyncHandler], AsyncHandler]:
        """Makes `async handler(input, task)` do the tasks of a pull offer. It is cancelled if its task is."""

        def register(handler: AsyncHandler) -> AsyncHandler:
            worker = Worker.of(capability, handler, concurrency)
            if not inspect.iscoroutinefunction(worker.handler):
                raise TypeError("a handler that is not async needs Client")
            self._workers.append(worker)
            return handler

        return register

    async def serve(self) -> None:
        """Works until it is cancelled, and then finishes the tasks that are running."""
        loop, stop = asyncio.get_running_loop(), threading.Event()
        workers = [worker._replace(handler=on_loop(loop, worker.handler)) for worker in self._workers]
        # Leases are kept by threads, so that a handler which blocks the loop does not lose its task.
        with Client(self._connection.url, self._connection.token) as client:
            serving = loop.run_in_executor(None, serve, client._run, workers, stop)
            try:
                await asyncio.shield(serving)
            finally:
                stop.set()
                await serving

    async def close(self) -> None:
        await self._http.aclose()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def _run(self, call: Call[T]) -> T:
        answer = None
        while True:
            try:
                ask = call.send(answer)
            except StopIteration as end:
                return cast(T, end.value)
            with self._connection.reaching():
                answer = self._connection.read(ask, await self._http.send(self._connection.request(ask)))
