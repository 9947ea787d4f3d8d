"""A painter on the official A2A server, on a free loopback port, which it prints. It acts as `servers.ts` says."""

import asyncio
import socket
import sys
from collections.abc import Awaitable, Callable

import uvicorn
from a2a import types
from a2a.helpers import get_message_text, new_task_from_user_message, new_text_message, new_text_part
from a2a.server.agent_execution import AgentExecutor, RequestContext
from a2a.server.events import EventQueue
from a2a.server.request_handlers import DefaultRequestHandler
from a2a.server.routes import create_agent_card_routes, create_jsonrpc_routes
from a2a.server.tasks import InMemoryTaskStore, TaskUpdater
from starlette.applications import Starlette
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.requests import Request
from starlette.responses import Response

version = sys.argv[1]
listener = socket.create_server(("127.0.0.1", 0))
port = listener.getsockname()[1]


class Painter(AgentExecutor):
    async def execute(self, context: RequestContext, queue: EventQueue) -> None:
        message = context.message
        assert message is not None
        text = get_message_text(message)
        if text == "chat":
            return await queue.enqueue_event(new_text_message("hello"))
        task = context.current_task or new_task_from_user_message(message)
        if context.current_task is None:
            await queue.enqueue_event(task)
        updater = TaskUpdater(queue, task.id, task.context_id)
        if text == "ask":
            return await updater.requires_input(updater.new_agent_message([new_text_part("Which colour?")]))
        if text == "fail":
            return await updater.failed(updater.new_agent_message([new_text_part("no ink")]))
        await updater.start_work(updater.new_agent_message([new_text_part("mixing")]))
        await asyncio.sleep(3600 if text == "hang" else 0.2)
        others = [part for part in message.parts if not part.HasField("text")]
        await updater.add_artifact(([new_text_part(f"painted {text}")] if text else []) + others)
        await updater.complete()

    async def cancel(self, context: RequestContext, queue: EventQueue) -> None:
        await TaskUpdater(queue, str(context.task_id), str(context.context_id)).cancel()


async def demand_token(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    is_admitted = request.method == "GET" or request.headers.get("authorization") == "Bearer sesame"
    return await call_next(request) if is_admitted else Response(status_code=401)


card = types.AgentCard(
    name="painter",
    description="Paints",
    version="1",
    supported_interfaces=[
        types.AgentInterface(url=f"http://127.0.0.1:{port}/rpc", protocol_binding="JSONRPC", protocol_version=version)
    ],
    capabilities=types.AgentCapabilities(),
    default_input_modes=["text/plain"],
    default_output_modes=["text/plain"],
    skills=[types.AgentSkill(id="paint", name="Paint", description="Paints a thing", tags=["art"])],
)
handler = DefaultRequestHandler(Painter(), InMemoryTaskStore(), card)
routes = create_agent_card_routes(card) + create_jsonrpc_routes(handler, "/rpc", enable_v0_3_compat=version == "0.3")
app = Starlette(routes=routes)
app.add_middleware(BaseHTTPMiddleware, dispatch=demand_token)
print(port, flush=True)
uvicorn.Server(uvicorn.Config(app, log_level="warning")).run([listener])
