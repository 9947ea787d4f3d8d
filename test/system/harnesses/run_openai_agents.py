import loopback  # noqa: F401, I001
import json

from agents import Agent, Runner
from agents.testing import ScriptedModel, assistant_message, function_call

from anp_node import Client
from anp_node.openai_agents import delegate_tool, instructions, write_trace

node = Client()
call = function_call("delegate_shout", {"input": "the harbour is open"}, call_id="call-1")
model = ScriptedModel([[call], [assistant_message("It is announced.")]])
tools = [delegate_tool(node, "worker", "shout")]
agent = Agent(name="clerk", model=model, instructions=instructions(node, "Be brief."), tools=tools)
result = Runner.run_sync(agent, "Announce the harbour")
write_trace(node, result)
last = model.calls[-1]
answered = json.loads(last.input[-1]["output"])
print(json.dumps({"prompt": last.system_instructions, "result": answered, "output": result.final_output}))
