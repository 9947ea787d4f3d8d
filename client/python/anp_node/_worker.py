"""Serves pull offers: claims their tasks, keeps their leases, and ends them."""

import asyncio
import concurrent.futures
import logging
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Any, NamedTuple

from . import _calls
from ._errors import ApiError, LeaseLost, TaskFailure
from ._http import given
from ._task import RETRY_S, AsyncClaimedTask, ClaimedTask, Lease, Run

log = logging.getLogger("anp_node")

# A heartbeat is also how a worker learns of a cancellation.
LONGEST_BEAT_S = 2.0
# A claim that is cut off might strand a task, so stopping waits for it.
CLAIM_WAIT = "2s"


class Worker(NamedTuple):
    capability: str
    handler: Callable[[Any, Any], Any]
    concurrency: int

    @staticmethod
    def of(capability: str, handler: Callable[[Any, Any], Any], concurrency: int) -> "Worker":
        if concurrency < 1:
            raise ValueError("concurrency must be 1 or more")
        return Worker(capability, handler, concurrency)


def on_loop(loop: asyncio.AbstractEventLoop, handler: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def run(input: Any, task: ClaimedTask) -> Any:
        future = asyncio.run_coroutine_threadsafe(handler(input, AsyncClaimedTask(task)), loop)
        while not concurrent.futures.wait([future], 0.1).done and not future.cancelled():
            if task.canceled:
                future.cancel()
                raise LeaseLost
        return future.result()

    return run


def _keep(lease: Lease, expires_at: str) -> None:
    every = max(0.05, min(LONGEST_BEAT_S, (datetime.fromisoformat(expires_at).timestamp() - time.time()) / 4))
    try:
        while not lease.ended.wait(every):
            lease.post("heartbeat", {})
    except LeaseLost:
        pass
    except ApiError as error:
        log.error("the lease cannot be kept: %s", error)
        lease.ended.set()


def _do(run: Run, worker: Worker, assignment: dict[str, Any]) -> None:
    lease = Lease(run, assignment["lease"])
    threading.Thread(target=_keep, args=(lease, assignment["leaseExpiresAt"]), daemon=True).start()
    try:
        output = worker.handler(assignment["input"], ClaimedTask(lease, assignment))
        lease.post("complete", {"output": output, **given(files=lease.uploads or None)})
    except LeaseLost:
        pass
    except (Exception, SystemExit) as error:
        if not isinstance(error, TaskFailure):
            log.exception("task %s of %s failed", assignment["id"], worker.capability)
        message = str(error) if isinstance(error, TaskFailure) else None
        with suppress(LeaseLost):
            lease.post("fail", given(message=message or None))
    finally:
        lease.ended.set()


def _claim_and_do(run: Run, worker: Worker, stop: threading.Event, errors: list[Exception]) -> None:
    is_down = False
    while not stop.is_set():
        try:
            wanted = {"capabilities": [worker.capability]}
            claimed = run(_calls.request("POST", "/v1/work/claim", wanted, wait=CLAIM_WAIT))
            is_down = False
            for assignment in claimed["items"]:
                _do(run, worker, assignment)
        except Exception as error:
            if not (isinstance(error, ApiError) and error.is_passing):
                errors.append(error)
                stop.set()
            elif not is_down:
                log.warning("waiting for the node: %s", error)
            is_down = True
            stop.wait(RETRY_S)


@contextmanager
def _stopped_by_signals(stop: threading.Event) -> Iterator[None]:
    """A second signal does what it would have done."""
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.getsignal(number) for number in numbers}

    def restore() -> None:
        for number, handler in before.items():
            signal.signal(number, handler)

    def on_signal(*_: object) -> None:
        restore()
        stop.set()

    for number in numbers:
        signal.signal(number, on_signal)
    try:
        yield
    finally:
        restore()


def serve(run: Run, workers: list[Worker], stop: threading.Event) -> None:
    if not workers:
        raise ValueError('there is nothing to serve: put @client.worker("NAME") on a function first')
    errors: list[Exception] = []
    threads = [
        threading.Thread(target=_claim_and_do, args=(run, worker, stop, errors), daemon=True)
        for worker in workers
        for _ in range(worker.concurrency)
    ]
    with _stopped_by_signals(stop):
        for thread in threads:
            thread.start()
        for thread in threads:
            # On Windows, a join without a timeout hears no Ctrl-C.
            while thread.is_alive():
                thread.join(0.5)
    if errors:
        raise errors[0]
