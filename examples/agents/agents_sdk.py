"""An agent with a tool, on the OpenAI Agents SDK (pip install openai-agents).

python run.py env=agent env.agent=examples.agents.agents_sdk.solve sampling.max_tokens=128
"""

from agents import Agent, OpenAIChatCompletionsModel, Runner, function_tool, set_tracing_disabled
from agents.exceptions import MaxTurnsExceeded, ModelBehaviorError
from openai import AsyncOpenAI

set_tracing_disabled(True)


@function_tool
def add(first: int, second: int) -> int:
    """Add two numbers."""
    return first + second


async def solve(task, base_url, api_key):
    async with AsyncOpenAI(base_url=base_url, api_key=api_key) as client:
        model = OpenAIChatCompletionsModel("policy", client)
        agent = Agent(name="Solver", instructions="Answer the question.", model=model, tools=[add])
        try:
            return (await Runner.run(agent, task.prompt_text, max_turns=4)).final_output
        except (MaxTurnsExceeded, ModelBehaviorError):  # The model's own mistakes make a wrong answer, not a crash.
            return ""
