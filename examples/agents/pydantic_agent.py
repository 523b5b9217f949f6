"""An agent with a tool, on Pydantic AI (pip install 'pydantic-ai-slim[openai]').

python run.py env=agent env.agent=examples.agents.pydantic_agent.solve sampling.max_tokens=128
"""

from openai import AsyncOpenAI
from pydantic_ai import Agent, UnexpectedModelBehavior
from pydantic_ai.models.openai import OpenAIChatModel
from pydantic_ai.providers.openai import OpenAIProvider

Agent.instrument_all(False)
agent = Agent(instructions="Answer the question.")


@agent.tool_plain
def add(first: int, second: int) -> int:
    """Add two numbers."""
    return first + second


async def solve(task, base_url, api_key):
    async with AsyncOpenAI(base_url=base_url, api_key=api_key) as client:
        model = OpenAIChatModel("policy", provider=OpenAIProvider(openai_client=client))
        try:
            return (await agent.run(task.prompt_text, model=model)).output
        except UnexpectedModelBehavior:  # The model's own mistakes make a wrong answer, not a crash.
            return ""
