"""The node's JSON, as far as most programs read it. `/v1/openapi.json` has every member."""

from typing import Any, Literal, NotRequired, TypedDict

State = Literal[
    "queued",
    "accepted",
    "working",
    "input_required",
    "completed",
    "failed",
    "canceled",
    "rejected",
    "expired",
]
Trust = Literal["owner", "agent", "peer", "imported"]


class Problem(TypedDict):
    code: str
    message: str
    hint: NotRequired[str]


class File(TypedDict):
    id: str
    name: str
    size: int
    digest: str
    mediaType: str


class Task(TypedDict):
    id: str
    peer: str
    capability: str
    state: State
    attempt: int
    price: NotRequired[str]
    lacks: NotRequired[list[str]]
    question: NotRequired[str]
    output: NotRequired[Any]
    outputFiles: NotRequired[list[File]]
    error: NotRequired[Problem]
    receipt: NotRequired[dict[str, Any]]


class Record(TypedDict):
    key: str
    space: str
    body: Any
    revision: int
    writer: str
    trust: Trust
    tags: NotRequired[list[str]]
    score: NotRequired[float]


class Kept(TypedDict):
    key: str
    disposition: Literal["commit", "quarantine"]
    review: NotRequired[str]


class Found(TypedDict):
    did: str
    capability: str
    price: str
    name: str
    description: str


class Context(TypedDict):
    text: str
    uses: list[str]


class Candidate(TypedDict):
    id: str
    key: str
    digest: str


class Step(TypedDict):
    name: str
    input: NotRequired[Any]
    output: NotRequired[Any]
    error: NotRequired[str]
