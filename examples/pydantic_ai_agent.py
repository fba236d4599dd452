"""A Pydantic AI agent that recalls before each run, and stores facts with a tool.

    pip install ".[examples]"
    python examples/pydantic_ai_agent.py WORKSPACE USER "I am allergic to peanuts."

It uses the model named by OPENAI_MODEL, from OpenAI or the server at OPENAI_BASE_URL.
"""

import asyncio
import os
import sys
from dataclasses import dataclass

from pydantic_ai import Agent, RunContext
from pydantic_ai.models.openai import OpenAIChatModel

from memweave import MemWeave, load_config


@dataclass
class Caller:
    """The user comes from the program, so the model cannot choose whose memory it reaches."""

    memory: MemWeave
    user: str


agent = Agent(
    deps_type=Caller, instructions="You are a helpful assistant. Store lasting facts about the user."
)


@agent.instructions
async def recall(run: RunContext[Caller]) -> str:
    return await run.deps.memory.context(str(run.prompt), user=run.deps.user)


@agent.tool
async def remember(run: RunContext[Caller], fact: str) -> str:
    """Store one lasting fact about the user, as a sentence that makes sense alone."""
    return (await run.deps.memory.remember(fact, user=run.deps.user, via="agent")).id


async def main(workspace: str, user: str, message: str) -> None:
    model = OpenAIChatModel(os.environ.get("OPENAI_MODEL", "gpt-4o-mini"))
    async with MemWeave(load_config(workspace, {"require_user": True})) as memory:
        result = await agent.run(message, model=model, deps=Caller(memory, user))
    print(result.output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
