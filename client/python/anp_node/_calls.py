"""What an agent can ask of its node. Each function is a method of both clients."""

import base64
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any, Literal, cast
from urllib.parse import quote

from ._errors import ApiError
from ._http import WAIT, Ask, Call, given
from ._types import Candidate, Context, File, Found, Kept, Record, Step, Task

_RUNNING = ("queued", "accepted", "working")


def _task_path(id: str) -> str:
    # A server would read these as steps in the path, and answer for another route.
    if id in ("", ".", ".."):
        raise ApiError("invalid_input", f"{id!r} is not the id of a task")
    return f"/v1/tasks/{quote(id, safe='')}"


def _names(names: Sequence[str] | None) -> list[str] | None:
    if names is None:
        return None
    return [names] if isinstance(names, str) else list(names)


def request(method: str, path: str, body: dict[str, Any] | bytes | None = None, **query: Any) -> Call[Any]:
    """Any route of the local API, as `/v1/openapi.json` describes it."""
    if not path.startswith("/"):
        raise ApiError("invalid_input", f"{path} is not a path", "Write one such as /v1/tasks.")
    return (yield Ask(method, path, body, given(**query)))


def upload(name: str, content: bytes | str) -> Call[dict[str, str]]:
    """Stores a file on the node, for the `files` of `delegate`."""
    stored = yield Ask("PUT", "/v1/attachments", content.encode() if isinstance(content, str) else content)
    return {"id": stored["id"], "name": name}


def download(task_id: str, file: File) -> Call[bytes]:
    """One of a task's files, checked against its digest."""
    content: bytes = yield Ask("GET", f"{_task_path(task_id)}/files/{quote(file['id'], safe='')}")
    digest = base64.urlsafe_b64encode(hashlib.sha256(content).digest()).decode().rstrip("=")
    if f"sha-256:{digest}" != file["digest"]:
        raise ApiError("interrupted", f"the bytes of {file['digest']} did not arrive whole", "Try again.")
    return content


def task(id: str) -> Call[Task]:
    """The task as it stands."""
    return cast(Task, (yield Ask("GET", _task_path(id))))


def wait(id: str) -> Call[Task]:
    """The task, once it has ended or is `input_required`."""
    while True:
        found: Task = yield Ask("GET", _task_path(id), query={"wait": WAIT})
        if found["state"] not in _RUNNING:
            return found


def _submit(path: str, body: dict[str, Any], detach: bool) -> Call[Task]:
    made: Task = yield Ask("POST", path, body)
    return made if detach else (yield from wait(made["id"]))


def delegate(
    peer: str,
    capability: str,
    input: Any,
    *,
    max_price: str | None = None,
    deadline: str | None = None,
    key: str | None = None,
    share: Sequence[str] | None = None,
    files: Sequence[dict[str, str]] | None = None,
    detach: bool = False,
    traceparent: str | None = None,
    tracestate: str | None = None,
) -> Call[Task]:
    """Delegates a task and, without `detach`, waits as `wait` does. A repeated `key` is the same task."""
    terms = given(maxPrice=max_price, deadline=deadline, key=key, share=_names(share), files=files)
    terms |= given(traceparent=traceparent, tracestate=tracestate)
    return _submit("/v1/tasks", {"peer": peer, "capability": capability, "input": input, **terms}, detach)


def hire(
    query: str,
    input: Any,
    *,
    max_price: str | None = None,
    deadline: str | None = None,
    key: str | None = None,
    detach: bool = False,
    traceparent: str | None = None,
    tracestate: str | None = None,
) -> Call[Task]:
    """As `delegate`, to the best worker that the directories have for the query."""
    terms = given(maxPrice=max_price, deadline=deadline, key=key)
    terms |= given(traceparent=traceparent, tracestate=tracestate)
    return _submit("/v1/hire", {"query": query, "input": input, **terms}, detach)


def answer(id: str, answer: Any) -> Call[Task]:
    """Answers the question of a task that is `input_required`."""
    return cast(Task, (yield Ask("POST", f"{_task_path(id)}/answer", {"answer": answer})))


def cancel(id: str) -> Call[Task]:
    """Asks the worker to stop. The task may still complete."""
    return cast(Task, (yield Ask("POST", f"{_task_path(id)}/cancel", {})))


def find(query: str, *, max_price: str | None = None, limit: int | None = None) -> Call[list[Found]]:
    """Agents that can do this, the best first."""
    found = yield Ask("POST", "/v1/find", given(query=query, maxPrice=max_price, limit=limit))
    return cast(list[Found], found["items"])


def remember(
    body: Any,
    *,
    kind: str | None = None,
    tags: Sequence[str] | None = None,
    scope: Mapping[str, str] | None = None,
    untrusted: bool | None = None,
    space: str | None = None,
) -> Call[Kept]:
    """Keeps a memory. Set `untrusted` where the words are someone else's."""
    more = given(kind=kind, tags=_names(tags), scope=scope, untrusted=untrusted, space=space)
    return cast(Kept, (yield Ask("POST", "/v1/memory", {"body": body, **more})))


def recall(
    query: str,
    *,
    kinds: Sequence[str] | None = ("memory", "profile"),
    scope: Mapping[str, str] | None = None,
    limit: int | None = None,
    space: str | None = None,
    peer: str | None = None,
) -> Call[list[Record]]:
    """Searches this node's memory, or what `peer` has shared."""
    more = given(kinds=_names(kinds), scope=scope, limit=limit, space=space, **{"from": peer})
    return cast(list[Record], (yield Ask("POST", "/v1/memory/search", {"query": query, **more}))["items"])


def context(
    query: str | None = None,
    *,
    roles: Sequence[str] | None = None,
    skills: Sequence[str] | None = None,
    scope: Mapping[str, str] | None = None,
    space: str | None = None,
) -> Call[Context]:
    """Text for a prompt: the active roles and skills, by default all, and what is remembered of the query."""
    wanted = given(query=query, roles=_names(roles), skills=_names(skills), scope=scope, space=space)
    return cast(Context, (yield Ask("POST", "/v1/prompt", wanted)))


def trace(
    *,
    input: Any = None,
    output: Any = None,
    error: str | None = None,
    steps: Sequence[Step] | None = None,
    uses: Sequence[str] | None = None,
    harness: str | None = None,
    scope: Mapping[str, str] | None = None,
    untrusted: bool | None = None,
    space: str | None = None,
) -> Call[Kept]:
    """Keeps what one run did. `uses` is that of the `context` that it had."""
    run = given(input=input, output=output, error=error, steps=steps, uses=_names(uses), harness=harness)
    where = given(scope=scope, untrusted=untrusted, space=space)
    return cast(Kept, (yield Ask("POST", "/v1/traces", run | where)))


def feedback(
    about: str, comment: str, *, rating: Literal["good", "bad"] | None = None, space: str | None = None
) -> Call[Kept]:
    """Notes what to do next time. `about` is a key such as `skill/refunds`, or a task's id."""
    said = given(about=about, comment=comment, rating=rating, space=space)
    return cast(Kept, (yield Ask("POST", "/v1/feedback", said)))


def propose(
    name: str,
    instructions: str,
    *,
    kind: Literal["skill", "role"] = "skill",
    description: str | None = None,
    files: Mapping[str, str] | None = None,
    replaces: str | None = None,
    space: str | None = None,
) -> Call[Candidate]:
    """Proposes a skill or role. It is a candidate until an operator approves it."""
    more = given(description=description, files=files, replaces=replaces, space=space)
    body = {"kind": kind, "name": name, "instructions": instructions, **more}
    return cast(Candidate, (yield Ask("POST", "/v1/skills", body)))
