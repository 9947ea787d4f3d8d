"""The LangGraph adapter's context and trace, for the graphs that `langchain.agents.create_agent` makes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Unpack

from langchain.agents.middleware import AgentMiddleware, AgentState, ModelRequest, ModelResponse
from langchain_core.messages import SystemMessage

from ._adapting import ContextOptions, plain
from ._client import Client
from .langgraph import with_context, write_trace

__all__ = ["AnpMiddleware"]


class AnpMiddleware(AgentMiddleware[AgentState[Any], Any, Any]):
    """Puts context into each call of the model, and keeps a trace of each run."""

    def __init__(self, client: Client, **options: Unpack[ContextOptions]) -> None:
        self._client = plain(client)
        self._options = options

    def _informed(self, request: ModelRequest[Any]) -> ModelRequest[Any]:
        own = request.system_message or SystemMessage("")
        system = with_context(self._client, [own, *request.messages], **self._options)[0]
        return (
            request if system is own else request.override(system_message=SystemMessage(system.text.strip()))
        )

    def wrap_model_call(
        self, request: ModelRequest[Any], handler: Callable[[ModelRequest[Any]], ModelResponse[Any]]
    ) -> ModelResponse[Any]:
        return handler(self._informed(request))

    async def awrap_model_call(
        self,
        request: ModelRequest[Any],
        handler: Callable[[ModelRequest[Any]], Awaitable[ModelResponse[Any]]],
    ) -> ModelResponse[Any]:
        return await handler(await asyncio.to_thread(self._informed, request))

    def after_agent(self, state: AgentState[Any], runtime: object) -> None:
        write_trace(self._client, state["messages"], **self._options)

    async def aafter_agent(self, state: AgentState[Any], runtime: object) -> None:
        await asyncio.to_thread(self.after_agent, state, runtime)
