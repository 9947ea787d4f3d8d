import loopback  # noqa: F401, I001
import asyncio
import json
import sys

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from anp_node import Client
from anp_node.langchain import AnpMiddleware
from anp_node.langgraph import AnpStore, delegate_tool

node = Client()
seen = {}


class Scripted(BaseChatModel):
    @property
    def _llm_type(self):
        return "scripted"

    def bind_tools(self, tools, **_):
        seen["parameters"] = [list(tool.tool_call_schema.model_fields) for tool in tools]
        return self

    def _generate(self, messages, *_, **__):
        seen["prompt"] = messages[0].text
        if messages[-1].type == "tool":
            seen["result"] = json.loads(messages[-1].text)
            message = AIMessage("It is announced.")
        else:
            call = {"id": "call-1", "name": "delegate_shout", "args": {"input": "the harbour is open"}}
            message = AIMessage("", tool_calls=[call])
        return ChatResult(generations=[ChatGeneration(message=message)])


def exercise(store):
    store.put(("users", "ann"), "tea", {"text": "green tea", "cups": 2})
    store.put(("users", "ann"), "ü/ ?&", {"text": "rye bread", "cups": 0})
    store.put(("users", "bob", "old"), "tea", {"text": "black tea", "cups": 5})
    store.put(("users", "bob"), "gone", {"text": "soon"})
    store.delete(("users", "bob"), "gone")
    store.delete(("users", "bob"), "never")
    found = [{}, {"filter": {"cups": 2}}, {"filter": {"cups": {"$gte": 2}}}]
    return [
        store.get(("users", "ann"), "ü/ ?&").value,
        store.get(("users", "bob"), "gone"),
        [sorted((one.namespace, one.key) for one in store.search(("users",), **how)) for how in found],
        store.list_namespaces(prefix=("users",), max_depth=2),
        store.list_namespaces(suffix=("old",)),
    ]


def recall(state: MessagesState, *, store: BaseStore):
    seen["recalled"] = [one.value for one in store.search(("memory",), query=state["messages"][0].text)]


if sys.argv[1] == "recall":
    graph = StateGraph(MessagesState).add_node(recall).add_edge(START, "recall").compile(store=AnpStore(node))
    asyncio.run(graph.ainvoke({"messages": [sys.argv[2]]}))
else:
    tools = [delegate_tool(node, "worker", "shout")]
    agent = create_agent(Scripted(), tools, system_prompt="Be brief.", middleware=[AnpMiddleware(node)])
    asked = {"messages": ["Announce the harbour"]}
    agent.invoke(asked)
    # The same tool call again, as when a graph resumes.
    seen["output"] = asyncio.run(agent.ainvoke(asked))["messages"][-1].text
    seen["stores"] = [exercise(AnpStore(node)), exercise(InMemoryStore())]
print(json.dumps(seen))
