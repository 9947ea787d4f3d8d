"""The official A2A client, for a test: one JSON request a line in, one answer a line out.

Requests and answers are in the JSON of A2A 1.0, whichever version the SDK then speaks.
"""

import asyncio
import json
import sys
from typing import Any

import httpx
from a2a import types
from a2a.client import A2ACardResolver, Client, ClientConfig, ClientFactory
from a2a.utils.signing import create_signature_verifier
from google.protobuf.json_format import MessageToDict, ParseDict
from jwt import PyJWK, PyJWKSet

Json = dict[str, Any]

METHODS: dict[str, tuple[str, Any]] = {
    "get": ("get_task", types.GetTaskRequest),
    "list": ("list_tasks", types.ListTasksRequest),
    "cancel": ("cancel_task", types.CancelTaskRequest),
    "addPush": ("create_task_push_notification_config", types.TaskPushNotificationConfig),
    "listPushes": ("list_task_push_notification_configs", types.ListTaskPushNotificationConfigsRequest),
    "deletePush": ("delete_task_push_notification_config", types.DeleteTaskPushNotificationConfigRequest),
    "extendedCard": ("get_extended_agent_card", types.GetExtendedAgentCardRequest),
}


def key_at(kid: str | None, jku: str | None) -> PyJWK:
    return PyJWKSet.from_dict(httpx.get(str(jku), trust_env=False).json())[str(kid)]


async def connect(http: httpx.AsyncClient, url: str, version: str, streaming: bool) -> Client:
    verifier = create_signature_verifier(key_at, ["EdDSA"])
    card = await A2ACardResolver(http, url).get_agent_card(signature_verifier=verifier)
    spoken = [one for one in card.supported_interfaces if one.protocol_version.startswith(version)]
    del card.supported_interfaces[:]
    card.supported_interfaces.extend(spoken)
    return ClientFactory(ClientConfig(httpx_client=http, streaming=streaming)).create(card)


async def call(place: Json, name: str, params: Json) -> Any:
    headers = {"authorization": f"Bearer {place['token']}"} if place.get("token") else {}
    # The timeouts are the library's own, so a task that outlasts them needs the node's heartbeat.
    async with httpx.AsyncClient(headers=headers, trust_env=False) as http:
        client = await connect(http, place["url"], place["version"], name != "send")
        if name in METHODS:
            method, kind = METHODS[name]
            result = await getattr(client, method)(ParseDict(params, kind()))
            return result and MessageToDict(result)
        if name == "subscribe":
            stream = client.subscribe(ParseDict(params, types.SubscribeToTaskRequest()))
        else:
            stream = client.send_message(ParseDict(params, types.SendMessageRequest()))
        events = [MessageToDict(event) async for event in stream]
        return events[0]["task"] if name == "send" else events


for line in sys.stdin.buffer:
    try:
        answer = {"result": asyncio.run(call(*json.loads(line)))}
    except Exception as error:
        answer = {"error": f"{type(error).__name__}: {error}"}
    print(json.dumps(answer), flush=True)
