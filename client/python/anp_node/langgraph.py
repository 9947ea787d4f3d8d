"""The adapter for LangGraph."""

import asyncio
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import Annotated, Any, Unpack

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, StructuredTool
from langgraph.store.base import BaseStore, GetOp, Item, ListNamespacesOp, Op, Result, SearchItem, SearchOp

from ._adapting import INPUT, ContextOptions, Delegation, ToolOptions, cut, keep_trace, plain
from ._client import Client
from ._errors import ApiError
from ._http import given
from ._types import Step

__all__ = ["AnpStore", "delegate_tool", "with_context", "write_trace"]


def _members(item: dict[str, Any]) -> dict[str, Any]:
    times = {name: datetime.fromisoformat(item[name]) for name in ("created_at", "updated_at")}
    return {"namespace": tuple(item["namespace"]), "key": item["key"], "value": item["value"], **times}


class AnpStore(BaseStore):
    """A long-term store in a space. The namespace `("memory",)` holds what was remembered in other ways."""

    supports_ttl = True

    def __init__(self, client: Client | None = None, *, space: str | None = None) -> None:
        self._client = plain(client or Client())
        self._space = space

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        return [self._run(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return await asyncio.to_thread(self.batch, list(ops))

    def _ask(self, method: str, path: str, **body: Any) -> Any:
        return self._client.request(method, path, given(**body), space=self._space)

    def _run(self, op: Op) -> Result:
        if isinstance(op, SearchOp):
            found = self._ask(
                "POST",
                "/store/items/search",
                namespace_prefix=op.namespace_prefix,
                filter=op.filter,
                query=op.query,
                limit=op.limit,
                offset=op.offset,
            )
            return [SearchItem(**_members(item), score=item.get("score")) for item in found["items"]]
        if isinstance(op, ListNamespacesOp):
            conditions: dict[str, Any] = {one.match_type: one.path for one in op.match_conditions or ()}
            window = {"max_depth": op.max_depth, "limit": op.limit, "offset": op.offset}
            return [tuple(one) for one in self._ask("POST", "/store/namespaces", **conditions, **window)]
        place: dict[str, Any] = {"namespace": list(op.namespace), "key": op.key}
        try:
            if isinstance(op, GetOp):
                return Item(
                    **_members(self._client.request("GET", "/store/items", space=self._space, **place))
                )
            if op.value is None:
                self._ask("DELETE", "/store/items", **place)
            else:
                self._ask("PUT", "/store/items", **place, value=dict(op.value), ttl=op.ttl)
        except ApiError as error:
            if error.code != "not_found" or not (isinstance(op, GetOp) or op.value is None):
                raise
        return None


def delegate_tool(client: Client, peer: str, capability: str, **options: Unpack[ToolOptions]) -> BaseTool:
    """A tool that hires one peer for one capability."""
    delegation = Delegation(client, peer, capability, options)

    def run(
        input: Annotated[Any, INPUT], call_id: Annotated[str, InjectedToolCallId], config: RunnableConfig
    ) -> str:
        return delegation(input, [config.get("configurable", {}).get("thread_id"), call_id])

    return StructuredTool.from_function(run, name=delegation.name, description=delegation.description)


def _since_request(messages: Sequence[BaseMessage]) -> Sequence[BaseMessage]:
    asked = [at for at, message in enumerate(messages) if isinstance(message, HumanMessage)]
    return messages[asked[-1] if asked else 0 :]


def with_context(
    client: Client, messages: Sequence[BaseMessage], **options: Unpack[ContextOptions]
) -> list[BaseMessage]:
    """The messages, behind the active roles and skills and what is remembered of the last request."""
    run = _since_request(messages)
    text = plain(client).context(str(run[0].text) if run else None, **options)["text"]
    if not text:
        return list(messages)
    # Some models take only one system message.
    if messages and isinstance(messages[0], SystemMessage):
        return [SystemMessage(f"{messages[0].text}\n\n{text}"), *messages[1:]]
    return [SystemMessage(text), *messages]


def write_trace(client: Client, messages: Sequence[BaseMessage], **options: Unpack[ContextOptions]) -> None:
    """Keeps the run since the last request as a trace. Give it the options that `with_context` had."""
    run = _since_request(messages)
    said = [one for one in run if isinstance(one, AIMessage)]
    asked = {call["id"]: call["args"] for one in said for call in one.tool_calls}
    steps: list[Step] = []
    for one in run:
        if isinstance(one, ToolMessage):
            step = Step(name=one.name or "tool", input=cut(asked.get(one.tool_call_id)))
            step["error" if one.status == "error" else "output"] = cut(str(one.text))
            steps.append(step)
    input, output = (str(run[0].text) if run else ""), (str(said[-1].text) if said else "")
    keep_trace(client, options, "langgraph", input, output, steps)
