"""An agent of the OpenAI Agents SDK that recalls before each run, and stores facts with a tool.

    pip install ".[examples]"
    python examples/openai_agents.py WORKSPACE USER "I am allergic to peanuts."

It uses the model named by OPENAI_MODEL, from OpenAI or the server at OPENAI_BASE_URL.
"""

import asyncio
import os
import sys
from dataclasses import dataclass

from agents import Agent, OpenAIChatCompletionsModel, RunConfig, RunContextWrapper, Runner, function_tool
from openai import AsyncOpenAI

from memweave import MemWeave, load_config


@dataclass
class Turn:
    """The user comes from the program, so the model cannot choose whose memory it reaches."""

    memory: MemWeave
    user: str
    message: str


async def instructions(run: RunContextWrapper[Turn], agent: Agent[Turn]) -> str:
    recalled = await run.context.memory.context(run.context.message, user=run.context.user)
    return f"You are a helpful assistant. Store lasting facts about the user.\n{recalled}"


@function_tool
async def remember(run: RunContextWrapper[Turn], fact: str) -> str:
    """Store one lasting fact about the user, as a sentence that makes sense alone."""
    return (await run.context.memory.remember(fact, user=run.context.user, via="agent")).id


async def main(workspace: str, user: str, message: str) -> None:
    async with MemWeave(load_config(workspace, {"require_user": True})) as memory, AsyncOpenAI() as client:
        model = OpenAIChatCompletionsModel(os.environ.get("OPENAI_MODEL", "gpt-4o-mini"), client)
        agent = Agent[Turn](name="Assistant", instructions=instructions, tools=[remember], model=model)
        turn = Turn(memory, user, message)
        result = await Runner.run(agent, message, context=turn, run_config=RunConfig(tracing_disabled=True))
    print(result.final_output)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
