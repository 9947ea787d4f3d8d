"""A call yields requests and is sent their answers, so it is written once for both clients."""

import json
import os
import re
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, TypeVar

import httpx

from ._errors import ApiError

T = TypeVar("T")

WAIT = "30s"
# Longer than any wait that is asked of the node.
TIMEOUT = httpx.Timeout(120, pool=None)


@dataclass(frozen=True)
class Ask:
    method: str
    path: str
    body: dict[str, Any] | bytes | None = None
    query: dict[str, Any] = field(default_factory=dict)


Call = Generator[Ask, Any, T]


def given(**members: Any) -> dict[str, Any]:
    return {name: value for name, value in members.items() if value is not None}


@dataclass(frozen=True)
class Connection:
    url: str
    token: str = field(repr=False)

    @staticmethod
    def of(url: str | None, token: str | None) -> "Connection":
        url = url or os.environ.get("ANP_API_URL")
        token = (token or os.environ.get("ANP_TOKEN", "")).strip()
        if not url or not token:
            raise ApiError(
                "invalid_input",
                "the client needs the URL of the local API and a token",
                'Pass them, or set ANP_API_URL and ANP_TOKEN. "anp-node status" and '
                '"anp-node token create" give them.',
            )
        if not url.startswith(("http://", "unix:")):
            hint = "It reads http://127.0.0.1:7401 or unix:PATH."
            raise ApiError("invalid_input", f"{url} is not the URL of a local API", hint)
        if not re.fullmatch("[!-~]+", token):
            raise ApiError(
                "unauthorized", "the token holds spaces or other stray characters", "Copy it again."
            )
        return Connection(url.rstrip("/"), token)

    def transport(self) -> dict[str, Any]:
        """Given a transport, httpx takes no proxy from the environment, which would see the token."""
        socket = self.url.removeprefix("unix:") if self.url.startswith("unix:") else None
        return {"uds": socket, "trust_env": False, "limits": httpx.Limits(max_connections=None)}

    def request(self, ask: Ask) -> httpx.Request:
        is_bytes = isinstance(ask.body, bytes)
        return httpx.Request(
            ask.method,
            ("http://localhost" if self.url.startswith("unix:") else self.url) + ask.path,
            params=ask.query or None,
            content=ask.body if ask.body is None or isinstance(ask.body, bytes) else _encode(ask.body),
            headers={
                "authorization": f"Bearer {self.token}",
                "content-type": "application/octet-stream" if is_bytes else "application/json",
            },
            extensions={"timeout": TIMEOUT.as_dict()},
        )

    @contextmanager
    def reaching(self) -> Iterator[None]:
        try:
            yield
        except httpx.TransportError as error:
            raise self._unreachable() from error

    def read(self, ask: Ask, response: httpx.Response) -> Any:
        if response.status_code == 204:
            return None
        if response.is_success and re.fullmatch("/v1/tasks/[^/]+/files/[^/]+", ask.path):
            return response.content
        try:
            answer = response.json()
            if response.is_success:
                return answer
            problem = answer["error"]
            refusal = ApiError(problem["code"], problem["message"], problem.get("hint"))
        except (ValueError, KeyError, TypeError) as error:
            raise self._unreachable() from error
        raise refusal

    def _unreachable(self) -> ApiError:
        hint = 'Start one with "anp-node start". "anp-node status" shows its API.'
        return ApiError("node_unreachable", f"no node is answering at {self.url}", hint)


def _encode(body: dict[str, Any]) -> bytes:
    try:
        return json.dumps(body, allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise ApiError("invalid_input", f"JSON cannot carry this: {error}", "Send it as a string.") from error
