"""An agent's loop: recall, put it in the prompt, answer, store. One commit holds the run.

python examples/agent_loop.py FOLDER
"""

import asyncio
import sys

from memweave import MemoryConfig, MemWeave

USER = "an"
MESSAGES = [
    "Remember that the quarterly report goes to Linh by Friday.",
    "Remember that I am allergic to peanuts.",
    "Who gets the quarterly report?",
]


def answer(prompt: str) -> str:
    """Call your language model here. This one only shows what it would be told."""
    return f"The model would read:\n{prompt}"


async def main(folder: str) -> None:
    async with MemWeave(MemoryConfig(workspace_dir=folder)) as memory, memory.session("example run"):
        await memory.set_preference(USER, "currency", "VND")
        for message in MESSAGES:
            print(f"\n> {message}")
            if message.startswith("Remember that "):
                stored = await memory.remember(message.removeprefix("Remember that "), user=USER)
                print(
                    f"{'Already known' if stored.duplicate else 'Stored'}: {stored.path}:{stored.start_line}"
                )
            else:
                context = await memory.context(message, user=USER, max_tokens=300)
                print(answer(f"{context}\n\n{message}"))


if __name__ == "__main__":
    asyncio.run(main(sys.argv[1] if len(sys.argv) > 1 else "example_memory"))
