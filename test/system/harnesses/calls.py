"""Makes each call with each client, and prints what came of them."""

import asyncio
import inspect
import json

from anp_node import ApiError, AsyncClient, Client


async def exercise(node, word):
    async def call(name, *args, **kwargs):
        try:
            result = getattr(node, name)(*args, **kwargs)
            return await result if inspect.isawaitable(result) else result
        except ApiError as error:
            return error.code

    await call("remember", f"the {word} is blue", tags=["colour"])
    file = await call("upload", "in.txt", "some bytes")
    done = await call("delegate", "worker", "shout", word, key=word)
    again = await call("task", done["id"])
    asking = await call("delegate", "worker", "ask", word, files=[file])
    content = await call("download", asking["id"], asking["files"][0])
    await call("answer", asking["id"], "this one")
    dropped = await call("delegate", "worker", "ask", word, detach=True)
    await call("cancel", dropped["id"])
    return {
        "recalled": [one["body"] for one in await call("recall", word)],
        "output": again["output"],
        "file": content.decode(),
        "question": asking["question"],
        "answered": (await call("wait", asking["id"]))["output"],
        "found": [one["capability"] for one in await call("find", "shout")],
        "hired": (await call("hire", "shout", "hi"))["output"],
        "uses": (await call("context", word, skills=[]))["uses"],
        "kept": [(await call("feedback", "role/clerk", word))["disposition"], (await call("trace"))["disposition"]],
        "candidate": (await call("propose", word, "Do it."))["key"],
        "refusals": [
            await call("request", "POST", "/v1/memory/forget", {"keys": ["role/clerk"]}),
            await call("delegate", "worker", "shout", word, share="default"),
            await call("task", ".."),
            await call("task", "../tokens"),
            await call("remember", {"n": float("inf")}),
        ],
    }


async def main():
    print(json.dumps([await exercise(Client(), "kettle"), await exercise(AsyncClient(), "teapot")]))


asyncio.run(main())
