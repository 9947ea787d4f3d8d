"""A worker with a case for each thing that a handler can do. The argument says which client it uses."""

import asyncio
import pathlib
import sys
import time

from anp_node import AsyncClient, Client, TaskFailure


def plain(input):
    if input == "refuse":
        raise TaskFailure("not today")
    if input == "crash":
        raise RuntimeError("the password is hunter2")
    if input == "nan":
        return float("nan")
    if input == "block":
        # It holds its thread, and an async handler's loop too.
        while not pathlib.Path("go").exists():
            time.sleep(0.05)
    return input


def serve_sync():
    node = Client()

    @node.worker("job", concurrency=2)
    def job(input, task):
        if input == "talk":
            task.progress("halfway")
            task.attach("out.txt", task.read(task.files[0]).upper())
            return task.ask("Which?")
        if input == "forever":
            while not task.canceled:
                time.sleep(0.05)
            pathlib.Path("stopped").write_text("yes")
        return plain(input)

    node.serve()


async def serve_async():
    async with AsyncClient() as node:

        @node.worker("job", concurrency=2)
        async def job(input, task):
            if input == "talk":
                await task.progress("halfway")
                await task.attach("out.txt", (await task.read(task.files[0])).upper())
                return await task.ask("Which?")
            if input == "forever":
                try:
                    await asyncio.Event().wait()
                finally:
                    await asyncio.to_thread(pathlib.Path("stopped").write_text, "yes")
            return plain(input)

        await node.serve()


if sys.argv[1] == "sync":
    serve_sync()
else:
    try:
        asyncio.run(serve_async())
    except KeyboardInterrupt:
        sys.exit(0)
