"""The adapter for CrewAI."""

from typing import Any, Unpack

from crewai import Crew, CrewOutput
from crewai.tools import BaseTool
from pydantic import BaseModel, Field

from ._adapting import INPUT, ContextOptions, Delegation, ToolOptions, cut, keep_trace, plain
from ._client import Client
from ._types import Step

__all__ = ["attach", "delegate_tool"]

_VARIABLE = "anp_context"


def attach(client: Client, crew: Crew, **options: Unpack[ContextOptions]) -> Crew:
    """Puts context into every agent's backstory at each kickoff, and keeps a trace of each."""
    plain(client)
    placeholder = f"{{{_VARIABLE}}}"
    for agent in crew.agents:
        # As an input, since braces in the backstory itself would be read as a template's.
        if placeholder not in agent.backstory:
            agent.backstory += f"\n\n{placeholder}"

    def before(inputs: dict[str, Any] | None) -> dict[str, Any]:
        given = {name: value for name, value in (inputs or {}).items() if name != _VARIABLE}
        asked = [
            *map(str, given.values()),
            *(one._original_description or one.description for one in crew.tasks),
        ]
        return {**given, _VARIABLE: client.context("\n".join(asked), **options)["text"]}

    def after(result: CrewOutput) -> CrewOutput:
        tasks = result.tasks_output
        steps = [Step(name=one.agent[:200], input=cut(one.description), output=cut(one.raw)) for one in tasks]
        keep_trace(client, options, "crewai", tasks[0].description if tasks else "", result.raw, steps)
        return result

    crew.before_kickoff_callbacks.append(before)
    crew.after_kickoff_callbacks.append(after)
    return crew


class _Arguments(BaseModel):
    input: str | dict[str, Any] | list[Any] = Field(description=INPUT)


def delegate_tool(client: Client, peer: str, capability: str, **options: Unpack[ToolOptions]) -> BaseTool:
    """A tool that hires one peer for one capability."""
    delegation = Delegation(client, peer, capability, options)

    class Delegate(BaseTool):
        def _run(self, input: Any) -> str:
            return delegation(input)

    return Delegate(name=delegation.name, description=delegation.description, args_schema=_Arguments)
