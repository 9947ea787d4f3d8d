"""The adapter for the OpenAI Agents SDK."""

import asyncio
import json
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from agents import Agent, FunctionTool, RunContextWrapper, RunResult, RunResultStreaming
from agents.items import ToolCallItem, ToolCallOutputItem
from agents.tool_context import ToolContext

from ._adapting import INPUT, ContextOptions, Delegation, ToolOptions, cut, keep_trace, plain
from ._client import Client
from ._types import Step

__all__ = ["delegate_tool", "instructions", "write_trace"]


def _last_request(items: object) -> str:
    if not isinstance(items, list):
        return str(items)
    content = next((one["content"] for one in reversed(items) if one.get("role") == "user"), "")
    return content if isinstance(content, str) else " ".join(part.get("text", "") for part in content)


def instructions(
    client: Client, own: str = "", **options: Unpack[ContextOptions]
) -> Callable[[RunContextWrapper[Any], Agent[Any]], Awaitable[str]]:
    """An agent's own instructions, its active roles and skills, and what is remembered of the request."""
    plain(client)

    async def build(run: RunContextWrapper[Any], _agent: Agent[Any]) -> str:
        context = await asyncio.to_thread(client.context, _last_request(run.turn_input), **options)
        return f"{own}\n\n{context['text']}".strip()

    return build


def delegate_tool(client: Client, peer: str, capability: str, **options: Unpack[ToolOptions]) -> FunctionTool:
    """A tool that hires one peer for one capability."""
    delegation = Delegation(client, peer, capability, options)

    async def run(context: ToolContext[Any], arguments: str) -> str:
        try:
            input = json.loads(arguments)["input"]
        except (ValueError, KeyError, TypeError):
            return 'The arguments must be a JSON object with the member "input".'
        return await asyncio.to_thread(delegation, input, [context.tool_call_id])

    return FunctionTool(
        name=delegation.name,
        description=delegation.description,
        params_json_schema={
            "type": "object",
            "properties": {"input": {"description": INPUT}},
            "required": ["input"],
        },
        on_invoke_tool=run,
        strict_json_schema=False,
    )


def write_trace(
    client: Client, result: RunResult | RunResultStreaming, **options: Unpack[ContextOptions]
) -> None:
    """Keeps a finished run as a trace. Give it the options that `instructions` had."""
    calls: dict[object, Step] = {}
    for item in result.new_items:
        if isinstance(item, ToolCallItem | ToolCallOutputItem):
            raw: dict[str, Any] = dict(item.to_input_item())
            step = calls.setdefault(raw.get("call_id", id(item)), Step(name=raw.get("name", raw["type"])))
            if isinstance(item, ToolCallItem):
                step["input"] = cut(raw.get("arguments", ""))
            else:
                step["output"] = cut(item.output)
    request = _last_request(result.input)
    keep_trace(client, options, "openai-agents", request, result.final_output, list(calls.values()))
