import loopback  # noqa: F401, I001
import json

from crewai import Agent, BaseLLM, Crew, Task

from anp_node import Client
from anp_node.crewai import attach, delegate_tool

seen = {}


class Scripted(BaseLLM):
    def call(self, messages, *_, **__):
        seen["prompt"] = messages[0]["content"]
        said = "\n".join(one["content"] for one in messages)
        if '{"handle"' not in said:
            return 'Thought: hire\nAction: delegate_shout\nAction Input: {"input": "the harbour is open"}'
        seen["result"] = json.JSONDecoder().raw_decode(said[said.index('{"handle"') :])[0]
        return "Thought: done\nFinal Answer: It is announced."

    def supports_function_calling(self):
        return False


node = Client()
tools = [delegate_tool(node, "worker", "shout")]
agent = Agent(role="clerk", goal="announce", backstory="Be brief.", llm=Scripted(model="scripted"), tools=tools)
task = Task(description="Announce the {what}", expected_output="a line", agent=agent)
seen["output"] = attach(node, Crew(agents=[agent], tasks=[task])).kickoff({"what": "harbour"}).raw
print(json.dumps(seen))
